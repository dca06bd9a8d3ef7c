"""An order's lines go together."""

import copy
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from conftest import LOOKUPS
from shipcast.engine.baskets import P_CONSOLIDATED, apply_basket_weights
from shipcast.engine.order_batch import OrderBatch
from shipcast.forecast.forecasting import read_log_and_demand
from shipcast.routing.baskets import logged_baskets
from shipcast_models.inference.basket_terms import BASKET_FEATURES, BASKET_TABLE, MATES
from shipcast_models.inference.candidates import Candidates
from small_network import basket_log, day, inventory, order_log, orders


def features_of(codes):
    return [{name for name, on in zip(BASKET_FEATURES, BASKET_TABLE[code], strict=True) if on} for code in codes]


def test_the_line_with_fewest_holders_leads_and_the_next_sees_where_it_went():
    rows = {name: np.zeros(3, np.int64) for name in ("day", "location_index", "draw", "sku")}
    rows |= {"order": np.array([7, 7, 8]), "fc_index": np.array([1, 1, 0])}
    sizes, codes = logged_baskets(rows, np.array([[1, 1, 1, 0], [0, 1, 0, 1], [1, 1, 1, 1]], np.uint8))
    assert sizes.tolist() == [2, 2, 1]
    assert features_of(codes[1, [1, 3]]) == [{"holds_the_whole_basket", "holds_a_later_line"}, set()]
    assert features_of(codes[0, :3]) == [set(), {"ships_an_earlier_line"}, set()]
    assert not codes[2].any()


@given(st.integers(0, 2**32))
def test_a_second_line_gets_the_sum_over_every_way_to_route_the_order(seed):
    random = np.random.default_rng(seed)
    holds, weight, terms = (
        random.random((2, 5)) < 0.7,
        random.random(5) + 0.01,
        random.normal(0, 2, len(BASKET_FEATURES)),
    )
    holds[:, 0] = True
    pull = dict(zip(BASKET_FEATURES, np.exp(terms), strict=True))
    first = weight * holds[0] * np.where(holds[1], pull["holds_the_whole_basket"] * pull["holds_a_later_line"], 1)
    joint = np.zeros((5, 5))
    for lead, own in product(range(5), range(5)):
        standing = "ships_an_earlier_line" if lead == own else "passed_over_for_an_earlier_line"
        joint[lead, own] = weight[own] * holds[1, own] * (pull[standing] if holds[0, own] else 1)
    joint *= (first / first.sum() / joint.sum(axis=1))[:, None]

    batch = OrderBatch(
        *Candidates.from_mask(np.ones((1, 5), bool)),
        position_index=np.arange(5, dtype=np.int32),
        weight=weight * holds[1],
        is_supplied=np.zeros(5, bool),
        units=np.ones(1),
        multiplier=np.ones(1),
        uniform=random.random(1),
        is_scarce=np.zeros(1, bool),
        has_eligible_fc=np.ones(1, bool),
        has_feedback=True,
    )
    sku_rows = np.array([[0, 1] + [-1] * (MATES - 2)])
    actual, probabilities = apply_basket_weights(
        batch, weight, 9.0 * holds[1], np.ones(1, np.int32), sku_rows, holds, np.exp(BASKET_TABLE @ terms)
    )
    assert np.allclose(actual, joint.sum(axis=0))
    assert np.isclose(actual @ probabilities[P_CONSOLIDATED], joint.trace())


@pytest.mark.parametrize("buckets", [1, 4])
def test_baskets_cross_buckets_and_follow_a_scenarios_stock(forecast, model, buckets):
    network = copy.deepcopy(model.router.network)
    with torch.no_grad():
        network.basket_weights[:] = torch.tensor(
            [6 * (name.startswith(("ships_an", "holds_the"))) for name in BASKET_FEATURES]
        )
    basket = orders(50).assign(order_id=range(50))
    stock = pd.concat([inventory(0, "A", EWR=99, CMH=99), inventory(0, "B", CMH=99, LAX=99), inventory(0, "C", Mdw=99)])
    tables = forecast(
        {
            "stranded": {"close": "CMH", "closed_stock": "stranded"},
            "moved": {"close": {"fc": "CMH", "stock_to": "LAX"}},
        },
        settings={"buckets": buckets},
        model=replace(model, router=replace(model.router, network=network)),
        future_orders=pd.concat([basket, basket.assign(sku="B"), orders(25, sku="C")]),
        inventory=stock,
    )
    assert tables.units().loc[0, ["CMH", "Mdw"]].tolist() == pytest.approx([100, 25], abs=0.01)
    assert tables.units("moved").loc[0, "LAX"] == pytest.approx(100, abs=0.01)
    network = tables["network_drain"].set_index("scenario")[["expected_orders", "expected_parcels", "split_rate"]]
    assert network.to_numpy().ravel() == pytest.approx([75, 75, 0, 75, 125, 2 / 3, 75, 75, 0], abs=0.01)


def test_generated_orders_are_whole_baskets(create_inputs):
    inputs = create_inputs({"forecast": {"days": 35}}, orders=basket_log(), **LOOKUPS)
    lines = read_log_and_demand(inputs)[1].orders.lines.toPandas()
    baskets = lines.groupby("order_id").agg(lines=("sku", "size"), places=("location_index", "nunique"))
    assert (baskets.lines == 2).mean() == pytest.approx(1 / 3, abs=0.02)
    assert (baskets.lines.max(), baskets.places.max()) == (2, 1)


def test_demand_by_sku_gives_parcels(forecast):
    """Only EWR holds stock, so each order is one parcel, and a third of the orders have two one-unit lines."""
    books = order_log(1500).assign(sku="A", units=1, fc="EWR")
    demand = pd.DataFrame({"date": day(0), "sku": ["A", "B"], "units": [300, 100]})
    stock = pd.concat(inventory(-1, sku, EWR=9999) for sku in "AB")
    drain = forecast(orders=pd.concat([books, books[::3].assign(sku="B")]), demand=demand, inventory=stock)[
        "network_drain"
    ]
    assert drain.expected_units.tolist() == pytest.approx([400])
    assert drain.expected_parcels.tolist() == pytest.approx([300], rel=0.02)
