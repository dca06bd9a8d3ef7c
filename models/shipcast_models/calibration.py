"""Measure whether outcomes are as frequent as a model predicts, and correct it for the latest periods."""

from dataclasses import dataclass
from itertools import product

import numpy as np

# In periods.
HALF_LIVES = (0.5, 1.5, 4.0, 12.0)
# Of the normal prior on each offset.
PRECISIONS = (1.0, 8.0, 64.0, 512.0)
MAX_OFFSET = 2.0
MIN_HISTORY_PERIODS = 2
# In nats. A smaller gain on the rolling origins can be chance.
MIN_GAIN = 2.0


def calibration_error(chance: np.ndarray, happened: np.ndarray, bins: int) -> float:
    """The mean gap between the two, within equal bins of chance."""
    own = np.minimum(chance * bins, bins - 1).astype(int)
    return float(np.abs(np.bincount(own, chance - happened)).sum() / len(chance))


@dataclass(frozen=True)
class Residuals:
    """The derivatives of a softmax model's log likelihood by an offset to each class's score, for each period.

    Attributes:
        gradients: Shape (periods, classes). Observed less expected counts.
        curvatures: Shape (periods, classes, classes).
    """

    gradients: np.ndarray
    curvatures: np.ndarray

    @classmethod
    def from_predictions(cls, probabilities: np.ndarray, outcomes: np.ndarray, offsets: np.ndarray) -> "Residuals":
        """Sum rows of shape (rows, classes) by period. Period i is `offsets[i]:offsets[i + 1]`."""
        gradients = []
        curvatures = []
        for rows in map(slice, offsets[:-1], offsets[1:]):
            expected = probabilities[rows].sum(axis=0, dtype=float)
            gradients.append(outcomes[rows].sum(axis=0) - expected)
            curvatures.append(np.diag(expected) - probabilities[rows].T @ probabilities[rows])
        return cls(np.array(gradients), np.array(curvatures))


def fit_recent_offsets(residuals: Residuals, decays: tuple[float, ...], lead_count: int) -> tuple[np.ndarray, float]:
    """Return score offsets of shape (classes,), and their decay: k periods after the last, they are scaled by decay^k.

    The half-life of the evidence, the prior and the decay are those that best predict the next `lead_count` periods
    from each earlier origin. The offsets are zero if none of them helps.
    """
    period_count, class_count = residuals.gradients.shape
    best_gain = MIN_GAIN
    best = (np.zeros(class_count), 0.0)
    # How many periods each column is after each row, which is an origin.
    leads = np.arange(period_count) - np.arange(period_count)[:, None]
    is_scored = (leads > 0) & (leads <= lead_count)
    is_scored[: MIN_HISTORY_PERIODS - 1] = False
    for half_life, precision in product(HALF_LIVES, PRECISIONS):
        offsets = _filter_offsets(residuals, half_life, precision)
        linear_terms = offsets @ residuals.gradients.T
        quadratic_terms = ((offsets @ residuals.curvatures) * offsets).sum(axis=2).T
        for decay in decays:
            scales = is_scored * decay ** leads.clip(0)
            gain = (scales * linear_terms - scales**2 * quadratic_terms / 2).sum() / lead_count
            if gain > best_gain:
                best_gain = gain
                best = (offsets[-1], decay)
    return best


def _filter_offsets(residuals: Residuals, half_life: float, precision: float) -> np.ndarray:
    """Return, for each period, one Newton step on the exponentially weighted periods up to it."""
    retention = 0.5 ** (1 / half_life)
    prior = precision * np.eye(residuals.gradients.shape[1])
    gradient = np.zeros(len(prior))
    curvature = np.zeros(prior.shape)
    offsets = []
    for period_gradient, period_curvature in zip(residuals.gradients, residuals.curvatures, strict=True):
        gradient = retention * gradient + period_gradient
        curvature = retention * curvature + period_curvature
        offsets.append(np.linalg.solve(curvature + prior, gradient))
    return np.clip(offsets, -MAX_OFFSET, MAX_OFFSET)
