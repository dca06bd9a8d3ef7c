"""Detect stray dates before or after the body of a log."""

import numpy as np
import pandas as pd

MAX_OUTER_LINE_FRACTION = 0.2
MIN_ABSENT_DAYS = 5
MAX_CHANCE_PROBABILITY = 1e-4
# Up to this many dates, at least this far from the rest, are stray at any volume.
MAX_REMOTE_DATE_COUNT = 3
REMOTE_GAP_DAYS = 45
NEAR_DATE_COUNT = 7
FAR_DATE_COUNT = 56
THIN_VOLUME_FRACTION = 0.26
NEGLIGIBLE_VOLUME_FRACTION = 0.03
MIN_ABSENT_FRACTION = 0.4
# Volume next to the boundary, relative to the following weeks, below which the log is ramping up.
RAMP_VOLUME_FRACTION = 0.5
# This many dates within this span are a block of real history.
BLOCK_DATE_COUNT = 10
BLOCK_SPAN_DAYS = 14
MAX_SPACING_MULTIPLE = 5


def find_isolated_days(line_counts: pd.Series) -> np.ndarray:
    """Return the sorted epoch days that are stray dates, given line counts indexed by epoch day.

    Only dates outside the body of the log are isolated. Stray rows within a gap are part of that gap.
    """
    counts_by_day = line_counts[line_counts > 0].groupby(level=0).sum()
    days = counts_by_day.index.to_numpy(dtype=np.int64)
    counts = counts_by_day.to_numpy(dtype=float)
    stop = len(days) - _count_leading_isolated(-days[::-1], counts[::-1])
    start = _count_leading_isolated(days[:stop], counts[:stop])
    return np.concatenate([days[:start], days[stop:]])


def _count_leading_isolated(days: np.ndarray, counts: np.ndarray) -> int:
    """Return the length of the longest isolated prefix of ascending `days`."""
    is_minor = np.cumsum(counts) <= MAX_OUTER_LINE_FRACTION * counts.sum()
    for boundary in range(int(is_minor.sum()), 0, -1):
        if _is_prefix_isolated(days, counts, boundary):
            return boundary
    return 0


def _is_prefix_isolated(days: np.ndarray, counts: np.ndarray, boundary: int) -> bool:
    """Test whether the dates before index `boundary` are too sparse and too thin to belong to those after it."""
    span_days = days[boundary] - days[0]
    absent_count = span_days - boundary
    if absent_count < max(MIN_ABSENT_DAYS, MIN_ABSENT_FRACTION * span_days):
        return False
    absence_probability = _estimate_absence_probability(days[boundary : boundary + FAR_DATE_COUNT])
    if absence_probability**absent_count > MAX_CHANCE_PROBABILITY:
        return False

    gap_days = days[boundary] - days[boundary - 1]
    is_remote = gap_days >= REMOTE_GAP_DAYS and absence_probability**gap_days < MAX_CHANCE_PROBABILITY**2
    if is_remote and boundary <= MAX_REMOTE_DATE_COUNT:
        return True

    near_volume = np.median(counts[boundary : boundary + NEAR_DATE_COUNT])
    far_volume = np.median(counts[boundary : boundary + FAR_DATE_COUNT])
    is_ramp = near_volume < RAMP_VOLUME_FRACTION * far_volume
    is_thin = counts[:boundary].mean() <= THIN_VOLUME_FRACTION * near_volume
    # The prefix must not end with a full day, nor the body start with a stray one.
    has_sharp_edge = counts[:boundary].max() < RAMP_VOLUME_FRACTION * near_volume
    has_sharp_edge &= counts[boundary] > counts[:boundary].mean()
    if not is_thin or not has_sharp_edge or (is_ramp and not is_remote):
        return False

    outer_days = days[:boundary]
    dates_in_span = np.searchsorted(outer_days, outer_days + BLOCK_SPAN_DAYS) - np.arange(boundary)
    is_negligible = counts[:boundary].mean() <= NEGLIGIBLE_VOLUME_FRACTION * near_volume
    return bool(dates_in_span.max() < BLOCK_DATE_COUNT or (is_negligible and gap_days < BLOCK_SPAN_DAYS))


def _estimate_absence_probability(days: np.ndarray) -> float:
    """Estimate the probability that a date has no row. Long gaps are capped, and one absence is assumed."""
    spacings = np.diff(days)
    if len(spacings) == 0:
        return 0.5
    span_days = np.minimum(spacings, MAX_SPACING_MULTIPLE * np.median(spacings)).sum()
    return float(1 - len(spacings) / (span_days + 1))
