"""Scoring without feedback, against a plain calculation for each order."""

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

import shipcast
from conftest import LOOKUPS
from plain_reference import compute_probabilities
from shipcast.forecast.detail_tables import DETAIL_TABLES
from small_network import FCS, ITEMS, KM, START, ZIPS, day, inventory, orders, random_orders

FROZEN = {"feedback": False}
FUTURE = random_orders(120, seed=5)
STOCK = pd.concat(
    [
        inventory(-2, "A", EWR=5, CMH=1, LAX=2),
        inventory(-2, "B", Mdw=3, LAX=3),
        inventory(-2, "FUEL", CMH=9, LAX=1),
        inventory(6, "A", Mdw=2, CMH=3),
        inventory(6, "C", EWR=4, CMH=4, Mdw=4, LAX=4),
    ]
)


@pytest.fixture(scope="module")
def plain(model):
    rows = []
    for order in FUTURE.itertuples():
        date = order.order_time.date()
        held = STOCK[(STOCK.date == STOCK.date[STOCK.date <= date].max()) & (STOCK.sku == order.sku)]
        able = [fc for fc in held.fc[held.on_hand >= order.units] if order.sku != "FUEL" or fc in ("EWR", "LAX")]
        for fc, probability in compute_probabilities(model, order, able).items():
            rows.append(order._asdict() | {"fc": fc, "probability": probability, "km": KM.loc[order.zip, fc]})
    pairs = pd.DataFrame(rows)
    days, region = (pairs.order_time - START).dt.days, ZIPS.set_index("zip").region
    near = pairs.zip.map(region) == pairs.fc.map(FCS.set_index("fc").zip).map(region)
    pairs = pairs.assign(
        day=days, week=(days // 7 * 7).map(day), zip3=pairs.zip.str[:3], expected_units=pairs.units * pairs.probability
    )
    return pairs.assign(unit_km=pairs.expected_units * pairs.km, in_region_units=pairs.expected_units * near)


def assert_same(ours, theirs, keys, column, tolerance=2e-4):
    gap = ours.groupby(keys)[column].sum().sub(theirs.groupby(keys)[column].sum(), fill_value=0)
    assert len(gap) > 3
    assert gap.abs().max() < tolerance


@pytest.mark.parametrize(("buckets", "partitions", "batch_rows"), [(None, 1, 10_000), (3, 7, 1), (16, 2, 7)])
def test_sums_equal_the_plain_calculation_however_rows_are_divided(
    forecast, spark, plain, buckets, partitions, batch_rows
):
    future = spark.createDataFrame(FUTURE.astype({"order_time": str})).repartition(partitions)
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", batch_rows)
    try:
        tables = forecast(
            details=DETAIL_TABLES, settings=FROZEN | {"buckets": buckets}, future_orders=future, inventory=STOCK
        )
    finally:
        spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")
    lanes = tables["lane_flow"].eval("unit_km = expected_units * mean_distance_km")
    lane = ["week", "fc", "zip3", "ship_option"]
    assert_same(tables["node_drain"], plain, ["day", "fc"], "expected_units")
    assert_same(tables["node_drain"], plain.assign(expected_lines=plain.probability), ["day", "fc"], "expected_lines")
    assert_same(tables["order_scores"], plain, ["order_id", "fc"], "probability")
    assert_same(tables["sku_drain"], plain, ["week", "fc", "sku"], "expected_units")
    assert_same(lanes, plain, lane, "expected_units")
    assert_same(lanes, plain, lane, "in_region_units")
    assert_same(lanes, plain, lane, "unit_km", 0.5)
    assert not lanes.duplicated(lane).any()
    assert tables.unfulfilled() == pytest.approx({"out of stock": FUTURE.units.sum() - plain.expected_units.sum()})


def test_lines_that_cannot_be_placed_are_unfulfilled_with_their_reason(forecast):
    odd = [
        orders(2, zip="00000"),
        orders(1, zip=None),
        orders(3, zip="10001-1234"),
        orders(4, zip="10099"),
        orders(5, sku="FUEL"),
    ]
    tables = forecast(settings=FROZEN, future_orders=pd.concat(odd), fcs=FCS.assign(hazmat_ok=False))
    assert tables.unfulfilled() == pytest.approx({"unknown zip": 3, "no eligible fc": 5})
    assert tables.units().to_numpy().sum() == pytest.approx(7)
    assert "4 lines of future_orders have a zip that is not listed" in tables.notes


def test_the_most_specific_eligibility_rule_wins(forecast):
    rules = pd.DataFrame(
        [
            ("EWR", False, "Books", None),
            ("EWR", True, "books", "air"),
            ("CMH", False, None, None),
            ("LAX", False, "toys", None),
        ],
        columns=["fc", "allowed", "category", "ship_option"],
    )
    future = pd.concat([orders(1), orders(1, on=1, ship_option="Air"), orders(1, on=2, sku="C")])
    shipping = forecast(future_orders=future, eligibility=rules).units() > 0
    assert [set(row.index[row]) for _, row in shipping.iterrows()] == [
        {"Mdw", "LAX"},
        {"EWR", "Mdw", "LAX"},
        {"EWR", "Mdw"},
    ]


def test_orders_unlike_the_log_are_reported(forecast):
    zips = pd.concat([ZIPS, pd.DataFrame([("33101", 25.8, -80.2, "East")], columns=ZIPS.columns)])
    future = pd.concat([orders(5), orders(2, zip="33101"), orders(3, sku="NEW", ship_option="Drone")])
    notes = forecast(future_orders=future, zips=zips).notes
    for finding in (
        "20% of the lines to score go to zip3",
        "30% of the lines to score have a ship",
        "30% of the lines to score are for SKUs that training",
    ):
        assert finding in notes


def test_orders_before_the_first_snapshot_are_an_error(forecast):
    with pytest.raises(shipcast.InputError, match="no snapshot on or before 2026-03-02"):
        forecast(future_orders=orders(1), inventory=inventory(1, EWR=1))


def test_the_pandas_udf_gives_each_orders_probabilities_in_sql(spark, trained, model):
    spark.udf.register("fc_probabilities", shipcast.fc_probabilities(trained.run.config, fcs=FCS, zips=ZIPS))
    lines = pd.concat([FUTURE.head(12), orders(1, zip="nowhere")]).merge(ITEMS).astype({"order_time": str})
    spark.createDataFrame(lines).withColumn("order_time", F.to_timestamp_ntz("order_time")).createOrReplaceTempView(
        "lines"
    )
    query = (
        "SELECT order_id, fc_probabilities(struct(*)) p, "
        "fc_probabilities(struct(*, array('lax') AS candidates)) q FROM lines"
    )
    scored = {row.order_id: row for row in spark.sql(query).collect()}
    assert scored[lines.order_id.iloc[-1]].p is None
    for order in FUTURE.head(12).itertuples():
        able = ["EWR", "LAX"] if order.sku == "FUEL" else FCS.fc.tolist()
        assert scored[order.order_id].p == pytest.approx(compute_probabilities(model, order, able), abs=1e-4)
        assert scored[order.order_id].q == {"LAX": 1}


def test_times_with_offsets_land_on_the_configured_day(warehouse):
    future = orders(3).assign(order_time=["2026-03-03T03:30:00Z", "2026-03-02 23:59:59", "2026-03-03T08:00:00+02:00"])
    drain = shipcast.score(
        {"warehouse": warehouse, "timezone": "America/New_York"}, future_orders=future, **LOOKUPS
    ).node_drain
    by_date = drain.toPandas().groupby("date").expected_units.sum()
    assert by_date.index.tolist() == [day(0), day(1)]
    assert np.allclose(by_date, [2, 1])


def test_weeks_start_on_the_configured_day(forecast):
    future = pd.concat(orders(10, on) for on in range(8))
    tables = forecast(details=("lane_flow",), settings={"week_start": "sunday"}, future_orders=future)
    assert tables["network_drain_weekly"].expected_units.tolist() == pytest.approx([60, 20])
    assert tables["lane_flow"].groupby("week").expected_units.sum().to_dict() == pytest.approx(
        {day(-1): 60, day(6): 20}
    )
