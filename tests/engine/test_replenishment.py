"""Assumed replenishment, in cases worked by hand. The log ships ten units a day of each of its SKUs."""

import pandas as pd
import pytest

from small_network import day, inventory, orders, receipts

DAY_COUNT = 21
FUTURE = pd.concat(orders(10, on) for on in range(DAY_COUNT))


def create_log(**fc_by_sku):
    return pd.concat(orders(10, on, sku=sku).assign(fc=fc) for on in range(-28, 0) for sku, fc in fc_by_sku.items())


def test_sku_that_never_ran_short_does_not_run_short(forecast):
    tables = forecast(future_orders=FUTURE, orders=create_log(A="EWR"), inventory=inventory(EWR=30))
    assert tables.units().EWR.tolist() == pytest.approx([10] * DAY_COUNT)
    assert tables.stock_changes("base")["shipped from assumed", "EWR"] == pytest.approx(180)
    assert "86% of units ship from stock that is assumed" in tables.notes


def test_replenishment_follows_the_scenarios_demand(forecast):
    scenarios = {"growth": {"scale_demand": {"factor": 20}}}
    tables = forecast(scenarios, future_orders=FUTURE, orders=create_log(A="EWR"), inventory=inventory(EWR=30))
    assert tables.units("growth").EWR.tolist() == pytest.approx([200] * DAY_COUNT)


def test_complete_receipts_turn_replenishment_off(forecast):
    inputs = {"future_orders": FUTURE, "orders": create_log(A="EWR"), "inventory": inventory(EWR=30)}
    assert forecast(settings={"receipts_complete": True}, **inputs).units().EWR.sum() == pytest.approx(30)


@pytest.mark.parametrize(
    ("planned", "expected"),
    [
        (receipts(5, EWR=20), [10] * 3 + [0] * 2 + [10] * 16),
        (receipts(19, EWR=20), [10] * DAY_COUNT),
        (receipts(400, EWR=20), [10] * DAY_COUNT),
        (receipts(5, sku="B", EWR=20), [10] * DAY_COUNT),
    ],
    ids=["near", "distant", "after the horizon", "another SKU"],
)
def test_planned_receipt_replaces_assumed_ones_only_while_near(forecast, planned, expected):
    tables = forecast(future_orders=FUTURE, orders=create_log(A="EWR"), inventory=inventory(EWR=30), receipts=planned)
    assert tables.units().EWR.tolist() == pytest.approx(expected)


def test_planned_receipt_leaves_other_fcs_replenished(forecast):
    inputs = {"orders": create_log(A="EWR"), "inventory": inventory(EWR=30), "receipts": receipts(10, LAX=5)}
    assert forecast(future_orders=FUTURE, **inputs).units().EWR[:10].tolist() == pytest.approx([10] * 10)


def test_empty_position_is_restocked_after_half_a_review_period(forecast):
    tables = forecast(future_orders=FUTURE, orders=create_log(A="EWR", B="LAX"), inventory=inventory(sku="B", LAX=99))
    assert tables.units().EWR.tolist() == pytest.approx([0] * 4 + [10] * 17)


def test_sku_without_logged_demand_is_restocked_after_a_review_period(forecast):
    tables = forecast(future_orders=FUTURE, inventory=inventory(EWR=30))
    assert tables.units().EWR.tolist() == pytest.approx([10] * 3 + [0] * 4 + [10] * 14)


def test_yesterdays_snapshot_loses_yesterdays_shipments(forecast):
    inputs = {"orders": create_log(A="EWR"), "inventory": inventory(-1, EWR=30), "receipts": receipts(5, EWR=20)}
    assert forecast(future_orders=FUTURE, **inputs).units().EWR[:5].tolist() == pytest.approx([10, 10, 0, 0, 0])


def test_fc_is_in_stock_as_often_as_in_earlier_snapshots(forecast):
    """After its first snapshot EWR is empty in 2 of 4, and LAX in none. With 2 prior ones at 3 / 4, that is 7 / 12."""
    history = pd.concat(inventory(on, EWR=units, LAX=9) for on, units in {-24: 9, -18: 0, -12: 9, -6: 0, 0: 9}.items())
    inputs = {"future_orders": FUTURE, "orders": create_log(A="EWR")}
    always_in_stock = forecast(inventory=history[history.date == day(0)], **inputs).units().EWR.iloc[-1]
    assert always_in_stock > 9
    actual = forecast(inventory=history, **inputs).units().EWR.iloc[-1]
    assert actual == pytest.approx(7 / 12 * always_in_stock, rel=0.01)


def test_replenishment_moves_with_a_closed_fcs_stock(forecast):
    scenarios = {"closed": {"close": {"fc": "EWR", "from": day(10), "stock_to": "LAX"}}}
    tables = forecast(scenarios, future_orders=FUTURE, orders=create_log(A="EWR"), inventory=inventory(EWR=30))
    assert tables.units("closed").LAX.tolist() == pytest.approx([0] * 10 + [10] * 11)
    assert tables.stock_changes("closed")["moved in", "LAX"] == 30
