"""Combine forecasting methods by their errors on rolling origins of the log."""

from dataclasses import dataclass

import numpy as np

from shipcast.demand.components import Role
from shipcast.demand.estimation import rescale_variances
from shipcast.demand.gaussian_process import GaussianProcess

ORIGIN_HORIZON_DAYS = 56
ORIGIN_SPACING_DAYS = 9
MAX_ORIGIN_COUNT = 60
MIN_TRAINING_OBSERVATIONS = 14
# A method's weight is proportional to its error to the power of minus this, given a year of origins.
ERROR_EXPONENT = 20
FULL_EVIDENCE_ORIGIN_COUNT = 40
ORIGIN_HALF_LIFE_COUNT = 30

# Each method multiplies some of the estimated variances.
METHOD_MULTIPLIERS: dict[str, dict[str, float]] = {
    "adaptive_level": {"random_walk": 4, "drift": 3, "swing": 2, "weekday_drift": 2},
    "stable_level": {"random_walk": 0.1, "drift": 0.5, "swing": 3},
    "no_trend": {"slope": 1e-3},
    "no_season": {"broad_season": 1e-3, "narrow_season": 1e-3, "rough_season": 1e-3, "drift": 2},
}


@dataclass(frozen=True)
class Ensemble:
    """Weighted posteriors, the first of which has the estimated variances.

    Attributes:
        processes: One posterior for each method.
        weights: Shape (methods,). They add up to 1.
        windows: For each origin, oldest first, the observations that it forecasts.
        origin_forecasts: For each window, the weighted forecast of the response from earlier observations.
    """

    processes: list[GaussianProcess]
    weights: np.ndarray
    windows: list[slice]
    origin_forecasts: list[np.ndarray]

    def sum_effects(self, *roles: Role) -> np.ndarray:
        """Return the weighted log effect of the components with one of `roles`, shape (days,)."""
        return self.weights @ np.array([process.sum_effects(roles) for process in self.processes])


def build_ensemble(process: GaussianProcess, observed: np.ndarray, is_scored: np.ndarray) -> Ensemble:
    """Weight variants of a fitted process.

    Args:
        process: The posterior with the estimated variances.
        observed: Shape (observations,). Units on the scale of `exp(process.response)`.
        is_scored: Shape (observations,). The days whose errors count.
    """
    processes = [process] + [rescale_variances(process, multipliers) for multipliers in METHOD_MULTIPLIERS.values()]
    windows = _list_origin_windows(process.indices)
    predictions = [method.predict_from_origins(windows) for method in processes]
    forecasts = [np.array(origin_predictions) for origin_predictions in zip(*predictions, strict=True)]
    errors = np.zeros((len(processes), len(windows)))
    for origin_index, window in enumerate(windows):
        errors[:, origin_index] = np.abs(np.exp(forecasts[origin_index]) - observed[window]) @ is_scored[window]
    weights = compute_weights(errors, len(windows) / FULL_EVIDENCE_ORIGIN_COUNT)
    origin_forecasts = [weights @ forecast for forecast in forecasts]
    return Ensemble(processes=processes, weights=weights, windows=windows, origin_forecasts=origin_forecasts)


def compute_weights(errors: np.ndarray, evidence: float) -> np.ndarray:
    """Turn absolute errors, shape (methods, origins), into weights. They are equal where `evidence` is 0."""
    recency = 0.5 ** (np.arange(errors.shape[1])[::-1] / ORIGIN_HALF_LIFE_COUNT)
    # Each origin counts alike, so that one upheaval does not decide the weights.
    relative_errors = (errors / (errors.mean(axis=0) + 1e-12)) @ recency + 1e-12
    weights = (relative_errors.min() / relative_errors) ** (ERROR_EXPONENT * np.sqrt(min(evidence, 1)))
    return weights / weights.sum()


def _list_origin_windows(indices: np.ndarray) -> list[slice]:
    """Return the observations that each rolling origin forecasts, oldest origin first."""
    origins = indices[-1] + 1 - ORIGIN_SPACING_DAYS * np.arange(MAX_ORIGIN_COUNT, 0, -1)
    starts = np.unique(np.searchsorted(indices, origins))
    starts = starts[starts >= max(MIN_TRAINING_OBSERVATIONS, len(indices) // 3)]
    stops = np.searchsorted(indices, indices[starts] + ORIGIN_HORIZON_DAYS)
    return [slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True)]
