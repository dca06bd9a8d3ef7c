"""Forecast daily units from a table of dates and units, without Spark."""

import numpy as np
import pandas as pd

from shipcast.dates import Horizon
from shipcast.demand.forecaster import build_daily_forecast
from shipcast.errors import ConfigError
from shipcast.inputs.coverage import find_log_coverage
from shipcast.inputs.events import build_events
from shipcast.inputs.local_tables import LocalSource, read_local_table
from shipcast.schema.inputs import DAILY_UNITS, INPUTS
from shipcast.schema.limits import LIMITS
from shipcast.warning_log import WarningLog


def forecast_demand(
    daily: LocalSource, days: int, holidays: str, events: LocalSource | None, model: str | None
) -> pd.DataFrame:
    """Implement `shipcast.forecast_demand`."""
    if isinstance(days, bool) or not isinstance(days, int | np.integer) or not 1 <= days <= LIMITS["forecast days"]:
        raise ConfigError(f"days is {days!r}. Give a whole number from 1 to {LIMITS['forecast days']}.")
    daily_units = read_local_table(daily, DAILY_UNITS).rename(columns={"date": "day"})
    event_list = [] if events is None else build_events(read_local_table(events, INPUTS["events"]))
    warnings = WarningLog()
    coverage = find_log_coverage(daily_units, holidays, warnings, event_list)
    horizon = Horizon(coverage.next_day, int(days))
    forecast = build_daily_forecast(coverage, horizon, warnings, holidays=holidays, events=event_list, model=model)
    return pd.DataFrame(
        {
            "date": pd.to_datetime(horizon.days, unit="D"),
            "expected_units": forecast.expected_units,
            "units_p10": forecast.units_p10,
            "units_p90": forecast.units_p90,
        }
    )
