"""Forecast past windows from what was known before them, and compare with what shipped."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from shipcast.commands.result import Result
from shipcast.config.scenarios import Scenario
from shipcast.config.settings import BASE
from shipcast.dates import DAYS_PER_WEEK, to_date
from shipcast.errors import InputError
from shipcast.forecast.accuracy import build_node_actuals
from shipcast.forecast.forecasting import make_forecast, read_log_and_demand
from shipcast.inputs.calendar import Event
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.orders import rewind_orders
from shipcast.inputs.tables import InputTable
from shipcast.inputs.validation import REASON
from shipcast.routing.training import train_routing_model
from shipcast.routing.training_set import read_training_set
from shipcast.warehouse.runs import Run, Write
from shipcast.warning_log import logger

MIN_HISTORY_DAYS = 14
# Coverage is measured on the FC-days that expect at least this many units.
MIN_COVERAGE_UNITS = 30


def backtest(inputs: Inputs) -> Result:
    run = Run.start("backtest", inputs)
    settings = inputs.config.backtest
    inputs.read_reference_tables()
    inputs.validate_rules()
    origins = _select_origins(inputs)
    actuals = build_node_actuals(inputs.order_log, inputs.coverage, inputs.fc_network)
    actual_units = actuals.set_index(["date", "fc"]).units

    compared = []
    for origin in origins:
        logger.info("Backtesting from %s", to_date(origin))
        drain = _forecast_drain(run, _rewind_inputs(inputs, origin))
        drain = drain.join(actual_units.rename("actual"), ["date", "fc"], "inner")
        drain["weeks_ahead"] = (drain.date - origin) // DAYS_PER_WEEK + 1
        naive = drain[["weeks_ahead", "actual"]].assign(expected_units=_repeat_last_week(actuals, drain, origin))
        compared += [drain.assign(method="shipcast"), naive.assign(method="same_weekday_last_week")]
    groups = pd.concat(compared).groupby(["method", "weeks_ahead"])
    if not len(groups):
        raise InputError("orders has no complete day of shipments in the backtest's windows: raise backtest.days.")
    errors = pd.DataFrame(
        [{"method": method, "weeks_ahead": week, **_measure_errors(rows)} for (method, week), rows in groups]
    )
    is_given = {"actual orders": settings.actual_orders, "actual receipts": settings.actual_receipts}
    given = " and ".join(name for name in is_given if is_given[name])
    errors["given"] = np.where(errors.method == "shipcast", given or "nothing", "nothing")
    run.publish([Write("backtest", errors, ())])
    origin_dates = ", ".join(str(to_date(origin)) for origin in origins)
    return Result.of(run, f"From {origin_dates}, at FC x day:", errors.round(3))


def _select_origins(inputs: Inputs) -> list[int]:
    settings = inputs.config.backtest
    stop_day = inputs.coverage.last_day + 1
    origins = [stop_day - settings.days - settings.step * index for index in reversed(range(settings.origins))]
    first_day = int(inputs.order_log.daily.day.min())
    if origins[0] - first_day < MIN_HISTORY_DAYS:
        raise InputError(
            f"This backtest needs {stop_day - origins[0] + MIN_HISTORY_DAYS} days of orders, and the log has "
            f"{stop_day - first_day}: lower backtest.origins or backtest.days."
        )
    return origins


def _rewind_inputs(inputs: Inputs, origin: int) -> Inputs:
    """Return the inputs as they were known at the start of the day `origin`."""
    settings = inputs.config.backtest
    forecast: dict[str, Any] = {
        "start": to_date(origin),
        "days": settings.days,
        "receipts_complete": settings.actual_receipts,
    }
    if inputs.order_log.shipments is None:
        # The actuals are dated by order, so the forecast must be too.
        forecast["max_wait"] = 0
    tables: dict[str, InputTable | None] = dict.fromkeys(("future_orders", "demand", "shipments", "future_shipments"))
    orders = inputs.require_table("orders")
    tables["orders"] = orders.transform(partial(rewind_orders, origin=origin))
    dated_names = ["inventory", "fc_days"]
    if settings.actual_receipts:
        inputs.require_table("receipts")
    else:
        dated_names.append("receipts")
    for name in dated_names:
        if table := inputs.get_table(name):
            tables[name] = table.transform(lambda batch: batch.filter(pc.field("date") <= origin))
    if inputs.stock and not (inputs.stock.list_snapshot_days(inputs.fc_network.fcs.key) <= origin).any():
        inputs.warnings.add(f"inventory has no snapshot by {to_date(origin)}, so the backtest from then ignores stock.")
        tables |= dict.fromkeys(("inventory", "receipts"))
    if settings.actual_orders:
        is_in_window = (pc.field("day") >= origin) & (pc.field("day") < origin + settings.days)
        tables["future_orders"] = orders.transform(
            lambda batch: batch.filter(is_in_window & pc.field(REASON).is_null())
        )
    past_inputs = inputs.with_overrides(forecast, tables)
    past_inputs.events = _rewind_events(inputs.events, inputs.coverage.complete_days, origin)
    return past_inputs


def _rewind_events(events: list[Event], complete_days: np.ndarray, origin: int) -> list[Event]:
    """Keep the events whose effect was known by `origin`, from a factor or from an earlier occurrence."""
    seen_keys = {event.key for event in events if event.contains(complete_days[complete_days < origin]).any()}
    return [event for event in events if event.factor is not None or event.key in seen_keys]


def _forecast_drain(run: Run, past: Inputs) -> pd.DataFrame:
    model = train_routing_model(past.spark, read_training_set(past, past.order_log), past.config.train)
    orders, demand = read_log_and_demand(past, model.lags is not None)
    return make_forecast(past, orders, demand, model, {BASE: Scenario()}, ()).small["node_drain"]


def _repeat_last_week(actuals: pd.DataFrame, drain: pd.DataFrame, origin: int) -> np.ndarray:
    """Return, for each row of `drain`, what the FC shipped on the latest complete same weekday before `origin`."""
    earlier = actuals[actuals.date < origin].sort_values("date")
    latest_units = earlier.groupby([earlier.date % DAYS_PER_WEEK, "fc"]).units.last()
    return latest_units.reindex(
        pd.MultiIndex.from_arrays([drain.date % DAYS_PER_WEEK, drain.fc]), fill_value=0
    ).to_numpy(float)


def _measure_errors(rows: pd.DataFrame) -> dict[str, float]:
    errors = rows.expected_units - rows.actual
    total_units = rows.actual.sum() or np.nan
    large_rows = rows[rows.units_p10.notna() & (rows.expected_units >= MIN_COVERAGE_UNITS)]
    return {
        "fc_days": len(rows),
        "wmape": errors.abs().sum() / total_units,
        "bias": errors.sum() / total_units,
        "coverage": large_rows.actual.between(large_rows.units_p10, large_rows.units_p90).mean(),
    }
