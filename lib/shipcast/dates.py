"""Dates as whole days since 1970-01-01 in the configured time zone, which is how they travel inside Shipcast."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

SECONDS_PER_DAY = 86_400
DAYS_PER_WEEK = 7
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_EPOCH = date(1970, 1, 1)


def to_epoch_day(when: date) -> int:
    return (when - _EPOCH).days


def to_date(day: int) -> date:
    return _EPOCH + timedelta(int(day))


def get_weekday(days: np.ndarray) -> np.ndarray:
    """Monday is 0."""
    return (days + _EPOCH.weekday()) % 7


@dataclass(frozen=True)
class Horizon:
    """A run of consecutive days."""

    first: int
    length: int
    week_start: str = "monday"

    @property
    def last(self) -> int:
        return self.first + self.length - 1

    @property
    def days(self) -> np.ndarray:
        return np.arange(self.first, self.first + self.length)

    @property
    def weeks(self) -> np.ndarray:
        """For each day, the first day of its week."""
        return self.days - (get_weekday(self.days) - WEEKDAYS.index(self.week_start)) % 7

    def between(self, start: date | None, end: date | None) -> np.ndarray:
        """Which days lie from `start` to `end`, both included and either one open."""
        return (self.days >= to_epoch_day(start or date.min)) & (self.days <= to_epoch_day(end or date.max))
