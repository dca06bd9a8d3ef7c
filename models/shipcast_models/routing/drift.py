"""How far a router departs from the model, measured on held-out days.

An FC's score shifts from day to day by some drift. That moves its units by drift x load sensitivity, which is the sum
of units x p x (1 - p) over its lines. Sampling adds the sum of units^2 x p x (1 - p) to the variance.
"""

import math
from dataclasses import dataclass

import numpy as np

from shipcast_models.routing.evaluation import Predictions, sum_by_group
from shipcast_models.routing.examples import Examples, Predictor

COVERAGE = 0.8
Z_90 = 1.2815515655446004
MIN_CELL_UNITS = 30
MIN_CELL_COUNT = 40
MAX_VARIANCE = 25
FOLD_COUNT = 12
MAX_CELLS_PER_FOLD = 800_000


@dataclass(frozen=True)
class Drift:
    """Standard deviations of an FC's score."""

    daily: float
    # Of the mean over seven days. It is above daily / sqrt(7) when shifts last.
    weekly: float
    # The lasting error for an FC that has never shipped.
    new_fc: float

    @classmethod
    def measure(cls, predict: Predictor, examples: Examples) -> "Drift":
        predictions = Predictions.from_predictor(predict, examples)
        units = examples.units.numpy()
        ages = (examples.day_index.max() - examples.day_index).numpy()
        daily = weekly = _fit_drift(predictions, units, ages)
        # A short first block would pass off daily drift as weekly.
        is_in_whole_week = ages < (ages.max() + 1) // 7 * 7
        if is_in_whole_week.any():
            weekly = _fit_drift(predictions, units * is_in_whole_week, ages // 7)
        return cls(daily, float(np.clip(weekly, daily / np.sqrt(7), daily)), _measure_new_fc_error(predict, examples))


def _measure_new_fc_error(predict: Predictor, examples: Examples) -> float:
    """Hide the FCs' own weights, one fold at a time, and return the drift that covers COVERAGE of their errors."""
    examples = examples.take(slice(None, None, 1 + examples.states.numel() // MAX_CELLS_PER_FOLD))
    units = examples.units.numpy()
    actual_units = np.bincount(examples.chosen_fc_index.numpy(), units, examples.fc_count)
    errors = []
    for fold_index in range(min(FOLD_COUNT, examples.fc_count)):
        is_hidden = np.arange(examples.fc_count) % FOLD_COUNT == fold_index
        probabilities = Predictions.from_predictor(predict, examples.mask_embeddings(~is_hidden)).probabilities
        load_sensitivity = units @ (probabilities * (1 - probabilities))
        fold_errors = np.abs(actual_units - units @ probabilities) / (load_sensitivity + 1)
        errors += fold_errors[is_hidden & (actual_units > 0)].tolist()
    # The conformal rank, which covers one more FC at the stated rate however few there are.
    rank = min(len(errors), math.ceil(COVERAGE * (len(errors) + 1)))
    return sorted(errors)[rank - 1] / Z_90


def _fit_drift(predictions: Predictions, units: np.ndarray, period_index: np.ndarray) -> float:
    variances = predictions.probabilities * (1 - predictions.probabilities)
    expected_units = sum_by_group(predictions.probabilities, units, period_index)
    load_sensitivity = sum_by_group(variances, units, period_index)
    sampling_variances = sum_by_group(variances, units**2, period_index)
    squared_errors = predictions.compute_errors(units, period_index) ** 2
    is_busy = (expected_units >= MIN_CELL_UNITS) & (load_sensitivity > 0)
    if is_busy.sum() >= MIN_CELL_COUNT:
        # The variance at which each cell just falls inside its interval.
        required_variances = (squared_errors / Z_90**2 - sampling_variances)[is_busy] / load_sensitivity[is_busy] ** 2
        variance = np.quantile(required_variances, COVERAGE)
    else:
        variance = (squared_errors - sampling_variances).sum() / max((load_sensitivity**2).sum(), 1e-9)
    return float(np.sqrt(np.clip(variance, 0, MAX_VARIANCE)))
