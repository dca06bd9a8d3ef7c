"""Mode choice on Spark, against a carrier whose every outcome is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shipcast
from conftest import LOOKUPS
from shipcast.commands.delivery import mode_choices
from shipcast.delivery.history import read_shipment_history
from shipcast.delivery.learning import DISTANCE_WEIGHTS, learn_delivery
from shipcast.inputs.inputs import Inputs
from small_network import DELIVERY, ITEMS, KM, delivery_truth, inventory, orders, shipment_log

pytestmark = pytest.mark.xdist_group("delivery")
LOG = shipment_log()
FUTURE = shipment_log(400, seed=7).drop(columns=["days", "cost", "mode"])


@pytest.fixture(scope="module")
def carrier(spark):
    return trained_on(spark, LOG, DELIVERY)


def trained_on(spark, log, settings):
    inputs = Inputs(
        spark, shipcast.load_config({"warehouse": "unused", "delivery": settings}), LOOKUPS | {"shipments": log}
    )
    return learn_delivery(inputs, read_shipment_history(inputs))


@pytest.fixture
def choices(create_inputs, carrier):
    def make(future=FUTURE, **settings):
        inputs = create_inputs({"delivery": DELIVERY | settings}, future_shipments=future, **LOOKUPS)
        return mode_choices(inputs, carrier).toPandas().sort_values(["order_id", "mode"], ignore_index=True)

    return make


def test_the_policy_gains_what_can_be_gained_and_says_how_much(choices, carrier):
    rows = choices().merge(FUTURE)
    _, rows["true_on_time"], cost = delivery_truth(rows, rows["mode"])
    rows["money"] = -cost - 15 * (1 - rows.true_on_time)
    assert (rows.groupby("order_id").chosen.sum() == 1).all()
    assert not rows.query("sku == 'FUEL' and mode == 'Plane'")[["chosen", "has_evidence"]].any(axis=None)
    seen = rows[rows.has_evidence]
    assert (seen.p_on_time - seen.true_on_time).abs().mean() < 0.04
    assert (seen.expected_profit - (40 - cost[rows.has_evidence])).abs().mean() < 0.3
    assert rows.money[rows.chosen].mean() > seen.groupby("order_id").money.max().mean() - 0.1

    test = LOG.sort_values("order_time").tail(750)
    money = {
        mode: -(truth := delivery_truth(test, np.full(750, mode)))[2] - 15 * (1 - truth[1])
        for mode in ("Truck", "Plane")
    }
    best = np.where(test.sku == "FUEL", money["Truck"], np.maximum(*money.values()))
    gain = (best - np.where(test["mode"] == "Truck", *money.values())).mean()
    policy = {metric: value for name, _, metric, value in carrier.card.metrics if name == "policy"}
    assert 0 < policy["gain_low"] < gain < policy["gain_high"]


def test_an_order_has_one_mode_and_its_figures_depend_on_no_later_order_and_no_partitioning(choices, spark):
    future = pd.concat([FUTURE, FUTURE.head(50)]).sort_values("order_time").astype({"order_time": str})
    whole = choices(future)
    assert len(whole) == 2 * len(FUTURE)
    earlier = choices(spark.createDataFrame(future[future.order_time < "2026-02-15"]).repartition(5))
    pd.testing.assert_frame_equal(
        earlier, whole[whole.order_id.isin(earlier.order_id)].reset_index(drop=True), atol=1e-4
    )


def test_unconstrained_rate_gives_on_time_rate_of_cheapest_modes(choices):
    truck, plane = (delivery_truth(FUTURE, np.full(len(FUTURE), mode)) for mode in ("Truck", "Plane"))
    expected = np.where((plane[2] < truck[2]) & (FUTURE.sku != "FUEL"), plane[1], truck[1]).mean()
    actual = choices(late_cost=None, on_time_rate=0.01).query("chosen").p_on_time.mean()
    assert actual == pytest.approx(expected, abs=0.02)


def test_required_rate_is_reached_and_exceeded_by_at_most_one_order(choices):
    chosen = choices(late_cost=None, on_time_rate=0.9).query("chosen").merge(FUTURE)
    assert 0.9 <= chosen.p_on_time.mean() <= 0.9 + 1 / len(FUTURE)
    assert delivery_truth(chosen, chosen["mode"])[1].mean() == pytest.approx(0.9, abs=0.02)


def test_own_promise_grades_each_mode_against_its_usual_promise(choices):
    kept, own = (
        choices(own_promise=own).merge(FUTURE).query("mode == 'Truck' and promised_days == 1") for own in (False, True)
    )
    assert kept.p_on_time.mean() == pytest.approx(delivery_truth(kept, kept["mode"])[1].mean(), abs=0.05)
    assert own.p_on_time.mean() == pytest.approx(
        delivery_truth(own.assign(promised_days=3), own["mode"])[1].mean(), abs=0.05
    )


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ("Days", "'Days' is days, an outcome"),
        ("status", "'status' alone tells whether an order is late"),
        ("signed", "'signed' alone tells the days"),
    ],
)
def test_a_feature_that_gives_the_outcome_away_is_refused_by_name(create_inputs, feature, message):
    log = LOG.head(600).assign(status=lambda log: np.where(log.days > log.promised_days, "Late", "Fine"))
    log["signed"] = (log.order_time + pd.to_timedelta(log.days, "D")).dt.strftime("%d/%m/%Y")
    with pytest.raises(shipcast.ConfigError, match=message):
        read_shipment_history(create_inputs({"delivery": {"features": {"order": ["weight", feature]}}}, shipments=log))


def test_a_telling_feature_is_kept_when_it_is_known_in_advance(create_inputs):
    log = LOG.head(600).assign(booked=lambda log: log.days)
    settings = {"features": {"order": ["booked"]}, "known_in_advance": "Booked"}
    assert len(read_shipment_history(create_inputs({"delivery": settings}, shipments=log)).orders) == 600


def test_a_log_without_overlap_or_lanes_says_so_and_withholds_lane_figures(spark, forecast):
    log = LOG.head(1500).assign(mode=lambda log: np.where(log.ship_option == "Air", "Plane", "Truck"))
    model = trained_on(spark, log.drop(columns=["fc", "zip"]), DELIVERY)
    assert "no overlap" in model.card.findings[0]
    tables = forecast(future_orders=orders(3), delivery=(model, DELIVERY))
    assert tables["node_drain"][["expected_late_units", "expected_shipping_cost"]].isna().all(axis=None)
    assert "withheld" in tables.notes


def test_the_chain_from_mode_to_fc_to_late_units_and_cost(forecast, carrier):
    stock = pd.concat(inventory(0, sku, EWR=999, LAX=999) for sku in ITEMS.sku)
    scenarios = {
        "far": {"close": "EWR", "closed_stock": "stranded"},
        "far and best modes": {"include": "far", "mode_policy": True},
    }
    tables = forecast(
        scenarios,
        ("lane_flow",),
        future_orders=pd.concat([orders(100), orders(50, on=1, ship_option="Air")]),
        inventory=stock,
        delivery=(carrier, DELIVERY | {"late_cost": 0}),
    )
    sums = tables["node_drain"].groupby(["scenario", "day"])[["expected_late_units", "expected_shipping_cost"]].sum()
    late, cost = sums.expected_late_units, sums.expected_shipping_cost
    # From Los Angeles a truck is always late. The forecast uses the log's mix of modes and parcels, in which three of
    # the four SKUs are flown for 25% of Ground orders and 70% of Air ones.
    truck, plane = 5 + KM.LAX["10001"] / 1000, 9 + (1 + 4 + 9) / 3
    ground_truck_rate, air_truck_rate = 1 - 0.75 * 0.25, 1 - 0.75 * 0.7
    assert late["base", 0] < 10
    assert late["far", 0] == pytest.approx(100 * ground_truck_rate, abs=8)
    # The mix at this distance rests on the few Air orders that went as far, so allow two binomial standard errors.
    logged_km = KM.stack()[pd.MultiIndex.from_frame(LOG[["zip", "fc"]])].to_numpy()
    far_air_count = ((logged_km > 3000) & (LOG.ship_option == "Air")).sum()
    assert late["far", 1] / 50 == pytest.approx(air_truck_rate, abs=2 * np.sqrt(0.25 / far_air_count))
    expected_cost = 100 * (ground_truck_rate * truck + (1 - ground_truck_rate) * plane)
    assert cost["far", 0] == pytest.approx(expected_cost, rel=0.08)
    # With no price on lateness, the policy sends everything by truck.
    assert late["far and best modes"].tolist() == pytest.approx([100, 50], rel=0.03)
    assert cost["far and best modes"].tolist() == pytest.approx([100 * truck, 50 * truck], rel=0.05)
    assert set(tables["lane_flow"].query("scenario == 'far and best modes'").ship_option) == {"Ground"}


def test_unrouted_orders_keep_late_risk_of_longest_lanes(choices):
    """A truck misses a three-day promise only beyond 2,000 km, which few logged orders travel."""
    ground_orders = LOG.query("promised_days == 3")
    expected = delivery_truth(ground_orders, np.full(len(ground_orders), "Truck"))[1].mean()
    rows = choices(FUTURE.drop(columns="fc")).merge(FUTURE).query("mode == 'Truck' and promised_days == 3")
    # Each stratum of distances counts as its median, so the error is at most half of the one that holds 2,000 km.
    assert rows.p_on_time.mean() == pytest.approx(expected, abs=DISTANCE_WEIGHTS[2] / 2)
    assert expected < 1 - DISTANCE_WEIGHTS[2] / 2


def test_high_late_cost_makes_policy_fly_distant_orders(forecast, carrier):
    tables = forecast(
        {"far": {"close": "EWR", "closed_stock": "stranded", "mode_policy": True}},
        ("lane_flow",),
        future_orders=orders(100),
        inventory=pd.concat(inventory(0, sku, EWR=999, LAX=999) for sku in ITEMS.sku),
        delivery=(carrier, DELIVERY | {"late_cost": 99}),
    )
    drain = tables["node_drain"].query("scenario == 'far'")
    assert drain.expected_late_units.sum() < 5
    assert drain.expected_shipping_cost.sum() == pytest.approx(100 * (9 + ITEMS.weight[0]), rel=0.05)
    assert set(tables["lane_flow"].query("scenario == 'far'").ship_option) == {"Air"}


@pytest.mark.parametrize("name", ["scms", "oas"])
def test_the_example_configs_read_the_public_files_as_they_are(name, public_data, spark):
    config = shipcast.load_config(Path(__file__).parents[1] / "examples" / name / "shipcast.toml")
    with Inputs(spark, config, {}) as inputs:
        history = read_shipment_history(inputs)
    assert len(history.log.modes) == 4
    assert history.promise_follows_mode == (name == "oas")
