"""What shipped, and how past forecasts compare with it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from shipcast.config.settings import BASE
from shipcast.inputs.coverage import LogCoverage
from shipcast.inputs.fcs import FcNetwork
from shipcast.inputs.orders import OrderLines

MAX_MISSING_FRACTION = 0.005


def build_node_actuals(order_log: OrderLines, coverage: LogCoverage, fc_network: FcNetwork) -> pd.DataFrame:
    """Return every FC's units and lines on each day that the log holds in full."""
    days = coverage.complete_days
    rows = order_log.daily.assign(date=order_log.daily.day)
    if order_log.shipments is not None:
        rows = order_log.shipments[order_log.shipments.ship_day >= 0].rename(columns={"ship_day": "date"})
        # A day's shipments are complete only if the log has the days on which they were ordered.
        lags = (rows.date - rows.day).to_numpy()
        lag_fractions = np.bincount(lags, rows.units) / rows.units.sum()
        is_missing = ~np.isin(np.arange(days[0] - len(lag_fractions) + 1, days[-1] + 1), days)
        missing_fractions = np.convolve(is_missing, lag_fractions, "valid")
        days = days[missing_fractions[days - days[0]] <= MAX_MISSING_FRACTION]
    cells = pd.MultiIndex.from_product([days, range(len(fc_network.fcs))], names=["date", "fc_index"])
    table = rows.groupby(["date", "fc_index"])[["units", "line_count"]].sum().reindex(cells, fill_value=0).reset_index()
    dated_by = "order" if order_log.shipments is None else "shipment"
    return table.assign(fc=fc_network.fcs.fc.to_numpy()[table.fc_index], lines=table.line_count, dated_by=dated_by)


def find_better_known_days(stored_days: pd.DataFrame, actuals: pd.DataFrame) -> np.ndarray:
    """Return the days of `actuals` that are stored with more units, or by shipment where `actuals` is by order."""
    new_days = actuals.groupby(["date", "dated_by"], as_index=False).units.sum()
    days = stored_days.merge(new_days, on="date", suffixes=("_stored", ""))
    is_same_dating = days.dated_by_stored == days.dated_by
    is_better_known = np.where(is_same_dating, days.units_stored > days.units, days.dated_by_stored == "shipment")
    return np.unique(days.date[is_better_known])


def _select_graded_forecasts(history: DataFrame, scenarios: Sequence[str]) -> DataFrame:
    """Keep each labelled plan, and of unlabelled forecasts the latest for each day and number of weeks ahead."""
    is_labelled = F.col("plan").isNotNull()
    graded = history.where((F.col("scenario") == BASE) | (is_labelled & F.col("scenario").isin(list(scenarios))))
    graded = graded.withColumn("weeks_ahead", F.floor((F.col("days_ahead") - 1) / 7) + 1)
    peers = Window.partitionBy("plan", "scenario", "date", "dated_by", "weeks_ahead")
    return graded.withColumn("latest", F.max("as_of").over(peers)).where(F.col("as_of") == F.col("latest"))


def build_plan_accuracy(history: DataFrame, actuals: DataFrame, scenarios: Sequence[str]) -> DataFrame:
    """Compare the forecasts of base, and of the `scenarios` that were carried out, with `actuals`."""
    forecast = ["run_id", "scenario", "date"]
    history = _select_graded_forecasts(history, scenarios)
    days = history.select(*forecast, "plan", "weeks_ahead", "dated_by").distinct()
    shipped = days.join(actuals.select("date", "dated_by", "fc", "units"), ["date", "dated_by"], "inner")
    compared = days.join(actuals.select("date", "dated_by"), ["date", "dated_by"], "left_semi")
    planned = history.join(compared.select(forecast), forecast, "left_semi")
    # An FC that a plan lacks, or that exists only in the plan, is an error too.
    key: list[Column | str] = [*forecast, "plan", "weeks_ahead", F.upper("fc").alias("key"), "fc"]
    cells = (
        planned.select(*key, F.col("expected_units").alias("forecast"), F.lit(0.0).alias("actual"))
        .unionByName(shipped.select(*key, F.lit(0.0).alias("forecast"), F.col("units").alias("actual")))
        .groupBy(*forecast, "plan", "weeks_ahead", "key")
        .agg(F.max("fc").alias("fc"), F.sum("forecast").alias("forecast"), F.sum("actual").alias("actual"))
    )
    day, ours, theirs = Window.partitionBy(forecast), F.col("forecast"), F.col("actual")
    rescaled = F.coalesce(F.try_divide(ours * F.sum(theirs).over(day), F.sum(ours).over(day)), theirs)
    sums = (
        cells.withColumn("rescaled", rescaled)
        .groupBy("plan", "scenario", "fc", "weeks_ahead")
        .agg(
            F.count("*").alias("fc_days"),
            F.sum(ours).alias("forecast_units"),
            F.sum(theirs).alias("actual_units"),
            F.sum(F.abs(ours - theirs)).alias("absolute_error_units"),
            F.sum(ours - F.col("rescaled")).alias("demand_error_units"),
            F.sum(F.col("rescaled") - theirs).alias("routing_error_units"),
            F.sum(F.abs(F.col("rescaled") - theirs)).alias("misrouted"),
        )
    )
    errors = {
        "bias": F.col("forecast_units") - F.col("actual_units"),
        "wmape": F.col("absolute_error_units"),
        "routing_wmape": F.col("misrouted"),
        "demand_wmape": F.col("absolute_error_units") - F.col("misrouted"),
    }
    return sums.withColumns({name: F.try_divide(error, "actual_units") for name, error in errors.items()})
