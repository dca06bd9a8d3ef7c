"""Count the lines to score that hold something which the model never saw."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.engine.rows import Rows
from shipcast_models.inference.line_encoder import UNKNOWN, LineEncoder

NOVELTIES = (
    "go to zip3 areas that training never saw",
    "have a ship option that training never saw",
    "are for SKUs that training never saw",
    "are for SKUs that items does not list",
)
# A model stores a SKU's hash without this many low bits.
SEEN_SKU_SHIFT = 24


@dataclass(frozen=True)
class NoveltyCounter:
    """`seen_skus` are the shortened hashes in training that `sampling_interval` divides."""

    seen_skus: np.ndarray
    sampling_interval: int
    has_items: bool

    def count_lines(self, rows: Rows, encoder: LineEncoder) -> np.ndarray:
        """Return, for each of NOVELTIES, the lines that have it and the lines that were checked."""
        short_hashes = rows["sku"] >> SEEN_SKU_SHIFT
        if self.sampling_interval > 1:
            short_hashes = short_hashes[short_hashes % self.sampling_interval == 0]
        masks = (
            (encoder.zip3_indexes.take(rows["location_index"]) == UNKNOWN) & (rows["location_index"] >= 0),
            (encoder.ship_option_indexes.take(rows["option"]) == UNKNOWN) & (rows["option"] > 0),
            ~pc.is_in(pa.array(short_hashes), pa.array(self.seen_skus)).to_numpy(zero_copy_only=False),
            ~rows["in_catalogue"] & self.has_items,
        )
        return np.array([[np.count_nonzero(mask), len(mask)] for mask in masks])
