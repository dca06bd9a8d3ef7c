"""Robust statistics and run-length helpers for daily series. NaN marks a day without a usable value."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from shipcast.dates import DAYS_PER_WEEK, get_weekday, to_date

MAD_TO_STANDARD_DEVIATION = 1.4826
MAX_LISTED_RANGES = 12
MIN_WEEKDAY_FACTOR = 0.01
MIN_WEEKDAY_OBSERVATIONS = 2


def find_runs(mask: np.ndarray) -> list[slice]:
    """Return the maximal runs of True in a boolean array."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(int(start), int(stop)) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def format_day_ranges(days: Iterable[int]) -> str:
    """Format epoch days as date ranges, such as "2026-01-05 to 2026-01-07, 2026-02-01". The latest are kept."""
    sorted_days = np.unique(list(days))
    ranges = [
        f"{to_date(run[0])} to {to_date(run[-1])}" if len(run) > 1 else str(to_date(run[0]))
        for run in np.split(sorted_days, np.flatnonzero(np.diff(sorted_days) > 1) + 1)
    ]
    omitted_count = len(ranges) - MAX_LISTED_RANGES
    suffix = f" and {omitted_count} earlier ranges" if omitted_count > 0 else ""
    return ", ".join(ranges[-MAX_LISTED_RANGES:]) + suffix


def compute_median(values: np.ndarray, default: float = np.nan) -> float:
    """Return the median of the finite values, or `default` without any."""
    finite_values = values[np.isfinite(values)]
    return float(np.median(finite_values)) if len(finite_values) else default


def compute_robust_scale(deviations: np.ndarray) -> float:
    """Estimate the standard deviation of zero-centred values from their median absolute value."""
    return MAD_TO_STANDARD_DEVIATION * compute_median(np.abs(deviations), default=0.0)


def compute_running_median(values: np.ndarray, window_length: int) -> np.ndarray:
    """Return the centred median of `window_length` finite values. Windows shift inwards at the ends."""
    indices = np.flatnonzero(np.isfinite(values))
    if len(indices) <= window_length:
        return np.full(len(values), compute_median(values))
    medians = pd.Series(values[indices]).rolling(window_length, center=True).median().bfill().ffill()
    return np.interp(np.arange(len(values)), indices, medians)


def compute_weekday_factors(days: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each weekday's median ratio to the surrounding weeks, shape (7,), Monday first."""
    local_level = compute_running_median(values, 2 * DAYS_PER_WEEK + 1)
    ratios = values / np.where(local_level > 0, local_level, np.nan)
    factors = np.ones(DAYS_PER_WEEK)
    for weekday in range(DAYS_PER_WEEK):
        weekday_ratios = ratios[get_weekday(days) == weekday]
        if np.isfinite(weekday_ratios).sum() >= MIN_WEEKDAY_OBSERVATIONS:
            factors[weekday] = max(compute_median(weekday_ratios), MIN_WEEKDAY_FACTOR)
    return factors


def get_values_on(values: np.ndarray, first_day: int, days: np.ndarray) -> np.ndarray:
    """Look up `days`, of any shape, in a series that starts on `first_day`. Days outside it give NaN."""
    indices = days - first_day
    is_inside = (indices >= 0) & (indices < len(values))
    return np.where(is_inside, values[np.clip(indices, 0, len(values) - 1)], np.nan)
