"""Dated events, public holidays and the retail calendar, as epoch days."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import holidays
import numpy as np
import pandas as pd
from dateutil.easter import easter
from dateutil.relativedelta import SU, TH, relativedelta

from shipcast.dates import get_weekday, to_date, to_epoch_day
from shipcast.errors import ConfigError

DAYS_PER_YEAR = 365
SATURDAY = 5
BLACK_FRIDAY = "Black Friday"
CHRISTMAS = "Christmas"
EASTER = "Easter"
NEW_YEAR = "New Year"
# Black Friday to Cyber Monday, in days from Black Friday.
BLACK_FRIDAY_OFFSETS = range(4)
MAX_OBSERVED_SHIFT_DAYS = 4
_NAME_QUALIFIER = re.compile(r"\s*\([^)]*(observed|estimated)[^)]*\)")


@dataclass(frozen=True)
class Event:
    """A promotion or other dated event. `factor` is its demand relative to an ordinary day."""

    name: str
    first_day: int
    last_day: int
    factor: float | None = None

    @property
    def key(self) -> str:
        """The name without case or padding, by which occurrences are matched."""
        return " ".join(self.name.casefold().split())

    def contains(self, days: np.ndarray) -> np.ndarray:
        """Return which of `days` lie within the event."""
        return (days >= self.first_day) & (days <= self.last_day)


@dataclass(frozen=True)
class HolidayCalendar:
    """Sorted epoch days by name.

    Attributes:
        public: Each public holiday's nominal dates.
        observed: Each public holiday's days off, which differ where the holiday is moved to another weekday.
        retail: Dates that move demand in any country, such as Black Friday and Easter.
    """

    public: dict[str, np.ndarray]
    observed: dict[str, np.ndarray]
    retail: dict[str, np.ndarray]

    @property
    def days_off(self) -> np.ndarray:
        """Every observed day, and every nominal date that falls on a weekend."""
        nominal_days = _merge_days(list(self.public.values()))
        return _merge_days([*self.observed.values(), nominal_days[get_weekday(nominal_days) >= SATURDAY]])

    @property
    def all_days(self) -> np.ndarray:
        """Every date in the calendar, with the weekend of Black Friday."""
        black_friday_days = [self.retail[BLACK_FRIDAY] + offset for offset in BLACK_FRIDAY_OFFSETS]
        return _merge_days([*self.public.values(), *self.observed.values(), *self.retail.values(), *black_friday_days])


def build_holiday_calendar(country: str, first_day: int, last_day: int) -> HolidayCalendar:
    """Build the calendar of an ISO country code, from the year before `first_day` to the year after `last_day`."""
    years = range(to_date(first_day).year - 1, to_date(last_day).year + 2)
    public = _list_public_holidays(country, years, is_observed=False)
    with_observed = _list_public_holidays(country, years, is_observed=True)
    observed = {}
    for name, days in with_observed.items():
        moved_days = np.setdiff1d(days, public.get(name, []))
        is_replaced = (np.abs(days[:, None] - moved_days) <= MAX_OBSERVED_SHIFT_DAYS).any(axis=1)
        observed[name] = np.union1d(days[~is_replaced], moved_days)

    retail_dates = {
        BLACK_FRIDAY: [date(year, 11, 1) + relativedelta(weekday=TH(4)) + relativedelta(days=1) for year in years],
        CHRISTMAS: [date(year, 12, 25) for year in years],
        NEW_YEAR: [date(year, 1, 1) for year in years],
        EASTER: [easter(year) for year in years],
        "Mother's Day": [date(year, 5, 1) + relativedelta(weekday=SU(2)) for year in years],
        "Father's Day": [date(year, 6, 1) + relativedelta(weekday=SU(3)) for year in years],
    }
    retail = {name: np.array([to_epoch_day(when) for when in dates]) for name, dates in retail_dates.items()}
    return HolidayCalendar(public, observed, retail)


def compute_date_keys(days: np.ndarray) -> np.ndarray:
    """Return month * 100 + day of the month."""
    dates = pd.DatetimeIndex(days.astype("datetime64[D]"))
    return np.asarray(dates.month * 100 + dates.day)


def _list_public_holidays(country: str, years: range, is_observed: bool) -> dict[str, np.ndarray]:
    """Return each holiday's days by its English name."""
    try:
        listed = holidays.country_holidays(country.strip().upper(), years=years, observed=is_observed, language="en_US")
    except NotImplementedError:
        raise ConfigError(
            f"holidays is '{country}', which is not a supported country. Give an ISO code, such as US or DE."
        ) from None
    days_by_name = defaultdict(list)
    for when in listed:
        for name in listed.get_list(when):
            days_by_name[_NAME_QUALIFIER.sub("", name)].append(to_epoch_day(when))
    return {name: np.unique(days) for name, days in sorted(days_by_name.items())}


def _merge_days(day_arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([np.zeros(0, dtype=int), *day_arrays]))
