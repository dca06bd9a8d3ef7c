"""Find the days that are far from their surrounding weeks, and tell yearly peaks from one-off ones."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from shipcast.dates import DAYS_PER_WEEK, get_weekday, to_date, to_epoch_day
from shipcast.inputs.calendar import (
    BLACK_FRIDAY,
    BLACK_FRIDAY_OFFSETS,
    CHRISTMAS,
    HolidayCalendar,
    compute_date_keys,
)
from shipcast.inputs.daily_series import (
    compute_robust_scale,
    compute_running_median,
    compute_weekday_factors,
    find_runs,
    get_values_on,
)

BASELINE_WINDOW_DAYS = 43
# With fewer usable days than this, noise cannot be told from the weekday pattern, so its scale is assumed.
MIN_DAY_COUNT = 14
DEFAULT_NOISE_SCALE = 0.12
SPARSE_ZERO_FRACTION = 0.15
MIN_SPARSE_SCALE = 0.4
MIN_SCALE = 0.01
LOG_OFFSET_FRACTION = 0.01
MIN_MONTH_COUNT = 3
MIN_MONTH_FRACTION = 0.75
MAX_MONTH_DAYS = 31
MONTH_END_DAY_COUNT = 3
# Each day of an anomalous run exceeds the first pair of bounds, and the whole run exceeds the second.
MIN_DAY_SCORE = 2.0
MIN_DAY_DEVIATION = 0.12
MIN_RUN_SCORE = 4.5
MIN_RUN_DEVIATION = 0.25
# A longer run at the end of the log is a new level.
MAX_FINAL_RUN_DAYS = 10
MAX_RUN_DAYS = BASELINE_WINDOW_DAYS // 2
MAX_PEAK_COUNT = 40
VOTING_YEAR_COUNT = 3
HOLIDAY_OFFSETS = np.arange(-24, 15)
MONTH_OFFSETS = np.arange(0, 49)
NTH_WEEKDAY_OFFSETS = range(0, 28, DAYS_PER_WEEK)
CHRISTMAS_SEASON_OFFSETS = range(-14, 7)
# As month * 100 + day.
YEAR_END_START = 1215
YEAR_END_STOP = 107
# Where alignments explain a peak equally well, a holiday is preferred to a date, and a date to a weekday.
RETAIL_PREFERENCE = 1.08
HOLIDAY_PREFERENCE = 1.06
DATE_PREFERENCE = 1.04
START_WEEKDAY_PREFERENCE = 1.02


@dataclass(frozen=True)
class Anomalies:
    """The result of screening a series.

    Attributes:
        yearly_peaks: For each yearly peak or dip, its epoch days, shape (years, peak days).
        monthly_days: For each day of a monthly peak or dip, its epoch day in every month.
        is_spike: Shape (days,). One-off days far above the baseline.
        is_dip: Shape (days,). One-off days far below it.
        is_assumed_peak: Shape (days,). Spikes seen in one year only, which recur because they cover a holiday.
        baseline: Shape (days,). Robust level times weekday factor, in units.
        noise_scale: The standard deviation of log units around the baseline.
    """

    yearly_peaks: list[np.ndarray]
    monthly_days: list[np.ndarray]
    is_spike: np.ndarray
    is_dip: np.ndarray
    is_assumed_peak: np.ndarray
    baseline: np.ndarray
    noise_scale: float


@dataclass(frozen=True)
class _Alignment:
    """A way to match days between years: fixed `offsets` from each of `anchor_days`.

    A peak that covers one of `trusted_offsets` recurs even if the log holds only one year of it.
    """

    anchor_days: np.ndarray
    offsets: np.ndarray
    preference: float = 1.0
    trusted_offsets: range = range(0)
    follows_weekday: bool = False


def find_anomalies(
    days: np.ndarray, units: np.ndarray, calendar: HolidayCalendar, listed_peaks: list[np.ndarray], last_day: int
) -> Anomalies:
    """Screen a series, and project its yearly and monthly peaks.

    Args:
        days: Consecutive epoch days.
        units: Shape (days,). NaN where unusable.
        calendar: The holidays that peaks may follow.
        listed_peaks: Yearly peaks that are already known, like `Anomalies.yearly_peaks`.
        last_day: The epoch day up to which peaks are projected.
    """
    baseline, deviations, scales, noise_scale = _compute_deviations(days, units)
    deviations[is_in_peaks(days, listed_peaks)] = np.nan
    deviations, monthly_days = _separate_monthly_peaks(days, deviations, noise_scale, last_day)
    is_anomalous = _find_anomalous_days(deviations, scales)
    found_peaks = []
    if is_anomalous.any():
        alignments = _list_alignments(calendar, int(days[0]), last_day)
        found_peaks = _find_yearly_peaks(int(days[0]), deviations, scales, alignments)
    is_one_off = is_anomalous & ~is_in_peaks(days, found_peaks)
    seen_once = [peak for peak in found_peaks if np.isin(peak, days).any(axis=1).sum() == 1]
    return Anomalies(
        yearly_peaks=listed_peaks + found_peaks,
        monthly_days=monthly_days,
        is_spike=is_one_off & (deviations > 0),
        is_dip=is_one_off & (deviations < 0) & ~np.isin(days, calendar.days_off),
        is_assumed_peak=is_in_peaks(days, seen_once) & (deviations > 0),
        baseline=baseline,
        noise_scale=noise_scale,
    )


def is_in_peaks(days: np.ndarray, peaks: list[np.ndarray]) -> np.ndarray:
    """Return which of `days` lie in any of `peaks`, each an array of epoch days."""
    return np.isin(days, np.concatenate([days[:0], *peaks], axis=None))


def _compute_deviations(days: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Return the baseline, each day's log deviation from it, each day's noise scale and the typical noise scale."""
    known_units = units[np.isfinite(units)]
    mean_units = known_units.mean()
    if (known_units == 0).mean() > SPARSE_ZERO_FRACTION:
        log_offset = np.median(known_units[known_units > 0])
        local_means = pd.Series(units).rolling(2 * BASELINE_WINDOW_DAYS, center=True, min_periods=1).mean()
        baseline = np.maximum(local_means.fillna(mean_units).to_numpy(), mean_units / 10)
        deviations = np.log((units + log_offset) / (baseline + log_offset))
        scale = max(float(np.nanstd(deviations)), MIN_SPARSE_SCALE)
        return baseline, deviations, np.full(len(days), scale), float(known_units.std() / mean_units)

    log_offset = max(LOG_OFFSET_FRACTION * mean_units, min(1.0, known_units[known_units > 0].min()))
    weekday_factors = compute_weekday_factors(days, units)[get_weekday(days)]
    level = compute_running_median(units / weekday_factors, BASELINE_WINDOW_DAYS)
    baseline = np.maximum(level * weekday_factors, LOG_OFFSET_FRACTION * mean_units)
    deviations = np.log((units + log_offset) / (baseline + log_offset))
    # The weekday factors were fitted to these days, which hides part of the noise.
    correction = len(known_units) / max(len(known_units) - DAYS_PER_WEEK, 1)
    scale = max(correction * compute_robust_scale(deviations), MIN_SCALE)
    if len(known_units) < MIN_DAY_COUNT:
        deviations = np.zeros(len(days))
        scale = max(DEFAULT_NOISE_SCALE, float(mean_units**-0.5))
    # Counting noise is relatively larger on days of low volume.
    scales = scale * np.sqrt(np.maximum(np.median(baseline) / baseline, 1))
    return baseline, deviations, scales, scale


def _separate_monthly_peaks(
    days: np.ndarray, deviations: np.ndarray, scale: float, last_day: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Subtract the large deviations that most months share, counted from the start or from the end of the month.

    Returns:
        The remaining deviations, and for each such day of the month its epoch days up to `last_day`.
    """
    all_days = np.arange(days[0], last_day + 1)
    dates = pd.DatetimeIndex(all_days.astype("datetime64[D]"))
    day_indices = np.asarray(dates.day) - 1
    days_to_end = np.asarray(dates.days_in_month - dates.day)
    masks = [day_indices == index for index in range(MAX_MONTH_DAYS)]
    masks += [days_to_end == index for index in range(MONTH_END_DAY_COUNT)]

    remaining = deviations.copy()
    monthly_days = []
    # The strongest first, so that the last day of the month is not taken for the 31st.
    for mask in sorted(masks, key=lambda mask: -abs(np.nansum(deviations[mask[: len(days)]]))):
        values = remaining[mask[: len(days)]]
        values = values[np.isfinite(values)]
        if len(values) < MIN_MONTH_COUNT:
            continue
        effect = np.median(values)
        is_shared = np.mean(values * np.sign(effect) > abs(effect) / 2) >= MIN_MONTH_FRACTION
        if is_shared and abs(effect) > max(MIN_DAY_SCORE * scale, MIN_DAY_DEVIATION):
            remaining[mask[: len(days)]] -= effect
            monthly_days.append(all_days[mask])
    return remaining, monthly_days


def _find_significant_runs(deviations: np.ndarray, scores: np.ndarray) -> list[slice]:
    """Return the runs of one sign that are large both in ratio and against the noise."""
    runs = []
    for sign in (1, -1):
        for run in find_runs((sign * scores > MIN_DAY_SCORE) & (sign * deviations > MIN_DAY_DEVIATION)):
            run_score = max(np.abs(scores[run]).sum() / np.sqrt(run.stop - run.start), np.abs(scores[run]).max())
            if run_score > MIN_RUN_SCORE and np.abs(deviations[run]).max() > MIN_RUN_DEVIATION:
                runs.append(run)
    return runs


def _find_anomalous_days(deviations: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return which days lie in a significant run that is too short to be a change of level."""
    indices = np.flatnonzero(np.isfinite(deviations))
    is_anomalous = np.zeros(len(deviations), dtype=bool)
    for run in _find_significant_runs(deviations[indices], (deviations / scales)[indices]):
        max_length = MAX_FINAL_RUN_DAYS if run.stop >= len(indices) - 1 else MAX_RUN_DAYS
        is_anomalous[indices[run]] = run.stop - run.start <= max_length
    return is_anomalous


def _list_alignments(calendar: HolidayCalendar, first_day: int, last_day: int) -> list[_Alignment]:
    """List the alignments by holiday, by date, and by the nth weekday of a month."""
    trusted_offsets = {BLACK_FRIDAY: BLACK_FRIDAY_OFFSETS, CHRISTMAS: CHRISTMAS_SEASON_OFFSETS}
    alignments = [
        _Alignment(days, HOLIDAY_OFFSETS, RETAIL_PREFERENCE, trusted_offsets.get(name, range(1)))
        for name, days in calendar.retail.items()
    ]
    for name, observed_days in calendar.observed.items():
        alignments.append(_Alignment(observed_days, HOLIDAY_OFFSETS, HOLIDAY_PREFERENCE, range(1)))
        if name in calendar.public and not np.array_equal(calendar.public[name], observed_days):
            alignments.append(_Alignment(calendar.public[name], HOLIDAY_OFFSETS, RETAIL_PREFERENCE, range(1)))
    years = range(to_date(first_day).year - 1, to_date(last_day).year + 1)
    for month in range(1, 13):
        month_starts = np.array([to_epoch_day(date(year, month, 1)) for year in years])
        alignments.append(_Alignment(month_starts, MONTH_OFFSETS, DATE_PREFERENCE))
        for weekday in range(DAYS_PER_WEEK):
            first_weekdays = month_starts + (weekday - get_weekday(month_starts)) % DAYS_PER_WEEK
            alignments.append(_Alignment(first_weekdays, MONTH_OFFSETS, follows_weekday=True))
    return alignments


def _find_yearly_peaks(
    first_day: int, deviations: np.ndarray, scales: np.ndarray, alignments: list[_Alignment]
) -> list[np.ndarray]:
    """Greedily select the aligned runs that explain the most deviation. See `Anomalies.yearly_peaks`."""
    remaining = deviations.copy()
    candidates = [_find_best_peak(first_day, remaining, scales, alignment) for alignment in alignments]
    yearly_peaks: list[np.ndarray] = []
    for _ in range(MAX_PEAK_COUNT):
        gain, peak_days = max(candidates, key=lambda candidate: candidate[0])
        if gain <= 0:
            break
        yearly_peaks.append(peak_days)
        indices = peak_days.ravel() - first_day
        indices = indices[(indices >= 0) & (indices < len(remaining))]
        remaining[indices] *= 0
        for index, (candidate_gain, candidate_days) in enumerate(candidates):
            if candidate_gain > 0 and np.isin(candidate_days, peak_days).any():
                candidates[index] = _find_best_peak(first_day, remaining, scales, alignments[index])
    return yearly_peaks


def _find_best_peak(
    first_day: int, deviations: np.ndarray, scales: np.ndarray, alignment: _Alignment
) -> tuple[float, np.ndarray]:
    """Return the absolute deviation that an alignment's best run explains, and its days, shape (years, run days)."""
    aligned_days = alignment.anchor_days[:, None] + alignment.offsets
    values = get_values_on(deviations, first_day, aligned_days)
    is_known = np.isfinite(values)
    is_voting = is_known & (np.cumsum(is_known[::-1], axis=0)[::-1] <= VOTING_YEAR_COUNT)
    year_counts = is_voting.sum(axis=0)
    effects = _compute_shared_effects(np.where(is_voting, values, np.nan), year_counts)
    aligned_scales = np.where(is_voting, get_values_on(scales, first_day, aligned_days), 0)
    mean_scales = np.maximum(aligned_scales.sum(axis=0) / np.maximum(year_counts, 1), MIN_SCALE)
    scores = effects / mean_scales * np.sqrt(np.minimum(year_counts, 2))

    # A day that was closed or missing in every year does not split a run.
    columns = np.flatnonzero(year_counts > 0)
    best_gain = 0.0
    best_days = aligned_days[:, :0]
    for run in _find_significant_runs(effects[columns], scores[columns]):
        span = slice(columns[run.start], columns[run.stop - 1] + 1)
        offsets = alignment.offsets[span]
        is_repeated = (year_counts[columns[run]] >= 2).mean() >= 0.5
        is_trusted = any(offset in alignment.trusted_offsets for offset in offsets)
        if len(offsets) > MAX_RUN_DAYS or not (is_repeated or is_trusted):
            continue
        if alignment.follows_weekday and _is_at_year_end(aligned_days[-1, span]):
            continue
        gain = np.nansum(np.abs(values[:, span]) - np.abs(values[:, span] - effects[span]))
        if is_trusted or not alignment.trusted_offsets:
            gain *= alignment.preference
        if alignment.follows_weekday and offsets[0] in NTH_WEEKDAY_OFFSETS:
            gain *= START_WEEKDAY_PREFERENCE
        if gain > best_gain:
            best_gain = float(gain)
            best_days = aligned_days[:, span]
    return best_gain, best_days


def _is_at_year_end(days: np.ndarray) -> bool:
    """Test whether any of `days` lies in the weeks around Christmas, whose peaks follow the date."""
    date_keys = compute_date_keys(days)
    return bool(((date_keys >= YEAR_END_START) | (date_keys <= YEAR_END_STOP)).any())


def _compute_shared_effects(values: np.ndarray, year_counts: np.ndarray) -> np.ndarray:
    """Return each column's median. Of two middle values it takes the one nearer to 0, and 0 if their signs differ."""
    ordered = np.sort(values, axis=0)
    columns = np.arange(values.shape[1])
    lower = ordered[np.maximum(year_counts - 1, 0) // 2, columns]
    upper = ordered[year_counts // 2, columns]
    return np.nan_to_num(np.clip(0, lower, upper))
