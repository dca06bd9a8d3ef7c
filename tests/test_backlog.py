"""FCs ship on their own calendars, and orders wait. START is a Monday."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conftest import LOOKUPS
from shipcast.engine.allocation import allocate
from shipcast.engine.queues import Queue
from shipcast.forecast import engine
from shipcast.routing.lags import learn_lags
from shipcast.routing.training_set import read_training_set
from small_network import basket_log, day, fcs_with, inventory, order_log, orders
from test_properties import create_random_day, seeds

ONLY_EWR = inventory(0, EWR=9999)


@pytest.fixture
def add_lags(model, create_inputs):
    def learn(log):
        inputs = create_inputs(orders=log, **LOOKUPS)
        return replace(model, lags=learn_lags(read_training_set(inputs, inputs.order_log), model.card.encoder))

    return learn


def test_lags_days_off_and_the_opening_backlog_come_from_the_log(forecast, add_lags):
    log = basket_log(9000)
    dated = add_lags(log)
    future = pd.concat([orders(10, hour=9), orders(20, hour=15), orders(30, on=5, hour=15), orders(40, on=6, hour=15)])
    tables = forecast(
        settings={"receipts_complete": True},
        model=dated,
        future_orders=pd.concat([future, orders(50, on=8, hour=15)]),
        inventory=ONLY_EWR,
        orders=log,
    )
    waiting = log[log.ship_time.isna()].groupby("fc").units.sum()
    assert tables.units().EWR.tolist() == pytest.approx([10 + waiting.EWR, 20, 0, 0, 0, 0, 0, 70, 0], abs=1.5)
    assert tables.units().EWR[6] == tables.units(column="daily_capacity").EWR[6] == 0
    assert tables.units().LAX[0] == pytest.approx(waiting.LAX)
    network = tables["network_drain"]
    assert network.opening_backlog_units[0] == pytest.approx(waiting.sum())
    assert network.backlog_units.iloc[-1] == pytest.approx(50, abs=1)
    assert np.allclose(
        network.opening_backlog_units + network.demand_units,
        network.expected_units + network.unfulfilled_units + network.backlog_units,
    )
    assert set(network.dated_by) == {"shipment"}


@pytest.mark.parametrize("buckets", [1, 3])
def test_orders_wait_up_to_their_limit_then_spill_or_go_unfulfilled(forecast, monkeypatch, buckets):
    monkeypatch.setattr(engine, "PAIRS_PER_SLICE", 100)
    stock = pd.concat([ONLY_EWR, inventory(0, "B", EWR=9999, LAX=9999)])
    future = pd.concat(
        [orders(100), orders(7, on=1, ship_option="Air"), orders(8, on=1, sku="B", ship_option="Air"), orders(1, on=5)]
    )
    tables = forecast(
        settings={"max_wait": {"ground": 2}, "buckets": buckets},
        future_orders=future,
        inventory=stock,
        fcs=fcs_with(EWR=30),
        capacity=pd.DataFrame({"date": [day(2)], "fc": "EWR", "units": 0}),
    )
    assert tables.units().EWR.tolist() == pytest.approx([30, 30, 0, 30, 0, 1], abs=0.5)
    assert tables.units().to_numpy().sum() + tables.unfulfilled()["no capacity"] == pytest.approx(116)
    if buckets == 1:
        assert tables.units(column="backlog_units").EWR.tolist() == pytest.approx([60, 30, 30, 0, 0, 0])
        assert tables.unfulfilled() == pytest.approx({"no capacity": 17})
        taken_in = tables.units(column="taken_in_units").LAX[1]
        assert 7 < taken_in < tables.units().LAX[1] == pytest.approx(8)
        assert tables.units(column="spilled_units").EWR.tolist() == pytest.approx([10, 7 + taken_in, 0, 0, 0, 0])


@given(seeds, st.integers(0, 3))
def test_a_queue_books_all_that_it_accepts_and_no_day_past_its_capacity(seed, longest_wait):
    batch, stock, room = create_random_day(seed)
    random, lines = np.random.default_rng(seed), len(batch.units)
    chances = random.random((2, len(room), 3)) * (random.random((2, len(room), 3)) < 0.5) + [1e-3, 0, 0]
    free = random.choice([0, 2.5, 15, np.inf], (len(room), 3 + longest_wait))
    waits, profiles = random.integers(0, longest_wait + 1, lines), random.integers(0, 2, lines)
    queue = Queue(chances / chances.sum(2, keepdims=True), profiles, waits, free.copy(), *np.zeros((3, *free.shape)))
    allocation = allocate(batch, stock, np.zeros(len(room)), np.ones(len(room)), False, queue)
    assert np.isclose(queue.reserved_units.sum() + allocation.unfulfilled_units.sum(), batch.units @ batch.multiplier)
    assert np.allclose(queue.reserved_units.sum(axis=1), allocation.load)
    assert (queue.reserved_units <= free + 1e-9).all()
    assert (queue.reserved_units.cumsum(axis=1) <= queue.due_units.cumsum(axis=1) + 1e-9).all()
    assert allocation.overflow_in_units.sum() <= allocation.overflow_out_units.sum() + 1e-9


def test_forecast_with_waiting_is_labelled_as_dated_by_shipment(forecast):
    drain = forecast(settings={"max_wait": 1}, future_orders=orders(5))["node_drain"]
    assert set(drain.dated_by) == {"shipment"}


def test_no_order_waits_through_a_closure(forecast):
    tables = forecast(
        {"outage": {"close": "EWR", "from": day(1), "to": day(3)}},
        settings={"max_wait": 2},
        future_orders=pd.concat([orders(100), orders(1, on=5)]),
        inventory=inventory(EWR=999, LAX=999),
        fcs=fcs_with(EWR=30),
    )
    assert tables.units("outage").EWR[:5].tolist() == pytest.approx([30, 0, 0, 0, 0])
    assert tables.units("outage").LAX[0] == pytest.approx(70)


def test_closed_fcs_open_orders_ship_from_other_fcs(forecast, add_lags):
    log = basket_log(9000)
    future = pd.concat([orders(1, zip="00000"), orders(1, on=3, hour=9)])
    tables = forecast({"closed": {"close": "EWR"}}, model=add_lags(log), future_orders=future, orders=log)
    assert log[log.ship_time.isna()].fc.eq("EWR").any()
    assert tables.units("closed").loc[:2].to_numpy().sum() == pytest.approx(log.units[log.ship_time.isna()].sum())
    assert not tables.units("closed", "backlog_units").EWR.any()


def create_shipped_log(lag_days):
    """A hundred lines a day at EWR. `lag_days` maps each line's index within its day to its lag, or to NaN."""
    log = pd.concat(orders(100, on) for on in range(-56, 0)).assign(fc="EWR")
    ship_times = log.order_time + pd.to_timedelta(lag_days(log.index.to_numpy()), "D")
    return log.assign(ship_time=ship_times.where(ship_times.dt.date < day(0)))


def test_lines_that_never_ship_are_no_opening_backlog(forecast, add_lags):
    log = create_shipped_log(lambda index: np.where(index < 2, np.nan, 1))
    tables = forecast(model=add_lags(log), future_orders=orders(1), orders=log)
    assert tables["network_drain"].opening_backlog_units[0] == pytest.approx(98)


def test_one_stale_line_does_not_hide_a_missing_backlog(forecast, add_lags):
    log = create_shipped_log(np.ones_like)
    log = pd.concat([log.dropna(), orders(1, on=-9, hour=3).assign(fc="EWR")])
    tables = forecast(model=add_lags(log), orders=log, settings={"start": day(0), "days": 3})
    assert tables["network_drain"].opening_backlog_units[0] == pytest.approx(100, abs=1)


def test_network_interval_includes_the_ship_day(forecast, add_lags):
    """Each of 400 lines ships today with probability 1 / 2, so the standard deviation is 10."""
    model = add_lags(create_shipped_log(lambda index: index % 2))
    future = pd.concat([orders(400), orders(1, on=3)])
    network = forecast(model=model, future_orders=future, inventory=ONLY_EWR)["network_drain"]
    assert network.units_p10[:2].tolist() == pytest.approx([200 - 12.8] * 2, abs=0.1)
    assert network.units_p90[:2].tolist() == pytest.approx([200 + 12.8] * 2, abs=0.1)


def test_unconstrained_units_include_the_units_that_wait(forecast):
    future = pd.concat([orders(70), orders(1, on=3)])
    tables = forecast(settings={"max_wait": 2}, future_orders=future, inventory=ONLY_EWR, fcs=fcs_with(EWR=30))
    assert tables.units(column="unconstrained_units").EWR.tolist() == pytest.approx([70, 40, 10, 1])
    assert pytest.approx(71) == tables["node_drain_weekly"].set_index("fc").unconstrained_units.EWR


def test_full_networks_interval_is_its_capacity(forecast):
    tables = forecast(orders=order_log(9000), fcs=fcs_with(EWR=9, CMH=9, Mdw=9, LAX=9), settings={"days": 3})
    fc_sums = tables.units(column="units_p10").sum(axis=1).to_numpy()
    assert tables["network_drain"].units_p10.to_numpy() == pytest.approx(fc_sums)
    assert fc_sums == pytest.approx(36, abs=2)
