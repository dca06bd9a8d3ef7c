"""Publish what shipped, and compare past forecasts with it."""

import json

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shipcast.commands.result import Result
from shipcast.dates import to_date
from shipcast.errors import ConfigError, suggestion
from shipcast.forecast.accuracy import build_node_actuals, build_plan_accuracy, find_better_known_days
from shipcast.inputs.daily_series import format_day_ranges
from shipcast.inputs.inputs import Inputs
from shipcast.tables.frames import union
from shipcast.warehouse.published import Published
from shipcast.warehouse.runs import Run, Write


def actuals(inputs: Inputs) -> Result:
    run = Run.start("actuals", inputs)
    table = build_node_actuals(inputs.order_log, inputs.coverage, inputs.fc_network)
    if table.empty:
        return Result.of(run, "orders holds no whole day of shipments yet, so there are no actuals.")
    with run.turn():
        published = Published.now(run.warehouse)
        rows = _merge_with_stored(run, table, published.table("node_actuals"))
        writes = [Write("node_actuals", rows, ())]
        history = published.table("node_drain_history")
        is_compared = history is not None and not history.join(rows, ["date", "dated_by"], "left_semi").isEmpty()
        if history and is_compared:
            _validate_scenarios(run, published)
            writes.append(Write("plan_accuracy", build_plan_accuracy(history, rows, run.config.actuals.scenarios), ()))
        run.publish(writes)
    message = f"node_actuals holds what shipped up to {to_date(table.date.max())}."
    if not is_compared:
        return Result.of(run, f"{message} No published forecast dated by {table.dated_by[0]} covers those days yet.")
    return Result.of(run, f"{message} At FC x day:", _summarize(Result.of(run).plan_accuracy))


def _merge_with_stored(run: Run, table: pd.DataFrame, stored: DataFrame | None) -> DataFrame:
    """Replace the stored days that the log holds in full, unless it now shows fewer units for them."""
    if stored is None:
        return run.warehouse.frame("node_actuals", table)
    stored_days = stored.groupBy(F.unix_date("date").alias("date"), "dated_by").agg(F.sum("units").alias("units"))
    kept_days = find_better_known_days(stored_days.toArrow().to_pandas(), table)
    if len(kept_days):
        run.validator.warnings.add(
            f"orders now shows less than node_actuals holds for {format_day_ranges(kept_days)}, so those days are kept "
            "as stored."
        )
    table = table[~table.date.isin(kept_days)]
    is_replaced = F.unix_date("date").isin(table.date.unique().tolist())
    return union([run.warehouse.frame("node_actuals", table), stored.where(~is_replaced)])


def _validate_scenarios(run: Run, published: Published) -> None:
    known_names = {name for earlier_run in published.runs for name in json.loads(earlier_run.scenarios)}
    known_names |= run.config.scenarios.keys()
    for name in run.config.actuals.scenarios:
        if name not in known_names:
            raise ConfigError(f"actuals.scenarios names '{name}'{suggestion(name, known_names)}, which is no scenario.")


def _summarize(accuracy: DataFrame) -> pd.DataFrame:
    errors = {"wmape": "absolute_error_units", "demand_bias": "demand_error_units"}
    ratios = [
        F.round(F.try_divide(F.sum(units), F.sum("actual_units")), 3).alias(name) for name, units in errors.items()
    ]
    plans = accuracy.groupBy(F.coalesce("plan", F.lit("(no label)")).alias("plan"), "scenario")
    return plans.agg(*ratios).toArrow().to_pandas().sort_values(["plan", "scenario"])
