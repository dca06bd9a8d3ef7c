"""Simulated daily demand with a known mean, for the tests of coverage and of the forecaster."""

from datetime import date

import numpy as np
import pandas as pd

import shipcast
from shipcast.dates import Horizon, to_epoch_day
from shipcast.demand.forecaster import build_daily_forecast
from shipcast.inputs.calendar import Event
from shipcast.inputs.coverage import find_log_coverage
from shipcast.warning_log import WarningLog

# Monday first. The mean is 1.
WEEKDAY_FACTORS = np.array([1.3, 1.2, 1.1, 1.0, 0.9, 0.8, 0.7])
BLACK_FRIDAYS = ["2023-11-24", "2024-11-29", "2025-11-28", "2026-11-27"]


def build_mean(last_date, log_days, level=1000.0, future_days=56):
    """Return the true mean by date, for a log that ends on `last_date` and the days after it."""
    dates = pd.date_range(end=pd.Timestamp(last_date) + pd.Timedelta(days=future_days), periods=log_days + future_days)
    return pd.Series(level * WEEKDAY_FACTORS[dates.weekday], dates)


def simulate_log(mean, last_date, noise=0.03, seed=0):
    """Draw units by date up to `last_date`, with relative normal noise, or Poisson noise if `noise` is None."""
    generator = np.random.default_rng(seed)
    past = mean[:last_date]
    if noise is None:
        return pd.Series(generator.poisson(past), past.index, dtype=float)
    return (past * (1 + noise * generator.standard_normal(len(past)))).round()


def parse_day(when):
    return to_epoch_day(date.fromisoformat(str(when)[:10]))


def build_event(name, first_date, last_date, factor=None):
    return Event(name, parse_day(first_date), parse_day(last_date), factor)


def build_daily(units):
    """Return the rows that a log gives: epoch day and units, without the dates that have no orders."""
    present = units[units != 0]
    return pd.DataFrame({"day": [parse_day(when) for when in present.index], "units": present.to_numpy()})


def forecast_units(units, **options):
    """Call the public function, and index its result by date."""
    present = units[units != 0]
    daily = pd.DataFrame({"date": present.index, "units": present.to_numpy()})
    return shipcast.forecast_demand(daily, **options).set_index("date")


def run_forecaster(units, days=56, first_date=None, **options):
    """Return the full forecast, its expected units by date, and its warnings as one text."""
    warnings = WarningLog(quiet=True)
    coverage = find_log_coverage(build_daily(units), options.get("holidays", "US"), warnings, options.get("events", ()))
    horizon = Horizon(parse_day(first_date) if first_date else coverage.next_day, days)
    forecast = build_daily_forecast(coverage, horizon, warnings, **options)
    return forecast, pd.Series(forecast.expected_units, pd.to_datetime(horizon.days, unit="D")), " ".join(warnings)


def compute_wape(forecast, mean):
    """Return the weighted absolute error of a forecast by date against the true mean on those dates."""
    expected = mean[forecast.index]
    return (forecast - expected).abs().sum() / expected.sum()


def compute_max_error(forecast, mean):
    """Return the largest relative error of any date."""
    return (forecast / mean[forecast.index] - 1).abs().max()
