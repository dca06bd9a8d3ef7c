"""Detect a partial first or last day, and a tail that is still filling up."""

import numpy as np

from shipcast.dates import DAYS_PER_WEEK, SECONDS_PER_DAY, get_weekday
from shipcast.inputs.calendar import DAYS_PER_YEAR
from shipcast.inputs.daily_series import (
    compute_median,
    compute_robust_scale,
    compute_running_median,
    compute_weekday_factors,
    get_values_on,
)

REFERENCE_DAYS = 28
LONG_REFERENCE_DAYS = 112
MIN_REFERENCE_DAYS = 4
MAX_TAIL_DAYS = 28
# A drop that holds its level for longer than this is real demand.
MAX_FLAT_TAIL_DAYS = 10
MAX_LAST_DAY_RATIO = 0.85
# A tail that is long, or follows a holiday or promotion, must fall to this ratio and to this part of its first days.
MAX_DEEP_TAIL_RATIO = 0.45
MAX_DECLINE_RATIO = 0.7
MIN_SHORTFALL_SCORE = 3.3
MIN_DAILY_SHORTFALL = 0.04
MIN_NOISE_SCALE = 0.01
PEAK_RATIO = 1.3
DIP_DELAY_DAYS = 3
CUTOFF_SLACK_SECONDS = 900
CUTOFF_SLACK_LINES = 5


def count_incomplete_tail_days(days: np.ndarray, volumes: np.ndarray, is_special: np.ndarray) -> int:
    """Return how many of the last days fall short of the preceding weeks as an unfinished export does.

    Args:
        days: Consecutive epoch days.
        volumes: Lines or units. NaN on missing and closed days.
        is_special: Holidays and listed events, on which a low volume is not evidence of missing rows.
    """
    adjusted, noise_scale = _remove_weekday_pattern(days, volumes)
    if np.isinf(noise_scale):
        return 0
    best_length = 0
    best_score = 0.0
    for length in range(1, min(MAX_TAIL_DAYS, len(days) - MIN_REFERENCE_DAYS) + 1):
        ratios = _compute_tail_ratios(adjusted, length)
        # The cumulative shortfall is largest where the tail starts.
        shortfalls = np.nan_to_num(1 - ratios - max(MIN_DAILY_SHORTFALL, noise_scale / 2))
        scores = np.cumsum(shortfalls[::-1])
        if np.argmax(scores) != length - 1 or scores[length - 1] <= best_score:
            continue
        start = len(days) - length
        follows_peak = (ratios[:-length][-DIP_DELAY_DAYS:] > PEAK_RATIO + 2 * noise_scale).any()
        may_be_dip = follows_peak or is_special[max(start - DIP_DELAY_DAYS, 0) : start + 2].any()
        if _is_incomplete_tail(ratios[-length:], is_special[start:], noise_scale, bool(may_be_dip)):
            best_length = length
            best_score = scores[length - 1]
    return best_length


def is_first_day_partial(days: np.ndarray, volumes: np.ndarray) -> bool:
    """Test whether the first day falls short of the following week. `volumes` is NaN on missing and closed days."""
    adjusted, noise_scale = _remove_weekday_pattern(days[:LONG_REFERENCE_DAYS], volumes[:LONG_REFERENCE_DAYS])
    reference = compute_median(adjusted[1 : DAYS_PER_WEEK + 1])
    if len(days) <= MIN_REFERENCE_DAYS or not reference > 0:
        return False
    return _is_shortfall_significant(adjusted[:1] / reference, noise_scale)


def is_last_day_cut_off(last_seconds: np.ndarray, line_counts: np.ndarray) -> bool:
    """Test whether the last day's orders stop earlier than on any recent day. Both arrays omit absent dates."""
    earlier_seconds = last_seconds[-REFERENCE_DAYS:-1]
    if len(earlier_seconds) < 2:
        return False
    line_spacing_seconds = SECONDS_PER_DAY / np.median(line_counts[-REFERENCE_DAYS:-1])
    slack_seconds = CUTOFF_SLACK_SECONDS + CUTOFF_SLACK_LINES * line_spacing_seconds
    return bool(last_seconds[-1] < earlier_seconds.min() - slack_seconds)


def _remove_weekday_pattern(days: np.ndarray, volumes: np.ndarray) -> tuple[np.ndarray, float]:
    """Return volumes divided by the recent weekday factors, and their relative noise: infinite if sparse."""
    recent = slice(-LONG_REFERENCE_DAYS, None)
    factors = compute_weekday_factors(days[recent], volumes[recent])
    adjusted = volumes / factors[get_weekday(days)]
    level = compute_running_median(adjusted[recent], REFERENCE_DAYS + 1)
    if not (level > 0).all() or (volumes[recent] == 0).mean() > 1 / DAYS_PER_WEEK:
        return adjusted, np.inf
    # The weekday factors were fitted to these days, which hides part of the noise.
    day_count = np.isfinite(adjusted[recent]).sum()
    correction = day_count / max(day_count - 1.5 * DAYS_PER_WEEK, day_count / 3)
    return adjusted, max(correction * compute_robust_scale(adjusted[recent] / level - 1), MIN_NOISE_SCALE)


def _compute_tail_ratios(adjusted: np.ndarray, length: int) -> np.ndarray:
    """Return the last `length` days, and the week before them, relative to the volume expected on them."""
    start = len(adjusted) - length
    # The longer reference keeps a return to normal after a peak season from counting as a shortfall.
    reference = min(
        compute_median(adjusted[max(start - REFERENCE_DAYS, 0) : start]),
        compute_median(adjusted[max(start - LONG_REFERENCE_DAYS, 0) : start]) * (1 + 2 * MIN_DAILY_SHORTFALL),
    )
    indices = np.arange(max(start - DAYS_PER_WEEK, 0), len(adjusted))
    if not reference > 0:
        return np.full(len(indices), np.nan)
    ratios = adjusted[indices] / reference
    last_year = get_values_on(adjusted, DAYS_PER_YEAR, indices[-length:])
    last_year_level = compute_median(get_values_on(adjusted, DAYS_PER_YEAR, np.arange(start - REFERENCE_DAYS, start)))
    if last_year_level > 0 and 0 < compute_median(last_year) < MAX_LAST_DAY_RATIO * last_year_level:
        seasonal_ratios = np.nan_to_num(last_year, nan=compute_median(last_year)) / last_year_level
        ratios[-length:] /= np.clip(seasonal_ratios, MIN_NOISE_SCALE, 1)
    return ratios


def _is_incomplete_tail(ratios: np.ndarray, is_special: np.ndarray, noise_scale: float, may_be_dip: bool) -> bool:
    """Test the depth and shape of a candidate tail, given as ratios to the expected volume."""
    ordinary_ratios = ratios[np.isfinite(ratios) & ~is_special]
    if len(ordinary_ratios) == 0 or not _is_shortfall_significant(ordinary_ratios, noise_scale):
        return False
    if len(ratios) <= MAX_FLAT_TAIL_DAYS and not may_be_dip:
        return True
    part_length = max(len(ordinary_ratios) // 4, 1)
    final_ratio = ordinary_ratios[-part_length:].mean()
    known_ratios = ratios[np.isfinite(ratios)]
    initial_ratio = known_ratios[: (len(known_ratios) + 1) // 2].mean() if len(known_ratios) > 1 else 1.0
    return bool(final_ratio < MAX_DEEP_TAIL_RATIO and final_ratio < MAX_DECLINE_RATIO * initial_ratio)


def _is_shortfall_significant(ratios: np.ndarray, noise_scale: float) -> bool:
    """Test whether the last ratio is low, and some suffix is low beyond noise on a square-root scale."""
    shortfalls = 2 * (1 - np.sqrt(ratios[::-1]))
    scores = np.cumsum(shortfalls) / np.sqrt(np.arange(1, len(ratios) + 1)) / noise_scale
    return bool(ratios[-1] < MAX_LAST_DAY_RATIO and scores.max() > MIN_SHORTFALL_SCORE)
