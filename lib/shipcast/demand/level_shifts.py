"""Detect abrupt changes of level, and tell lasting ones from those that happen on the same date every year."""

from dataclasses import dataclass

import numpy as np
from dateutil.relativedelta import relativedelta
from scipy import sparse

from shipcast.dates import to_date, to_epoch_day
from shipcast.demand.components import MEAN_DAYS_PER_YEAR, Component, Role
from shipcast.demand.gaussian_process import GaussianProcess
from shipcast.inputs.calendar import compute_date_keys
from shipcast.inputs.daily_series import compute_median, get_values_on

MIN_SCORE = 5.5
MIN_SIZE = 0.05
SHIFT_VARIANCE = 1.0
MIN_SIDE_OBSERVATIONS = 8
MAX_SHIFT_COUNT = 16
MAX_NEW_SHIFT_COUNT = 4
SEPARATION_DAYS = 21
# The weeks on each side of a date that measure a shift there.
SIDE_DAYS = 14
# As month * 100 + day. A shift in this season must still show this many days before and after it.
PEAK_SEASON_START = 1101
PEAK_SEASON_END = 107
PEAK_SEASON_DAYS = 70


@dataclass(frozen=True)
class LevelShift:
    """A change of level from the epoch day `day` on."""

    day: int
    is_yearly: bool


def find_level_shifts(
    process: GaussianProcess, precision: np.ndarray, days: np.ndarray, known_shifts: list[LevelShift]
) -> list[LevelShift]:
    """Find further shifts by a score test at every observation.

    Args:
        process: The posterior, which includes `known_shifts`.
        precision: The result of `process.compute_precision`.
        days: The process's consecutive epoch days.
        known_shifts: The shifts found so far.
    """
    information = np.maximum(np.cumsum((2 * precision.sum(axis=0) - np.diag(precision))[::-1])[::-1], 1e-9)
    sizes = np.cumsum(process.dual_weights[::-1])[::-1] / information
    scores = np.where(np.abs(sizes) > MIN_SIZE, np.abs(sizes) * np.sqrt(information), 0)
    scores[:MIN_SIDE_OBSERVATIONS] = 0
    scores[-MIN_SIDE_OBSERVATIONS:] = 0
    levels = np.full(len(days), np.nan)
    short_effects = process.sum_effects([Role.WEEKDAY, Role.MONTH, Role.HOLIDAY])
    levels[process.indices] = process.response - short_effects[process.indices]
    observed_days = days[process.indices]

    shifts = []
    for _ in range(min(MAX_NEW_SHIFT_COUNT, MAX_SHIFT_COUNT - len(known_shifts))):
        position = int(np.argmax(scores))
        if scores[position] < MIN_SCORE:
            break
        day = int(observed_days[position])
        shift = _classify_shift(levels, days, day)
        if shift is not None:
            shifts.append(shift)
        centres = _list_anniversaries(day, days) if shift is not None and shift.is_yearly else np.array([day])
        scores[np.abs(observed_days[:, None] - centres).min(axis=1) < SEPARATION_DAYS] = 0
    return shifts


def build_shift_components(days: np.ndarray, shifts: list[LevelShift]) -> dict[str, Component]:
    """Build a step for each lasting shift, and a yearly sawtooth for each yearly one."""
    steps = [days >= shift.day for shift in shifts if not shift.is_yearly]
    sawteeth = []
    for shift in shifts:
        if shift.is_yearly:
            anniversaries = _list_anniversaries(shift.day, days)
            elapsed_days = days - anniversaries[np.searchsorted(anniversaries, days, side="right") - 1]
            sawteeth.append(0.5 - elapsed_days / MEAN_DAYS_PER_YEAR)
    return {
        name: Component(role, SHIFT_VARIANCE, features=sparse.csr_array(np.array(columns, float).T), is_fixed=True)
        for name, role, columns in [("lasting_shift", Role.LEVEL, steps), ("yearly_shift", Role.SEASON, sawteeth)]
        if columns
    }


def _classify_shift(levels: np.ndarray, days: np.ndarray, day: int) -> LevelShift | None:
    """Return the shift on `day`, or None where the change is part of a trend or of the peak season."""
    size = _measure_shift(levels, days, day, 0)

    def is_comparable(other_size: float) -> bool:
        return other_size * size > size**2 / 2

    neighbour_sizes = np.array([_measure_shift(levels, days, day + offset, 0) for offset in (-SIDE_DAYS, SIDE_DAYS)])
    if is_comparable(compute_median(neighbour_sizes)):
        return None
    other_sizes = [_measure_shift(levels, days, other, 0) for other in _list_anniversaries(day, days) if other != day]
    repeats = [is_comparable(other_size) for other_size in other_sizes if np.isfinite(other_size)]
    if repeats and all(repeats):
        return LevelShift(day, is_yearly=True)
    date_key = compute_date_keys(np.array([day]))[0]
    is_in_peak_season = date_key >= PEAK_SEASON_START or date_key <= PEAK_SEASON_END
    if is_in_peak_season and not is_comparable(_measure_shift(levels, days, day, PEAK_SEASON_DAYS)):
        return None
    return LevelShift(day, is_yearly=False)


def _list_anniversaries(day: int, days: np.ndarray) -> np.ndarray:
    """Return the date of `day` in every year of `days`, and in the year before them."""
    when = to_date(day)
    year_offsets = range(to_date(days[0]).year - 1 - when.year, to_date(days[-1]).year + 1 - when.year)
    return np.array([to_epoch_day(when + relativedelta(years=offset)) for offset in year_offsets])


def _measure_shift(levels: np.ndarray, days: np.ndarray, day: int, distance_days: int) -> float:
    """Return the median level after `day` minus that before it, or NaN where a side has no observation.

    Each side starts `distance_days` from `day`, or as far from it as the observations reach.
    """
    observed_days = days[np.isfinite(levels)]
    before_distance = np.clip(day - SIDE_DAYS - observed_days[0], 0, distance_days)
    after_distance = np.clip(observed_days[-1] - SIDE_DAYS - day, 0, distance_days)
    before = get_values_on(levels, days[0], day - before_distance - 1 - np.arange(SIDE_DAYS))
    after = get_values_on(levels, days[0], day + after_distance + np.arange(SIDE_DAYS))
    return compute_median(after) - compute_median(before)
