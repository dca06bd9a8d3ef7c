"""A routing model's vocabularies and scales, and their binding to a run's locations and FCs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel

from shipcast.engine.novelty import SEEN_SKU_SHIFT
from shipcast.engine.rows import Rows
from shipcast.training.stored_keys import ByStoredKey, StoredKeys
from shipcast.training.vocabulary import commonest
from shipcast_models.inference.distance import unit_vectors
from shipcast_models.inference.line_encoder import (
    LINE_FEATURES,
    SIZES,
    UNKNOWN,
    LineEncoder,
    compute_line_features,
    standardize_features,
)
from shipcast_models.routing.network import NetworkShape
from shipcast_models.routing.pairs import Fcs, Lines

FC_FEATURES = ["lat", "lon"]
PAIR_FEATURES = ["km", "log_km", "in_region", "km_from_area_centre"]
MAX_ZIP3_COUNT = 2_000
MAX_REGION_COUNT = 100
MAX_SHIP_OPTION_COUNT = 24
MAX_SEEN_SKU_COUNT = 20_000
# A zip3, region or ship option with fewer lines than this is treated as new.
MIN_LINE_COUNT = 3


class SeenSkus(BaseModel):
    """The SKUs that training saw whose hash `every` divides: a sample that does not grow with the catalogue."""

    every: int
    hashes: list[int]

    @classmethod
    def from_hashes(cls, hashes: np.ndarray) -> "SeenSkus":
        short_hashes = np.unique(hashes >> SEEN_SKU_SHIFT)
        every = 1 + len(short_hashes) // MAX_SEEN_SKU_COUNT
        return cls(every=every, hashes=short_hashes[short_hashes % every == 0].tolist())


class Encoder(BaseModel):
    """What training fixed: the vocabularies, and the mean and standard deviation of each line feature."""

    fcs: StoredKeys
    regions: StoredKeys
    zip3s: list[str]
    ship_options: StoredKeys
    skus: SeenSkus
    means: list[float]
    stds: list[float]
    # The inputs' columns that varied in training.
    learned_from: list[str]
    condition_statistics: ByStoredKey[tuple[list[float], list[float]]] = {}

    @classmethod
    def fit(cls, rows: Rows, locations: pd.DataFrame, ship_options: Sequence[str], fc_keys: pd.Series) -> "Encoder":
        coordinates = locations[FC_FEATURES].to_numpy(np.float32).T
        features = pd.DataFrame(compute_line_features(rows, coordinates).T, columns=LINE_FEATURES, dtype=float)
        is_varied = features.std() > 1e-6
        is_varied["ship_option"] = len(np.unique(rows["option"])) > 1
        return cls(
            fcs=sorted(fc_keys),
            regions=commonest(locations.region.take(rows["location_index"]), MIN_LINE_COUNT, MAX_REGION_COUNT),
            zip3s=commonest(locations.zip3.take(rows["location_index"]), MIN_LINE_COUNT, MAX_ZIP3_COUNT),
            ship_options=commonest(pd.Series(ship_options).take(rows["option"]), MIN_LINE_COUNT, MAX_SHIP_OPTION_COUNT),
            skus=SeenSkus.from_hashes(rows["sku"]),
            means=features.mean().fillna(0).tolist(),
            # A feature that never varied has weights that were never trained, so it is switched off.
            stds=features.std().where(is_varied, 0).tolist(),
            learned_from=[name for name in (*SIZES, "hazmat", "ship_option") if is_varied[name]],
        )

    @property
    def size_columns(self) -> list[str]:
        """The size columns behind the active features. The sides are sorted, so each needs all three."""
        active_features = {name for name, std in zip(LINE_FEATURES, self.stds, strict=True) if std > 0}
        weight = SIZES[:1] if active_features & {"weight", "weight_missing"} else []
        return weight + (SIZES[1:] if active_features & set(SIZES[1:]) else [])

    @property
    def input_columns(self) -> list[str]:
        """The optional columns of an order line that the network reads."""
        return [*self.size_columns, *(name for name in self.learned_from if name not in SIZES)]

    def build_shape(self, hidden_sizes: tuple[int, int]) -> NetworkShape:
        return NetworkShape(
            line_feature_count=len(LINE_FEATURES),
            fc_feature_count=len(FC_FEATURES),
            ship_option_count=len(self.ship_options) + 1,
            region_count=len(self.regions) + 1,
            zip3_count=len(self.zip3s) + 1,
            fc_count=len(self.fcs) + 1,
            hidden_sizes=hidden_sizes,
        )


class Featurizer:
    """An encoder, bound to the locations, ship options and FCs that a run's rows refer to by index."""

    def __init__(self, encoder: Encoder, locations: pd.DataFrame, ship_options: Sequence[str], fcs: pd.DataFrame):
        self.encoder = encoder
        all_regions = sorted(set(locations.region.dropna()))
        means = np.array(encoder.means, np.float32)
        stds = np.array(encoder.stds, np.float32)
        self.line_encoder = LineEncoder(
            means=means,
            stds=stds,
            size_columns=encoder.size_columns,
            coordinates=np.ascontiguousarray(locations[FC_FEATURES].to_numpy(np.float32).T),
            points=unit_vectors(locations.lat, locations.lon),
            zip3_points=unit_vectors(locations.centre_lat, locations.centre_lon),
            region_codes=_encode(locations.region, all_regions),
            region_indexes=_encode(locations.region, encoder.regions),
            zip3_indexes=_encode(locations.zip3, encoder.zip3s),
            ship_option_indexes=_encode(ship_options, encoder.ship_options),
        )
        self.embedding_indexes = _encode(fcs.key, encoder.fcs)
        fc_features = standardize_features(fcs[FC_FEATURES].to_numpy(np.float32).T, means, stds)
        fc_arrays = (fc_features, unit_vectors(fcs.lat, fcs.lon), _encode(fcs.region, all_regions))
        self.fcs = Fcs._make(map(torch.from_numpy, (*fc_arrays, self.embedding_indexes)))

    def build_lines(self, rows: Rows) -> Lines:
        return Lines(**{name: torch.from_numpy(array) for name, array in self.line_encoder.encode(rows).items()})


def _encode(values: Sequence[str] | pd.Series, vocabulary: list[str]) -> np.ndarray:
    """Return each value's index after UNKNOWN, or UNKNOWN if it is not in `vocabulary`."""
    return (pd.Index(vocabulary, dtype=object).get_indexer(values) + 1 + UNKNOWN).astype(np.int32)
