"""Tell missing dates from dates on which nothing was ordered."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shipcast.dates import DAYS_PER_WEEK, get_weekday
from shipcast.inputs.calendar import CHRISTMAS, NEW_YEAR, Event, HolidayCalendar, compute_date_keys
from shipcast.inputs.closures import MAX_CLOSURE_OFFSET_DAYS, find_closed_days, find_closed_weekdays
from shipcast.inputs.daily_series import compute_robust_scale, compute_weekday_factors, find_runs

MAX_CHANCE_PROBABILITY = 2e-4
NEIGHBOUR_DATE_COUNT = 28
# A day with this fraction of the surrounding volume holds only stray rows, if that volume is at least this many lines.
STRAY_VOLUME_FRACTION = 0.2
NEGLIGIBLE_VOLUME_FRACTION = 0.03
MIN_DENSE_VOLUME = 8
# Zeros are plausible where this fraction of dates is followed by one, or where volumes vary this much.
SPARSE_ABSENCE_FRACTION = 0.3
SPARSE_RELATIVE_SCALE = 0.35
MIN_WEEKDAY_ABSENCE_FRACTION = 0.25
MIN_WEEKDAY_ABSENCE_COUNT = 3
MAX_BRIDGE_DAYS = 3


def find_gap_days(volumes: pd.Series, calendar: HolidayCalendar, events: Sequence[Event]) -> np.ndarray:
    """Return which days are missing, given lines or units indexed by consecutive epoch days, 0 without a row."""
    days = volumes.index.to_numpy()
    values = volumes.to_numpy()
    is_absent = values == 0
    is_in_absent_week = np.zeros(len(days), dtype=bool)
    for run in find_runs(is_absent):
        is_in_absent_week[run] = run.stop - run.start >= DAYS_PER_WEEK
    is_open = ~find_closed_weekdays(volumes.mask(is_in_absent_week), days)

    is_unexplained = np.zeros(len(days), dtype=bool)
    is_unexplained[is_open] = _find_improbable_absences(days[is_open], values[is_open])
    for event in events:
        is_in_event = event.contains(days)
        if event.factor == 0 or (event.factor is None and is_absent[is_in_event].all()):
            is_unexplained &= ~is_in_event

    # Only a short or yearly absence can be a closure. The others must not vote on a holiday that they contain.
    is_gap = np.zeros(len(days), dtype=bool)
    open_indices = np.flatnonzero(is_open)
    for run in find_runs(is_unexplained[is_open]):
        indices = open_indices[run]
        is_gap[indices] = not _can_be_closure(days[indices], days[is_unexplained], calendar)
    is_holiday_trickle = ~is_absent & ~is_gap & np.isin(days, calendar.all_days)
    is_gap |= is_unexplained & ~is_holiday_trickle & ~find_closed_days(volumes.mask(is_gap), calendar, days)

    # A closed weekday between two missing days belongs to the same gap.
    for run in find_runs(is_gap[is_open]):
        is_gap[open_indices[run.start] : open_indices[run.stop - 1] + 1] = True
    return is_gap


def _find_improbable_absences(days: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """Return which days lie in a run of empty or nearly empty days that chance does not explain."""
    is_absent = volumes == 0
    weekdays = get_weekday(days)
    present_volumes = np.where(is_absent, np.nan, volumes)
    weekday_factors = compute_weekday_factors(days, present_volumes)[weekdays]
    typical_volumes = _compute_surrounding_volume(present_volumes / weekday_factors) * weekday_factors
    is_dense = typical_volumes >= MIN_DENSE_VOLUME
    is_empty = is_absent | (is_dense & (volumes <= STRAY_VOLUME_FRACTION * typical_volumes))
    occupied_indices = np.flatnonzero(~is_empty)
    is_followed_by_absence = np.append(is_absent[1:], False)

    is_improbable = np.zeros(len(days), dtype=bool)
    for run in find_runs(is_empty):
        absent_count = int(is_absent[run].sum())
        if absent_count == 0:
            is_negligible = volumes[run].sum() <= NEGLIGIBLE_VOLUME_FRACTION * typical_volumes[run].sum()
            is_improbable[run] = is_negligible and run.stop - run.start > MAX_BRIDGE_DAYS
            continue
        position = int(np.searchsorted(occupied_indices, run.start))
        before = occupied_indices[max(position - NEIGHBOUR_DATE_COUNT, 0) : position]
        after = occupied_indices[position : position + NEIGHBOUR_DATE_COUNT]
        neighbours = np.concatenate([before[:-1], after])
        chance = _estimate_zero_probability(volumes[neighbours], is_followed_by_absence[neighbours])
        if run.stop - run.start == 1:
            is_same_weekday = weekdays == weekdays[run.start]
            chance = max(chance, _estimate_weekday_zero_probability(volumes[is_same_weekday]))
        is_improbable[run] = chance**absent_count < MAX_CHANCE_PROBABILITY
    return is_improbable


def _compute_surrounding_volume(volumes: np.ndarray) -> np.ndarray:
    """Return the lower of the typical volumes before and after each day, so that a ramp or step is not a gap."""
    series = pd.Series(volumes).dropna()
    window_length = 3 * NEIGHBOUR_DATE_COUNT
    before = series.rolling(window_length, min_periods=1).quantile(0.75)
    after = series[::-1].rolling(window_length, min_periods=1).quantile(0.75)[::-1]
    return np.interp(np.arange(len(volumes)), series.index, np.minimum(before, after))


def _estimate_zero_probability(volumes: np.ndarray, is_followed_by_absence: np.ndarray) -> float:
    """Estimate the probability of a day without orders from neighbouring days that have some."""
    if len(volumes) == 0:
        return 1.0
    median_volume = np.median(volumes)
    absence_fraction = float(is_followed_by_absence.mean())
    is_dispersed = compute_robust_scale(volumes - median_volume) > SPARSE_RELATIVE_SCALE * median_volume
    is_sparse = absence_fraction >= SPARSE_ABSENCE_FRACTION or is_dispersed or median_volume < MIN_DENSE_VOLUME
    poisson_probability = float(np.exp(-volumes.mean()))
    # The upper confidence bound keeps a long run of true zeros in a sparse log from becoming a gap.
    standard_error = np.sqrt(absence_fraction * (1 - absence_fraction) / len(volumes))
    return max(poisson_probability, absence_fraction + standard_error) if is_sparse else poisson_probability


def _estimate_weekday_zero_probability(volumes: np.ndarray) -> float:
    """Estimate the probability of a day without orders on a weekday that is often absent or very low."""
    is_absent = volumes == 0
    if is_absent.sum() >= MIN_WEEKDAY_ABSENCE_COUNT and is_absent.mean() >= MIN_WEEKDAY_ABSENCE_FRACTION:
        return float(is_absent.mean())
    return 0.0 if is_absent.all() else float(np.exp(-volumes[~is_absent].mean()))


def _can_be_closure(run_days: np.ndarray, absent_days: np.ndarray, calendar: HolidayCalendar) -> bool:
    """Test whether a run of absent days is short, spans the year-end holidays, or recurs in another year."""
    if (~np.isin(run_days, calendar.days_off)).sum() <= MAX_BRIDGE_DAYS:
        return True
    year_end_days = np.concatenate([calendar.retail[CHRISTMAS], calendar.retail[NEW_YEAR]])
    has_year_end = ((year_end_days >= run_days[0] - 2) & (year_end_days <= run_days[-1] + 2)).any()
    if has_year_end and run_days[-1] - run_days[0] < MAX_CLOSURE_OFFSET_DAYS:
        return True
    other_days = np.setdiff1d(absent_days, run_days)
    return bool(np.isin(compute_date_keys(run_days), compute_date_keys(other_days)).mean() > 0.5)
