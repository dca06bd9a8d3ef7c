"""Convert order lines to the routing network's inputs, for training and scoring alike."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

# The index, in each vocabulary, of every value that training did not see.
UNKNOWN = 0
SIZES = ["weight", "length", "width", "height"]
LINE_FEATURES = ["lat", "lon", *SIZES, "volume", "units", "hazmat", "weight_missing", "hour_sine", "hour_cosine"]
# The columns of `item_hashes`, from the coarsest to the finest. `item` is a SKU with its weight and sizes.
ITEM_KEYS = ("category", "sku", "box", "item")
TIME_SLOT_COUNT = 48
SECONDS_PER_SLOT = 1800
WEIGHT_BAND_COUNT = 64
# The weight bands cover this many standard deviations of log weight on each side of its mean.
WEIGHT_BAND_RANGE = 3
MAX_Z_SCORE = 6
HOUR_ANGLES = 2 * np.pi * np.arange(24, dtype=np.float32) / 24
# Stored models depend on this value. It is the 64-bit golden ratio, as a signed integer.
HASH_MULTIPLIER = np.int64(-0x61C8864680B583EB)

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class LineEncoder:
    """A model's vocabularies and scales, bound to the locations and ship options that a run refers to by index.

    Attributes:
        coordinates: Latitude and longitude, shape (2, locations).
        points: Unit vectors, shape (locations, 3). So is `zip3_points`.
        region_codes: By location, as are `region_indexes` and `zip3_indexes`. See `Lines`.
        ship_option_indexes: By the run's ship option.
    """

    means: np.ndarray
    stds: np.ndarray
    size_columns: list[str]
    coordinates: np.ndarray
    points: np.ndarray
    zip3_points: np.ndarray
    region_codes: np.ndarray
    region_indexes: np.ndarray
    zip3_indexes: np.ndarray
    ship_option_indexes: np.ndarray

    def encode(self, rows: Columns) -> dict[str, np.ndarray]:
        """Return the fields of `Lines`. `rows` may lack the sizes, and the hashes `sku` and `category_hash`."""
        location_index = rows["location_index"]
        features = compute_line_features(rows, self.coordinates)
        return {
            "features": standardize_features(features, self.means, self.stds),
            "point": self.points.take(location_index, axis=0),
            "zip3_point": self.zip3_points.take(location_index, axis=0),
            "region_code": self.region_codes.take(location_index),
            "region_index": self.region_indexes.take(location_index),
            "zip3_index": self.zip3_indexes.take(location_index),
            "ship_option_index": self.ship_option_indexes.take(rows["option"]),
            "time_slot_index": get_time_slots(rows["second_of_day"]),
            "weight_band_index": self._find_weight_bands(features),
            "item_hashes": hash_items(rows, self.size_columns),
        }

    def _find_weight_bands(self, features: np.ndarray) -> np.ndarray:
        """Classify each line's total weight, in which rate cards have their steps."""
        index = LINE_FEATURES.index("weight")
        z_scores = (features[index] + features[LINE_FEATURES.index("units")] - self.means[index]) / (
            self.stds[index] or np.inf
        )
        z_scores[np.isnan(z_scores)] = 0
        bands = (z_scores / WEIGHT_BAND_RANGE + 1) * (WEIGHT_BAND_COUNT / 2)
        return bands.clip(0, WEIGHT_BAND_COUNT - 1).astype(np.int32)


def get_time_slots(second_of_day: np.ndarray) -> np.ndarray:
    return (second_of_day // SECONDS_PER_SLOT).astype(np.int32)


def standardize_features(features: np.ndarray, means: np.ndarray, stds: np.ndarray) -> np.ndarray:
    """Return z-scores of shape (rows, features) from shape (features, rows). A missing value is the mean."""
    scales = np.divide(1, stds, np.zeros_like(stds), where=stds > 0)
    z_scores = features - means[: len(features), None]
    z_scores *= scales[: len(features), None]
    z_scores[np.isnan(z_scores)] = 0
    return np.ascontiguousarray(z_scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE, out=z_scores).T)


def compute_line_features(rows: Columns, coordinates: np.ndarray) -> np.ndarray:
    """Return shape (LINE_FEATURES, rows). Sizes are in logs, so their unit does not matter, and 0 means unmeasured."""
    missing = np.full(len(rows["location_index"]), np.nan, np.float32)
    sizes = np.stack([rows.get(name, missing) for name in SIZES], dtype=np.float32)
    log_sizes = np.log(np.where(sizes > 0, sizes, np.nan))
    longest = log_sizes[1:].max(axis=0)
    shortest = log_sizes[1:].min(axis=0)
    log_volume = log_sizes[1:].sum(axis=0)
    hour = rows["second_of_day"] // 3600
    features = [
        *coordinates.take(rows["location_index"], axis=1),
        log_sizes[0],
        longest,
        log_volume - longest - shortest,
        shortest,
        log_volume,
        np.log(rows["units"].astype(np.float32)),
        rows["hazmat"],
        np.isnan(log_sizes[0]),
        np.sin(HOUR_ANGLES).take(hour),
        np.cos(HOUR_ANGLES).take(hour),
    ]
    return np.stack(features, dtype=np.float32)


def hash_items(rows: Columns, size_columns: list[str]) -> np.ndarray:
    """Return shape (rows, ITEM_KEYS), int64."""
    zeros = np.zeros(len(rows["location_index"]), np.int64)

    def combine(hashes: np.ndarray, names: list[str]) -> np.ndarray:
        for name in (name for name in names if name in size_columns):
            bits = np.fmax(rows.get(name, zeros).astype(np.float32, copy=False), 0).view(np.int32)
            hashes = (hashes ^ (hashes >> 29) ^ bits) * HASH_MULTIPLIER
        return hashes

    sku_hashes = rows.get("sku", zeros)
    box_hashes = combine(zeros, SIZES[1:])
    item_hashes = combine(sku_hashes ^ box_hashes, SIZES[:1])
    return np.stack([rows.get("category_hash", zeros), sku_hashes, box_hashes, item_hashes], axis=1)
