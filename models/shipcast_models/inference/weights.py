"""A trained router as plain arrays, with one column for each FC of a run."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

DISTANCE_STEP_COUNT = 256
MIN_KM = 20.0
MAX_KM = 6000.0
MAX_LOG_WEIGHT_FACTOR = 4.0
GATES = ("weight_curve", "flat_curve", "lane", "region", "time")


class PairWeights(NamedTuple):
    """What the kernel reads for each pair. All are float32, except the region codes.

    The sizes of both layers are padded with zeros to whole vectors.

    Attributes:
        fc_points: Shape (fcs, 3).
        fc_layer: The FC's part of the first layer, shape (2 x fcs, first size): outside its region, then inside.
        distance_layer: Shape (2, first size).
        second_layer: Shape (first size, second size).
        zip3_curves: Shape (ship options x DISTANCE_STEP_COUNT, 2): flat, and by weight. So is `zip_curves`.
        lane_scores: Shape (zip3s, fcs).
        region_scores: Shape (ship options x regions, fcs).
        time_scores: Shape (ship options x time slots, fcs).
        affinity_scores: The rows of every affinity table, shape (rows, fcs).
    """

    fc_points: np.ndarray
    fc_region_codes: np.ndarray
    fc_layer: np.ndarray
    distance_layer: np.ndarray
    second_layer: np.ndarray
    second_bias: np.ndarray
    output_layer: np.ndarray
    fc_bias: np.ndarray
    zip3_curves: np.ndarray
    zip_curves: np.ndarray
    lane_scores: np.ndarray
    region_scores: np.ndarray
    time_scores: np.ndarray
    affinity_scores: np.ndarray


class AvailabilityRates(NamedTuple):
    """See `Availability`. The shapes are (periods, stock levels) and (periods, fcs)."""

    stockout_rates: np.ndarray
    full_rates: np.ndarray


@dataclass(frozen=True)
class ScoringWeights:
    """The weights that are applied to each line, and `pair_weights`.

    Attributes:
        line_layer: Shape (line features, first size). `gate_layer` has shape (line features, gate hidden size).
        line_bias: By ship option, shape (ship options, first size). So is `gate_bias`.
        gate_output: Shape (gate hidden size, GATES).
        gate_steps: With the output's bias, shape (weight bands, GATES).
        affinity_hashes: For each column of `item_hashes` with a table, its sorted hashes. Each table has one row for
            unknown hashes, and then one for each of these.
    """

    line_layer: np.ndarray
    line_bias: np.ndarray
    gate_layer: np.ndarray
    gate_bias: np.ndarray
    gate_output: np.ndarray
    gate_steps: np.ndarray
    region_count: int
    affinity_hashes: dict[int, np.ndarray]
    pair_weights: PairWeights
    stock_multipliers: np.ndarray
    basket_multipliers: np.ndarray
    availability: AvailabilityRates
