"""Calibrate the forecast's error covariance on rolling-origin errors, and derive daily quantiles."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from shipcast.dates import DAYS_PER_WEEK
from shipcast.demand.ensemble import ORIGIN_HORIZON_DAYS

COVERAGE = 0.8
NORMAL_HALF_WIDTH = float(special.ndtri((1 + COVERAGE) / 2))
NOISE_MULTIPLIERS = np.geomspace(0.75, 2.0, 17)
MODEL_MULTIPLIERS = np.geomspace(0.6, 3.0, 8)
# The origins share the variances that were estimated from the whole log, and omit its spikes and dips, so their errors
# are slightly too small. Calibrating to a higher coverage than COVERAGE offsets that.
ORIGIN_COVERAGE = 0.82
# Each multiplier's default, and the pull towards it, which decide where there are few origins.
DEFAULT_NOISE_MULTIPLIER = 1.05
DEFAULT_MODEL_MULTIPLIER = 1.4
NOISE_PRIOR_STRENGTH = 1.0
MODEL_PRIOR_STRENGTH = 0.3
MIN_REPORTED_UNITS = 0.5


@dataclass(frozen=True)
class OriginErrors:
    """The errors of a forecast from one past origin.

    Attributes:
        lead_days: Shape (days,). 1 for the first day after the origin.
        expected_units: Shape (days,).
        actual_units: Shape (days,).
        model_covariance: Shape (days, days). The relative covariance that the model gave, without noise.
        noise_variances: Shape (days,). The relative variance of independent noise.
    """

    lead_days: np.ndarray
    expected_units: np.ndarray
    actual_units: np.ndarray
    model_covariance: np.ndarray
    noise_variances: np.ndarray


def calibrate_covariance(
    model_covariance: np.ndarray, noise_variances: np.ndarray, lead_days: np.ndarray, origins: list[OriginErrors]
) -> np.ndarray:
    """Scale a forecast's relative covariance so that normal 80% intervals would have held at `origins`.

    There are three multipliers: of the noise, and of the model's standard deviation at the shortest and the longest
    lead. They minimize the quantile loss of absolute errors, of days and of weekly sums alike.
    """
    noise_multiplier, near_multiplier, far_multiplier = _select_multipliers(origins)
    multipliers = near_multiplier + (far_multiplier - near_multiplier) * _compute_lead_fractions(lead_days)
    covariance = (model_covariance + model_covariance.T) / 2 * np.outer(multipliers, multipliers)
    return covariance + np.diag(noise_multiplier**2 * noise_variances)


def compute_quantiles(expected_units: np.ndarray, relative_variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the 10th and 90th percentiles of gamma distributions with the given means and relative variances."""
    shapes = 1 / relative_variances
    lower = expected_units * special.gammaincinv(shapes, (1 - COVERAGE) / 2) / shapes
    upper = expected_units * special.gammaincinv(shapes, (1 + COVERAGE) / 2) / shapes
    # A gamma distribution has no mass at 0, which a sparse series has.
    lower[(lower < MIN_REPORTED_UNITS) & (lower < expected_units / 2)] = 0
    return lower, np.maximum(upper, expected_units)


def _compute_lead_fractions(lead_days: np.ndarray) -> np.ndarray:
    return np.clip(lead_days / ORIGIN_HORIZON_DAYS, 0, 1)


def _select_multipliers(origins: list[OriginErrors]) -> tuple[float, float, float]:
    """Search a grid for the multipliers of noise, near model error and far model error."""
    if not origins:
        return DEFAULT_NOISE_MULTIPLIER, DEFAULT_MODEL_MULTIPLIER, DEFAULT_MODEL_MULTIPLIER
    noise, near, far = np.meshgrid(NOISE_MULTIPLIERS, MODEL_MULTIPLIERS, MODEL_MULTIPLIERS, indexing="ij")
    losses = NOISE_PRIOR_STRENGTH * np.log(noise / DEFAULT_NOISE_MULTIPLIER) ** 2
    losses += MODEL_PRIOR_STRENGTH * (np.log(np.stack([near, far]) / DEFAULT_MODEL_MULTIPLIER) ** 2).sum(axis=0)
    for period_days in (1, DAYS_PER_WEEK):
        periods = np.concatenate([_aggregate_periods(origin, period_days) for origin in origins], axis=1)
        errors, model_variances, noise_variances, lead_days = periods.astype(np.float32)
        fractions = _compute_lead_fractions(lead_days)
        model_multipliers = near[0, :, :, None] * (1 - fractions) + far[0, :, :, None] * fractions
        scaled_model_variances = (model_multipliers**2 * model_variances).astype(np.float32)
        weights = 1 / np.sqrt(model_variances + noise_variances) * len(origins) / len(errors)
        for index, noise_multiplier in enumerate(NOISE_MULTIPLIERS.tolist()):
            half_widths = NORMAL_HALF_WIDTH * np.sqrt(scaled_model_variances + noise_multiplier**2 * noise_variances)
            excess = errors - half_widths
            losses[index] += np.maximum(ORIGIN_COVERAGE * excess, (ORIGIN_COVERAGE - 1) * excess) @ weights
    best_index = np.unravel_index(np.argmin(losses), losses.shape)
    return float(noise[best_index]), float(near[best_index]), float(far[best_index])


def _aggregate_periods(origin: OriginErrors, period_days: int) -> np.ndarray:
    """Return each period's absolute relative error, model variance, noise variance and lead, shape (4, periods)."""
    period_indices = (origin.lead_days - 1) // period_days
    is_member = period_indices == np.unique(period_indices)[:, None]
    totals = is_member @ origin.expected_units
    shares = is_member * origin.expected_units / totals[:, None]
    return np.stack(
        [
            np.abs(is_member @ origin.actual_units / totals - 1),
            np.maximum(((shares @ origin.model_covariance) * shares).sum(axis=1), 0),
            shares**2 @ origin.noise_variances,
            shares @ origin.lead_days,
        ]
    )
