"""Stock that runs down and capacity that binds, in cases worked by hand."""

import pandas as pd
import pytest

from shipcast.forecast import passes
from small_network import FCS, day, fcs_with, inventory, order_log, orders, random_orders, receipts

COMPLETE = {"receipts_complete": True}


def test_stock_falls_with_orders_and_rises_with_receipts(forecast):
    tables = forecast(
        settings=COMPLETE,
        future_orders=pd.concat(orders(10, on) for on in range(4)),
        # The repeated row is one row exported twice, and the snapshot includes the receipt of its own day.
        inventory=pd.concat([inventory(EWR=12, LAX=3), inventory(LAX=3)]),
        receipts=pd.concat([receipts(0, EWR=12), receipts(3, CMH=4)]),
    )
    assert tables.units().sum(axis=1).tolist() == pytest.approx([10, 5, 0, 4])
    assert tables.units().sum().to_dict() == pytest.approx({"EWR": 12, "LAX": 3, "CMH": 4, "Mdw": 0})
    assert tables.unfulfilled() == pytest.approx({"out of stock": 21})


def test_scarce_stock_ships_in_whole_lines(forecast):
    tables = forecast(
        settings=COMPLETE, future_orders=orders(5, units=3), inventory=inventory(EWR=3, CMH=3, Mdw=3, LAX=5)
    )
    assert tables.units().loc[0].tolist() == pytest.approx([3, 3, 3, 3])
    assert tables.unfulfilled() == pytest.approx({"out of stock": 3})


def test_order_scores_of_scarce_line_are_probabilities_before_draw(forecast):
    scarce, ample = (
        forecast(details=("order_scores",), future_orders=orders(1, units=3), inventory=inventory(EWR=units, CMH=units))
        for units in (3, 99)
    )
    actual, expected = (tables["order_scores"].set_index("fc").probability.to_dict() for tables in (scarce, ample))
    assert sorted(scarce.units().loc[0]) == pytest.approx([0, 0, 0, 3])
    assert len(expected) == 2
    assert actual == pytest.approx(expected)


def test_an_old_snapshot_is_rolled_forward_by_receipts_and_logged_shipments(forecast):
    log = orders(4, on=-2).assign(fc="EWR")
    tables = forecast(
        settings=COMPLETE,
        future_orders=orders(20),
        orders=log,
        inventory=inventory(-3, EWR=10),
        receipts=receipts(-1, EWR=5),
    )
    assert tables.units().EWR[0] == pytest.approx(11)


def test_overflow_goes_to_the_next_best_fcs_and_the_need_is_published(forecast):
    tables = forecast({"tight": {"daily_capacity": {"EWR": 10}}}, future_orders=orders(100))
    free, tight = tables.units().loc[0], tables.units("tight").loc[0]
    assert free.EWR > 50
    assert pytest.approx(10) == tight.EWR
    assert tight.drop("EWR").tolist() == pytest.approx((90 * free.drop("EWR") / (100 - free.EWR)).tolist(), rel=1e-4)
    assert tables.units("tight", "unconstrained_units").EWR[0] == pytest.approx(free.EWR, rel=0.01)
    assert tables.units("tight", "units_p90").EWR[0] == pytest.approx(10)


@pytest.mark.parametrize("buckets", [1, 8])
def test_lines_with_no_other_fc_get_the_capacity_even_when_they_come_last(forecast, buckets):
    tables = forecast(
        settings={"buckets": buckets},
        future_orders=pd.concat([orders(50, hour=8), orders(30, hour=20, sku="B"), orders(50, on=1, sku="B")]),
        inventory=pd.concat([inventory(EWR=99, LAX=99), inventory(sku="B", EWR=99)]),
        fcs=fcs_with(EWR=40),
    )
    assert tables.units().EWR.tolist() == pytest.approx([40, 40], abs=0.01)
    assert tables.unfulfilled() == pytest.approx({"no capacity": 10}, abs=0.25)
    assert tables.units(column="unconstrained_units").EWR[1] == pytest.approx(50)


def test_dated_capacity_overrides_the_daily_one_and_zero_is_a_day_off(forecast):
    capacity = pd.DataFrame({"date": [day(1), day(2)], "fc": "ewr", "units": [0, 7]})
    future = pd.concat(orders(100, on) for on in range(3))
    tables = forecast(
        {"more": {"daily_capacity": {"EWR": 30}}}, future_orders=future, fcs=fcs_with(EWR=20), capacity=capacity
    )
    assert tables.units().EWR.tolist() == pytest.approx([20, 0, 7])
    assert tables.units("more").EWR.tolist() == pytest.approx([30, 0, 30])


def test_capacity_holds_across_buckets_even_when_passes_run_out(forecast, monkeypatch):
    monkeypatch.setattr(passes, "MAX_PASS_COUNT", 2)
    monkeypatch.setattr(passes, "has_converged", lambda *_: False)
    tables = forecast(
        settings={"buckets": 4}, future_orders=random_orders(900), fcs=fcs_with(EWR=9, CMH=9, Mdw=60, LAX=9)
    )
    drain = tables["node_drain"]
    assert (drain.expected_units <= drain.daily_capacity).all()
    assert drain.expected_units.sum() + sum(tables.unfulfilled().values()) == pytest.approx(
        random_orders(900).units.sum()
    )


def test_feedback_does_not_depend_on_partitioning_or_row_order(forecast, spark):
    future = random_orders(600).assign(order_time=lambda rows: rows.order_time.dt.date.astype(str))
    stock = pd.concat(inventory(sku=sku, EWR=30, CMH=20, Mdw=25, LAX=30) for sku in ("A", "B", "C", "FUEL"))
    first, second = (
        forecast(settings={"buckets": 2}, future_orders=rows, inventory=stock, fcs=fcs_with(EWR=12)).units()
        for rows in (future, spark.createDataFrame(future[::-1]).repartition(5))
    )
    pd.testing.assert_frame_equal(first, second, atol=1e-6)


def test_intervals_hold_when_the_router_is_run_again(forecast):
    truth = order_log(12_000, seed=9, days=60)
    tables = forecast(future_orders=truth.drop(columns="fc"), fcs=FCS)
    actual = truth.pivot_table("units", truth.order_time.dt.date, "fc", "sum").to_numpy()
    low, high = (tables.units(column=column).to_numpy() for column in ("units_p10", "units_p90"))
    assert 0.7 < ((low <= actual) & (actual <= high)).mean() < 0.92
    weekly, daily = (tables[name].eval("units_p90 - units_p10").sum() for name in ("node_drain_weekly", "node_drain"))
    assert weekly < 0.8 * daily
