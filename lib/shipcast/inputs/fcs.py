"""The FCs and their locations."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from shipcast.dates import to_date
from shipcast.errors import InputError, suggestion
from shipcast.inputs.zips import UNKNOWN_LOCATION, ZipTable
from shipcast.schema.keys import normalize_key
from shipcast.schema.limits import check_limit
from shipcast.warning_log import WarningLog
from shipcast_models.inference.distance import unit_vectors

MAX_DISTANCES_PER_CHUNK = 5_000_000


@dataclass(frozen=True)
class FcNetwork:
    # The columns of the input, with the name as written in `fc` and its key in `key`. No limit is an infinite
    # daily_capacity.
    fcs: pd.DataFrame
    zips: ZipTable

    @cached_property
    def fc_indexes(self) -> dict[str, int]:
        return {key: index for index, key in enumerate(self.fcs.key)}

    @cached_property
    def regions(self) -> list[str]:
        return sorted(self.zips.locations.region.dropna().unique())


def build_fc_network(rows: pd.DataFrame, zips: ZipTable, warnings: WarningLog) -> FcNetwork:
    """`rows` are the valid rows of the `fcs` input."""
    check_limit("FCs", rows.fc.nunique())
    fcs = geocode_fcs(rows.assign(fc=rows.fc_name).drop(columns=["fc_name", "region_name"]), zips)
    fcs = fcs.sort_values(["key", "fc"])
    fcs = fcs.drop_duplicates([name for name in fcs.columns if name not in ("fc", "zip")], ignore_index=True)
    _validate_fcs(fcs)
    has_region = fcs.region.notna()
    if has_region.any() and zips.locations.region.isna().all():
        regions = fcs.region[has_region].to_numpy()[_find_nearest(zips.locations, fcs[has_region])]
        zips = replace(zips, locations=zips.locations.assign(region=regions))
        warnings.add("zips has no regions, so each zip takes the region of its nearest FC.")
    elif has_region.any() and not fcs.region.isin(zips.locations.region.dropna()).any():
        warnings.add("No region in fcs is also in zips, so no shipment counts as in region.")
    return FcNetwork(fcs, zips)


def _validate_fcs(fcs: pd.DataFrame) -> None:
    duplicates = fcs[fcs.key.duplicated()]
    if len(duplicates):
        raise InputError(f"fcs has rows for {duplicates.fc.iloc[0]} that disagree: keep one row for each FC.")
    reversed_fcs = fcs[fcs.closes < fcs.opens]
    if len(reversed_fcs):
        fc = reversed_fcs.iloc[0]
        raise InputError(f"{fc.fc} closes ({to_date(fc.closes)}) before it opens: correct its dates in fcs.")


def geocode_fcs(fcs: pd.DataFrame, zips: ZipTable) -> pd.DataFrame:
    """Add `key`, and fill in each FC's coordinates from its zip and its region from the nearest zip."""
    fcs = fcs.reset_index(drop=True).astype(dict.fromkeys(["lat", "lon", "daily_capacity", "opens", "closes"], float))
    needs_zip = fcs.lat.isna() | fcs.lon.isna() | ((fcs.lat == 0) & (fcs.lon == 0))
    location_indexes = zips.locate(fcs.zip)
    unknown_fcs = fcs[needs_zip & (location_indexes == UNKNOWN_LOCATION)]
    if len(unknown_fcs):
        fc = unknown_fcs.iloc[0]
        cause = "no zip" if pd.isna(fc.zip) else f"the zip {fc.zip}, which is not in zips"
        raise InputError(f"The FC {fc.fc} has {cause}: correct its zip, or give its lat and lon.")
    fcs.loc[needs_zip, ["lat", "lon"]] = zips.locations[["lat", "lon"]].to_numpy()[location_indexes[needs_zip]]
    regions = fcs.region.astype(object).map(normalize_key, na_action="ignore").astype(object)
    if regions.isna().any() and zips.locations.region.notna().any():
        regions = regions.where(regions.notna(), zips.locations.region.to_numpy()[_find_nearest(fcs, zips.locations)])
    fcs = fcs.fillna({"daily_capacity": np.inf, "opens": -np.inf, "closes": np.inf})
    return fcs.assign(key=fcs.fc.map(normalize_key), region=regions)


def validate_fc_keys(input_name: str, rows: pd.DataFrame, fc_keys: Collection[str]) -> None:
    unknown_names = rows.fc_name[~rows.fc.isin(fc_keys)]
    if len(unknown_names):
        name = unknown_names.iloc[0]
        raise InputError(
            f"{input_name} names the FC {name}{suggestion(name, fc_keys)}, which is not in fcs: correct or remove it."
        )


def is_open(fcs: pd.DataFrame, days: np.ndarray) -> np.ndarray:
    """Return a mask of shape (days, fcs)."""
    return (days[:, None] >= fcs.opens.to_numpy()) & (days[:, None] < fcs.closes.to_numpy())


def _find_nearest(origins: pd.DataFrame, targets: pd.DataFrame) -> np.ndarray:
    origin_vectors = unit_vectors(origins.lat, origins.lon).astype(float)
    target_vectors = unit_vectors(targets.lat, targets.lon).astype(float)
    target_vectors /= np.linalg.norm(target_vectors, axis=1, keepdims=True)
    chunks = np.array_split(origin_vectors, 1 + len(origins) * len(targets) // MAX_DISTANCES_PER_CHUNK)
    return np.concatenate([(chunk @ target_vectors.T).argmax(axis=1) for chunk in chunks])
