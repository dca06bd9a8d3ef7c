"""Learn the weekdays and holidays on which a business is regularly closed."""

import numpy as np
import pandas as pd

from shipcast.dates import DAYS_PER_WEEK, get_weekday
from shipcast.inputs.calendar import (
    CHRISTMAS,
    EASTER,
    NEW_YEAR,
    SATURDAY,
    HolidayCalendar,
    compute_date_keys,
)
from shipcast.inputs.daily_series import find_runs, get_values_on

MAX_WEEKDAY_CHANCE_PROBABILITY = 1e-4
MAX_HOLIDAY_CHANCE_PROBABILITY = 0.03
MIN_CLOSED_WEEKS = 3
VOTE_WINDOW_WEEKS = 9
CLOSED_VOTE_FRACTION = 0.75
MAX_DENSE_ZERO_FRACTION = 0.1
MAX_CLOSURE_OFFSET_DAYS = 16
MIN_CLOSED_HOLIDAYS_TO_GENERALIZE = 3


def find_closed_weekdays(units: pd.Series, days: np.ndarray) -> np.ndarray:
    """Return which of `days` fall on a weekday that was closed at the time, or at the log's end for later days.

    Args:
        units: Indexed by consecutive epoch days. NaN where unknown.
        days: Epoch days, inside or outside the log.
    """
    is_zero = units.dropna() == 0
    weekdays = get_weekday(is_zero.index.to_numpy())
    zero_fractions = is_zero.groupby(weekdays).mean()
    # The fraction on the weekdays that are open is the probability of a zero by chance.
    is_open = zero_fractions <= (1 + zero_fractions.min()) / 2
    chance = float(zero_fractions[is_open].mean())

    is_closed = np.zeros(len(days), dtype=bool)
    for weekday, history in is_zero.groupby(weekdays):
        was_closed = _find_closed_weeks(history.to_numpy(), chance, is_weekend=weekday >= SATURDAY)
        is_weekday = get_weekday(days) == weekday
        indices = np.minimum(np.searchsorted(history.index, days[is_weekday]), len(history) - 1)
        is_closed[is_weekday] = was_closed[indices]
    return is_closed


def find_closed_days(units: pd.Series, calendar: HolidayCalendar, days: np.ndarray) -> np.ndarray:
    """Return which of `days` are regularly closed, by weekday, holiday or date. See `find_closed_weekdays`."""
    is_closed = find_closed_weekdays(units, days)
    if not (units == 0).any():
        return is_closed
    log_days = units.index.to_numpy()
    is_known = units.notna().to_numpy() & ~find_closed_weekdays(units, log_days)
    zero_flags = np.where(is_known, units.to_numpy() == 0, np.nan)
    if not np.nansum(zero_flags):
        return is_closed
    is_ordinary = is_known & ~np.isin(log_days, calendar.all_days)
    votes = _ClosureVotes(zero_flags, int(log_days[0]), chance=zero_flags[is_ordinary].sum() / is_known.sum())

    anchors = [*calendar.public.values(), *(calendar.retail[name] for name in (CHRISTMAS, NEW_YEAR, EASTER))]
    for anchor_days in anchors:
        for offset in votes.find_closed_offsets(anchor_days):
            is_closed |= np.isin(days, anchor_days + offset)

    closed_count = sum(votes.is_closed(nominal_days) for nominal_days in calendar.public.values())
    known_count = sum(votes.is_known(nominal_days) for nominal_days in calendar.public.values())
    closes_on_all_holidays = closed_count == known_count >= MIN_CLOSED_HOLIDAYS_TO_GENERALIZE
    has_closed_weekend = _has_closed_weekend(units)
    for name, observed_days in calendar.observed.items():
        nominal_days = calendar.public.get(name, observed_days)
        moved_days = np.setdiff1d(observed_days, nominal_days)
        # A business that closes at weekends and on a holiday is assumed to take that holiday's day off in lieu.
        is_in_lieu = votes.is_closed(nominal_days) and not votes.is_known(moved_days) and has_closed_weekend
        if votes.is_closed(moved_days) or is_in_lieu:
            is_closed |= np.isin(days, moved_days)
        if closes_on_all_holidays and not votes.is_known(observed_days):
            is_closed |= np.isin(days, observed_days)
    return is_closed | votes.find_closed_dates(days)


def _has_closed_weekend(units: pd.Series) -> bool:
    next_week = units.index[-1] + 1 + np.arange(DAYS_PER_WEEK)
    return bool(find_closed_weekdays(units, next_week[get_weekday(next_week) >= SATURDAY]).all())


def _find_closed_weeks(is_zero: np.ndarray, chance: float, is_weekend: bool) -> np.ndarray:
    """Return in which weeks one weekday was closed, given whether it had zero units in each."""
    is_closed = np.zeros(len(is_zero), dtype=bool)
    if not is_zero.any():
        return is_closed
    min_week_count = min(MIN_CLOSED_WEEKS, max(len(is_zero), 1 if is_weekend else 2))
    for run in find_runs(is_zero):
        week_count = run.stop - run.start
        is_closed[run] = week_count >= min_week_count and chance**week_count < MAX_WEEKDAY_CHANCE_PROBABILITY
    if chance < MAX_DENSE_ZERO_FRACTION and len(is_zero) > MIN_CLOSED_WEEKS:
        # An occasional order on a closed weekday does not open it.
        zero_fractions = pd.Series(is_zero).rolling(min(VOTE_WINDOW_WEEKS, len(is_zero))).mean().bfill()
        is_closed |= zero_fractions.to_numpy() >= CLOSED_VOTE_FRACTION
    return is_closed


class _ClosureVotes:
    """Majority votes over the occurrences of a holiday or date."""

    def __init__(self, zero_flags: np.ndarray, first_day: int, chance: float) -> None:
        self._zero_flags = zero_flags
        self._first_day = first_day
        self._chance = chance

    def is_known(self, days: np.ndarray) -> bool:
        return bool(np.isfinite(get_values_on(self._zero_flags, self._first_day, days)).any())

    def is_closed(self, days: np.ndarray) -> bool:
        flags = get_values_on(self._zero_flags, self._first_day, days)
        zero_count = np.nansum(flags)
        is_majority = 2 * zero_count > np.isfinite(flags).sum()
        return bool(is_majority and self._chance**zero_count < MAX_HOLIDAY_CHANCE_PROBABILITY)

    def find_closed_offsets(self, anchor_days: np.ndarray) -> set[int]:
        """Return the offsets of the unbroken closure around a holiday. Unknown days within it count as closed."""
        closed_offsets: set[int] = set()
        for direction in (-1, 1):
            for distance in range(MAX_CLOSURE_OFFSET_DAYS):
                shifted_days = anchor_days + direction * distance
                if self.is_closed(shifted_days):
                    closed_offsets.update(range(0, direction * (distance + 1), direction))
                elif self.is_known(shifted_days) or distance > max(map(abs, closed_offsets), default=0) + 2:
                    break
        return closed_offsets

    def find_closed_dates(self, days: np.ndarray) -> np.ndarray:
        """Return which of `days` fall on a date that had no units in every year, and in two years at least."""
        log_days = self._first_day + np.arange(len(self._zero_flags))
        by_date = pd.Series(self._zero_flags).groupby(compute_date_keys(log_days)).agg(["sum", "count"])
        is_always_zero = (by_date["sum"] == by_date["count"]) & (by_date["count"] >= 2)
        is_improbable = self._chance ** by_date["count"] < MAX_HOLIDAY_CHANCE_PROBABILITY**2
        return np.isin(compute_date_keys(days), by_date.index[is_always_zero & is_improbable])
