"""The numbers by which streamed lines refer to ship options, categories and SKUs, and filters over them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shipcast.config.scenarios import LineChange
from shipcast.dates import Horizon
from shipcast.engine.scenario import LineFilter
from shipcast.schema.keys import normalize_keys


@dataclass(frozen=True)
class Vocabulary:
    locations: pd.DataFrame
    # Each list starts with "", for none. Only the categories and SKUs that a rule or a scenario names are listed.
    options: list[str]
    categories: list[str]
    sku_hashes: dict[str, int]

    def filter(self, change: LineChange, horizon: Horizon) -> LineFilter:
        tests = {}
        if change.region or change.zip3:
            region = self.locations.region.isin(normalize_keys(change.region)) | (not change.region)
            area = self.locations.zip3.isin(
                [key.zfill(3) if key.isdigit() else key for key in normalize_keys(change.zip3)]
            )
            tests["location_index"] = np.flatnonzero(region & (area | (not change.zip3)))
        if change.ship_option:
            tests["option"] = np.flatnonzero(np.isin(self.options, normalize_keys(change.ship_option)))
        if change.category:
            tests["category"] = np.flatnonzero(np.isin(self.categories, normalize_keys(change.category)))
        if change.sku:
            tests["sku"] = np.array([self.sku_hashes[key] for key in normalize_keys(change.sku)])
        return LineFilter(horizon.between(change.start, change.end), tests)
