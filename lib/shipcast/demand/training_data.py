"""Select the days of a log that the forecaster is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shipcast.dates import DAYS_PER_WEEK
from shipcast.demand.anomalies import Anomalies, find_anomalies
from shipcast.demand.events import project_holiday_event
from shipcast.errors import InputError
from shipcast.inputs.calendar import DAYS_PER_YEAR, Event, HolidayCalendar
from shipcast.inputs.closures import find_closed_days
from shipcast.inputs.coverage import LogCoverage
from shipcast.inputs.daily_series import compute_median

SPIKE = "unlisted spike"
DIP = "unlisted dip"
LAUNCH = "launch ramp"
# Three years and two months. The cost of a fit is cubic in this.
MAX_HISTORY_DAYS = 1160
MIN_LAUNCH_HISTORY_DAYS = 120
LAUNCH_WINDOW_DAYS = 28
LAUNCH_START_FRACTION = 0.35
LAUNCH_END_FRACTION = 0.95


@dataclass(frozen=True)
class TrainingData:
    """A log's usable days.

    Attributes:
        units: Indexed by consecutive epoch days, from the first to the last usable one. NaN on excluded days.
        anomalies: The screening of those days.
        excluded_reason: Indexed like the log. None where a day is usable or regularly closed.
    """

    units: pd.Series
    anomalies: Anomalies
    excluded_reason: pd.Series


def select_training_data(
    coverage: LogCoverage, calendar: HolidayCalendar, events: Sequence[Event], last_day: int
) -> TrainingData:
    """Exclude missing and closed days, events, a launch ramp and one-off anomalies. `last_day` ends the forecast."""
    days = coverage.units.index.to_numpy()
    reasons = coverage.missing_reason.copy()
    units = coverage.units.where(reasons.isna())
    listed_peaks: list[np.ndarray] = []
    for event in events:
        is_in_event = event.contains(days)
        reasons[is_in_event & reasons.isna()] = f"event: {event.name}"
        # A holiday stays in the data as a yearly peak, whose component keeps it out of the level and brings it back.
        peak_days = project_holiday_event(event, calendar) if is_in_event.any() else None
        if peak_days is None:
            units[is_in_event] = np.nan
        elif not any(np.array_equal(peak_days, other_days) for other_days in listed_peaks):
            listed_peaks.append(peak_days)
    units = units.mask(find_closed_days(units, calendar, days))
    if not (units > 0).any():
        raise InputError(
            "The log has no complete day with units above 0 outside the listed events, so ordinary demand is unknown. "
            "Give a longer log, or shorten the events."
        )

    units = units.loc[: units.last_valid_index()].iloc[-MAX_HISTORY_DAYS:]
    units = units.loc[units.first_valid_index() :]
    launch_days = units.index[: _count_launch_days(units.to_numpy())]
    reasons[np.isin(days, launch_days) & reasons.isna()] = LAUNCH
    units = units.drop(index=launch_days)

    anomalies = find_anomalies(units.index.to_numpy(), units.to_numpy(), calendar, listed_peaks, last_day)
    reasons[np.isin(days, units.index[anomalies.is_spike]) & reasons.isna()] = SPIKE
    reasons[np.isin(days, units.index[anomalies.is_dip]) & reasons.isna()] = DIP
    return TrainingData(units.mask(anomalies.is_spike | anomalies.is_dip), anomalies, reasons)


def _count_launch_days(units: np.ndarray) -> int:
    """Return the length of an initial ramp from almost nothing, which would otherwise be read as a season."""
    if np.isfinite(units).sum() < MIN_LAUNCH_HISTORY_DAYS:
        return 0
    levels = pd.Series(units).rolling(LAUNCH_WINDOW_DAYS, center=True, min_periods=DAYS_PER_WEEK).mean().to_numpy()
    initial_level = compute_median(levels[:LAUNCH_WINDOW_DAYS])
    established_level = compute_median(levels[:DAYS_PER_YEAR])
    # A low season is low again a year later.
    next_year_level = compute_median(levels[DAYS_PER_YEAR:][:LAUNCH_WINDOW_DAYS], default=np.inf)
    if not initial_level < LAUNCH_START_FRACTION * min(established_level, next_year_level):
        return 0
    return int(np.argmax(levels >= LAUNCH_END_FRACTION * established_level))
