"""A log's valid date range: which days are complete, and which are missing data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shipcast.dates import to_date
from shipcast.errors import InputError
from shipcast.inputs.calendar import DAYS_PER_YEAR, Event, HolidayCalendar, build_holiday_calendar
from shipcast.inputs.closures import find_closed_days
from shipcast.inputs.daily_series import find_runs, format_day_ranges
from shipcast.inputs.gaps import find_gap_days
from shipcast.inputs.incomplete_days import count_incomplete_tail_days, is_first_day_partial, is_last_day_cut_off
from shipcast.inputs.isolated_days import find_isolated_days
from shipcast.warning_log import WarningLog

__all__ = ["GAP", "INCOMPLETE", "LogCoverage", "find_isolated_days", "find_log_coverage"]

GAP = "gap in the log"
INCOMPLETE = "incomplete"
MIN_REPORTED_CLOSURE_DAYS = 5


@dataclass(frozen=True)
class LogCoverage:
    """A log's days from its first to its last date, without isolated dates.

    Attributes:
        units: Floats indexed by consecutive epoch days. 0 where the log has no row.
        missing_reason: The same index. None where the day is complete, true zeros included.
    """

    units: pd.Series
    missing_reason: pd.Series

    @property
    def complete_days(self) -> np.ndarray:
        """The epoch days whose units are known."""
        return self.units.index.to_numpy()[self.missing_reason.isna().to_numpy()]

    @property
    def first_day(self) -> int:
        """The first complete day."""
        return int(self.complete_days[0])

    @property
    def last_day(self) -> int:
        """The last complete day."""
        return int(self.complete_days[-1])

    @property
    def next_day(self) -> int:
        """The day after the last date, complete or not: the default start of a forecast."""
        return int(self.units.index[-1]) + 1


def find_log_coverage(
    daily: pd.DataFrame, holidays: str, warnings: WarningLog, events: Sequence[Event] = ()
) -> LogCoverage:
    """Classify each day of a log as complete or missing, and name the missing days in `warnings`.

    Args:
        daily: Columns day and units, and optionally line_count and last_second (the second of the day of the last
            order). A date without orders has no row. Repeated days add up, and a negative total counts as 0.
        holidays: An ISO country code.
        warnings: Receives the dates that are left out.
        events: Listed events. A dip during or after one is not an incomplete tail.
    """
    by_day = _aggregate_days(daily, warnings)
    days = np.arange(by_day.index[0], by_day.index[-1] + 1)
    calendar = build_holiday_calendar(holidays, days[0], days[-1])
    volumes = by_day.volume.reindex(days, fill_value=0.0)
    units = by_day.units.reindex(days, fill_value=0.0)

    is_gap = find_gap_days(volumes, calendar, events)
    is_closed = find_closed_days(volumes.mask(is_gap), calendar, days)
    open_volumes = volumes.mask(is_gap | is_closed).to_numpy()
    is_special = np.isin(days, calendar.all_days)
    for event in events:
        is_special |= event.contains(days)

    tail_length = count_incomplete_tail_days(days, open_volumes, is_special)
    if "last_second" in by_day and not is_special[-1]:
        is_cut_off = is_last_day_cut_off(by_day.last_second.to_numpy(), by_day.volume.to_numpy())
        tail_length = max(tail_length, int(is_cut_off))
    is_tail = days > days[-1] - tail_length
    is_partial_start = not is_special[0] and is_first_day_partial(days, open_volumes)

    reasons = np.full(len(days), None, dtype=object)
    reasons[is_gap] = GAP
    reasons[is_tail] = INCOMPLETE
    if is_partial_start:
        reasons[0] = INCOMPLETE
        warnings.add(f"The log's first day, {to_date(days[0])}, looks partial, so it is treated as missing data.")
    _warn_of_missing_days(days[is_gap & ~is_tail], days[is_tail], warnings)
    _warn_of_unconfirmed_closures(days, is_closed & ~is_gap, calendar, warnings)
    return LogCoverage(units.rename("units"), pd.Series(reasons, index=units.index, name="missing_reason"))


def _aggregate_days(daily: pd.DataFrame, warnings: WarningLog) -> pd.DataFrame:
    """Return units, volume (lines if known, else units) and any last_second by day, without isolated dates."""
    aggregations = {"units": "sum", "line_count": "sum", "last_second": "max"}
    by_day = daily.groupby("day").agg({name: method for name, method in aggregations.items() if name in daily})
    by_day = by_day.astype(float).set_axis(by_day.index.astype(np.int64))
    if not (by_day.units > 0).any():
        raise InputError(f"The log has {len(by_day)} dates and none with units above 0. Give at least one.")
    if (by_day.units < 0).any():
        negative_dates = format_day_ranges(by_day.index[by_day.units < 0])
        warnings.add(f"Total units are negative on {negative_dates}, and count as 0. Remove returns from the log.")
    by_day["units"] = by_day.units.clip(lower=0)
    by_day["volume"] = by_day.get("line_count", by_day.units)

    isolated_days = find_isolated_days(by_day.volume)
    if len(isolated_days):
        warnings.add(
            f"The log has isolated dates, which are ignored: {format_day_ranges(isolated_days)}. "
            "Check them for mistyped dates and old backorders."
        )
    return by_day.drop(index=isolated_days)


def _warn_of_missing_days(gap_days: np.ndarray, tail_days: np.ndarray, warnings: WarningLog) -> None:
    if len(gap_days):
        warnings.add(
            f"The log has no orders, or almost none, on {format_day_ranges(gap_days)}. "
            "This gap is treated as missing data, not as zero demand. If the business was closed, list the dates in "
            "`events` with factor 0."
        )
    if len(tail_days) == 1:
        warnings.add(f"The log's last day, {to_date(tail_days[0])}, looks partial, so it is treated as missing data.")
    elif len(tail_days):
        warnings.add(
            f"The log's last {len(tail_days)} days, {format_day_ranges(tail_days)}, look incomplete, as when an export "
            "lists only shipped lines. They are treated as missing data. If demand did fall, the forecast is too high."
        )


def _warn_of_unconfirmed_closures(
    days: np.ndarray, is_closed: np.ndarray, calendar: HolidayCalendar, warnings: WarningLog
) -> None:
    """Name each long holiday closure that the log shows only once, since a gap on those dates looks the same."""
    for run in find_runs(is_closed):
        run_days = days[run]
        is_seen_once = run_days[0] - DAYS_PER_YEAR < days[0] and run_days[-1] + DAYS_PER_YEAR > days[-1]
        if is_seen_once and len(run_days) >= MIN_REPORTED_CLOSURE_DAYS and np.isin(run_days, calendar.all_days).any():
            warnings.add(
                f"The log has no orders on {format_day_ranges(run_days)}. This is treated as a yearly holiday "
                "closure, with zero demand. If rows are missing instead, add them to the log."
            )
