"""What shipped, and which forecasts are compared with it."""

import pandas as pd
import pytest

import shipcast
from conftest import LOOKUPS
from shipcast.dates import to_date
from shipcast.forecast.accuracy import build_node_actuals, build_plan_accuracy
from small_network import START, day, order_log

LOG = order_log(2000)
ORDER_DATES = LOG.order_time.dt.date


def test_rolling_log_with_a_backorder_keeps_the_stored_days(spark, tmp_path):
    config = {"warehouse": tmp_path}
    shipcast.actuals(config, orders=LOG, **LOOKUPS)
    is_recent = day(-14) <= ORDER_DATES
    is_thinned = (day(-5) == ORDER_DATES) & (LOG.index % 5 == 0)
    rolling_log = pd.concat([LOG[is_recent & ~is_thinned], LOG[day(-30) == ORDER_DATES].head(1)])
    result = shipcast.actuals(config, orders=rolling_log, **LOOKUPS)
    actual = result.node_actuals.toPandas().groupby("date").units.sum()
    assert actual.to_dict() == LOG.groupby(ORDER_DATES).units.sum().to_dict()
    assert f"shows less than node_actuals holds for {day(-5)}" in " ".join(result.notes)


@pytest.mark.parametrize("lag_days", [0, 2])
def test_days_that_depend_on_a_gap_have_no_actuals(create_inputs, lag_days):
    log = LOG.assign(ship_time=LOG.order_time + pd.Timedelta(days=lag_days))[~ORDER_DATES.between(day(-21), day(-15))]
    inputs = create_inputs(orders=log, **LOOKUPS)
    actuals = build_node_actuals(inputs.order_log, inputs.coverage, inputs.fc_network)
    expected = [day(offset) for offset in range(-35 + lag_days, 0) if not -21 <= offset - lag_days <= -15]
    # A ship day inside the gap is not known to be complete either.
    assert sorted(set(map(to_date, actuals.date))) == [date for date in expected if not day(-21) <= date <= day(-15)]


def grade_forecasts(spark, forecasts, scenarios=()):
    """Each forecast is a plan label, a scenario and its units, in the order of the runs. 100 units shipped."""
    cell = {"date": day(0), "fc": "EWR", "dated_by": "order"}
    history = pd.DataFrame(forecasts, columns=["plan", "scenario", "expected_units"]).assign(days_ahead=1, **cell)
    history = history.assign(run_id=history.index.astype(str), as_of=START + pd.to_timedelta(history.index, "h"))
    actuals = spark.createDataFrame(pd.DataFrame([cell | {"units": 100.0}]))
    accuracy = build_plan_accuracy(spark.createDataFrame(history), actuals, scenarios)
    return {(row.plan, row.scenario): (row.forecast_units, row.actual_units) for row in accuracy.collect()}


FORECASTS = [(None, "base", 90.0), ("March", "base", 95.0), ("March", "closure", 5.0), (None, "base", 110.0)]


def test_each_day_is_graded_once_and_what_ifs_are_not(spark):
    assert grade_forecasts(spark, FORECASTS) == {(None, "base"): (110, 100), ("March", "base"): (95, 100)}


def test_what_if_that_was_carried_out_is_graded(spark):
    assert grade_forecasts(spark, FORECASTS, ["closure"])["March", "closure"] == (5, 100)
