"""Divide each FC-day's capacity among the buckets, which run apart but share the buildings."""

import numpy as np

# Capacity may be idle in one bucket while another requests it: this fraction of an FC-day's, and of all units.
MAX_DAILY_IDLE_FRACTION = 0.1
MAX_IDLE_FRACTION = 0.0005
# Where orders can wait, idle capacity mostly costs them a day and not their FC.
MAX_IDLE_FRACTION_WITH_WAITING = 0.005
# An FC-day that a sample fills this far may be full once others overflow into it.
MIN_SCARCE_UTILIZATION = 0.5
OVERFLOW_WEIGHT = 0.2
EPSILON = 1e-12


def split_capacity(capacity: np.ndarray, requested_units: np.ndarray, single_candidate_units: np.ndarray) -> np.ndarray:
    """Return quotas, shape (buckets, days, fcs), that add up to `capacity`. Lines with one candidate come first."""
    is_limited = np.isfinite(capacity)
    finite_capacity = np.where(is_limited, capacity, 0)
    quotas = _scale_to_fit(np.minimum(single_candidate_units, requested_units), finite_capacity)
    quotas += _scale_to_fit(requested_units - quotas, finite_capacity - quotas.sum(axis=0))
    # What no bucket has requested is for overflow, which grows with a bucket's daily volume.
    volumes = requested_units.sum(axis=2, keepdims=True) + 1e-9
    weights = requested_units + OVERFLOW_WEIGHT * (requested_units.sum(axis=0) + 1) * volumes / volumes.sum(axis=0)
    quotas += np.maximum(finite_capacity - quotas.sum(axis=0), 0) * weights / weights.sum(axis=0)
    return np.where(is_limited, quotas, np.inf)


def find_idle_capacity(capacity: np.ndarray, load: np.ndarray, requested_units: np.ndarray) -> np.ndarray:
    return np.minimum(capacity - load, requested_units - load).clip(0)


def has_converged(capacity: np.ndarray, load: np.ndarray, requested_units: np.ndarray, can_wait: bool) -> bool:
    """The arrays have shape (days, fcs), and are summed over the buckets."""
    if (load > capacity * (1 + EPSILON) + 1e-9).any():
        return False
    idle_units = find_idle_capacity(capacity, load, requested_units)
    if can_wait:
        return bool(idle_units.sum() <= MAX_IDLE_FRACTION_WITH_WAITING * load.sum())
    is_each_day_used = (idle_units <= 1 + MAX_DAILY_IDLE_FRACTION * capacity).all()
    return bool(is_each_day_used and idle_units.sum() <= MAX_IDLE_FRACTION * load.sum())


def _scale_to_fit(requests: np.ndarray, total: np.ndarray) -> np.ndarray:
    return requests * np.clip(total / np.maximum(requests.sum(axis=0), EPSILON), 0, 1)


def estimate_first_quotas(
    capacity: np.ndarray,
    daily_units: np.ndarray,
    sample_units: np.ndarray,
    sample_requests: np.ndarray,
    sample_single_candidate_units: np.ndarray,
) -> np.ndarray:
    """Split the capacity that a sample of the lines shows to be scarce, and leave the rest unlimited.

    A sample is too small for one bucket's day at one FC. So a request is the product of the bucket's exact volume that
    day, the FC's share that day in all buckets, and the bucket's preference for the FC over all days.

    Args:
        capacity: Shape (days, fcs).
        daily_units: All lines' units, shape (buckets, days).
        sample_units: The sampled lines' units, shape (days,).
        sample_requests: Shape (buckets, days, fcs), as is `sample_single_candidate_units`.
    """
    sampling_rate = sample_units.sum() / daily_units.sum()
    # Days after the last order, on which orders only ship, get the mean volume.
    volumes = np.where(daily_units.any(axis=0), daily_units, daily_units.mean(axis=1, keepdims=True))
    volume_fractions = volumes / np.maximum(volumes.sum(axis=0), EPSILON)
    day_scales = np.full(len(sample_units), 1 / sampling_rate)
    np.divide(daily_units.sum(axis=0), sample_units, out=day_scales, where=sample_units > 0)

    def estimate_units(sampled: np.ndarray) -> np.ndarray:
        even_shares = volume_fractions[:, :, None] * sampled.sum(axis=0)
        preferences = (sampled.sum(axis=1) + 1) / (even_shares.sum(axis=1) + 1)
        return even_shares * preferences[:, None] * day_scales[:, None]

    requests = estimate_units(sample_requests)
    quotas = split_capacity(capacity, requests, estimate_units(sample_single_candidate_units))
    return np.where((requests.sum(axis=0) >= MIN_SCARCE_UTILIZATION * capacity) | (capacity == 0), quotas, np.inf)
