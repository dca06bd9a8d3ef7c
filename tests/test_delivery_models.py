"""The delivery model's arithmetic, without Spark."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shipcast_models.delivery.day_bins import DayBins
from shipcast_models.delivery.decisions import late_cost_for, most_profitable
from shipcast_models.delivery.networks import Shape
from shipcast_models.delivery.outcomes import OutcomeModel, Outlook
from shipcast_models.delivery.policy_value import Promises, doubly_robust_value, simulated_value
from shipcast_models.delivery.shipments import Features, Shipments

SHAPE = Shape(vocabulary=3, codes=[1, 0, 0, 0], numbers=[0, 0, 0, 0], pool=1, modes=2)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def shipments_of(mode, promise, days, age=None):
    count = len(mode)
    age = np.full(count, 9999) if age is None else age
    features = Features(torch.ones(count, 1, dtype=torch.long), torch.zeros(count, 0), torch.zeros(count, 1))
    unknown = np.full(count, np.nan)
    return Shipments(features, mode, promise, np.minimum(days, age), days <= age, age, unknown, unknown)


def learned(shipments, usual_promise, device="cpu"):
    torch.manual_seed(0)
    model = OutcomeModel(SHAPE, DayBins.fit(shipments, usual_promise)).to(device)
    model.learn_days(shipments.take(slice(0, None, 2)), shipments.take(slice(1, None, 2)), 12)
    return model.outlook(shipments.features.take(slice(1)))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_parcels_and_ocean_freight_together_with_a_third_of_the_freight_still_at_sea(device):
    random = np.random.default_rng(0)
    mode = random.integers(0, 2, 8000)
    days = np.where(mode, random.integers(60, 141, 8000), random.integers(1, 4, 8000))
    shipments = shipments_of(mode, np.where(mode, 100, 2), days, age=random.integers(0, 300, 8000))
    assert shipments.days[shipments.delivered & (mode == 1)].mean() < 98.5
    outlook, promise = learned(shipments, [2, 100], device), np.array([[2, 100]])
    assert outlook.on_time(promise)[0] == pytest.approx([2 / 3, 41 / 81], abs=0.03)
    assert outlook.bins.mean_days(outlook.days, promise)[0] == pytest.approx([2, 100], rel=0.025)
    assert outlook.on_time(np.array([[30]]))[0] == pytest.approx([1, 0], abs=0.01)


def test_a_promise_set_order_by_order_is_counted_from():
    random = np.random.default_rng(1)
    promise = random.integers(20, 200, 3000)
    outlook = learned(
        shipments_of(np.arange(3000) // 2 % 2, promise, promise + random.choice([-3, 0, 0, 9], 3000)), [50, 50]
    )
    for days in (25, 190):
        assert outlook.on_time(np.array([[days]]))[0] == pytest.approx([0.75, 0.75], abs=0.04)


@given(st.integers(0, 2**32), st.sampled_from([3, 400]))
def test_any_weights_give_a_distribution_in_which_a_longer_promise_is_never_harder(seed, longest):
    random = np.random.default_rng(seed)
    mode, usual = np.arange(50) % 2, random.integers(0, longest, 2)
    shipments = shipments_of(mode, usual[mode], random.integers(0, longest, 50))
    torch.manual_seed(seed)
    outlook = OutcomeModel(SHAPE, DayBins.fit(shipments, usual.tolist())).outlook(shipments.features.take(slice(1)))
    assert np.allclose(outlook.days.sum(axis=2), 1, atol=1e-4)
    on_time = np.array([outlook.on_time(np.array([[days]]))[0] for days in range(0, 2 * longest, 1 + longest // 20)])
    assert (np.diff(on_time, axis=0) >= -1e-6).all()
    assert np.allclose(
        outlook.on_time(usual[None])[0] + (outlook.days[0] * outlook.bins.is_risky).sum(axis=1), 1, atol=1e-4
    )


def outlook_of(first_day, propensity, cost=0.0):
    """Days are 1 or 3."""
    bins = DayBins(False, [1, 2, 3], [1, 1, 1], [1, 3])
    days = np.stack([first_day, 0 * first_day, 1 - first_day], axis=2)
    return Outlook(bins, days, cost + 0 * first_day, propensity, np.ones(first_day.shape, bool))


@pytest.mark.parametrize("follow_mode", [False, True])
def test_the_doubly_robust_value_is_right_where_the_simulator_is_wrong(follow_mode):
    random, count = np.random.default_rng(2), 200_000
    far = random.random(count) < 0.5
    quick = np.where(far[:, None], [0.7, 0.1], [0.9, 0.5])
    propensity = np.where(far[:, None], [0.8, 0.2], [0.3, 0.7])
    mode = (random.random(count) < propensity[:, 1]).astype(int)
    promise = np.array([1, 3])[mode] if follow_mode else random.choice([1, 3], count)
    shipments = shipments_of(mode, promise, np.where(random.random(count) < quick[np.arange(count), mode], 1, 3))

    def policy(promise, _):
        return (promise == 1).astype(int)

    graded = (
        policy,
        shipments,
        outlook_of(np.full((count, 2), 0.99), propensity),
        Promises(np.array([1, 3]), follow_mode, False),
    )
    truth = np.where(promise == 1, quick[:, 1], 1).mean()
    assert doubly_robust_value(*graded).on_time.mean() == pytest.approx(truth, abs=0.01)
    assert simulated_value(*graded).on_time.mean() > truth + 0.25


def test_a_rate_is_reached_by_upgrading_the_cheapest_orders_first():
    on_time = np.tile([1.0, 0.0], (10, 1))
    outlook = outlook_of(on_time, on_time, cost=np.stack([np.arange(1.0, 11), np.zeros(10)], axis=1))
    late_cost, reached = late_cost_for(0.3, outlook, on_time)
    assert (late_cost, reached) == pytest.approx((3, 0.3), rel=1e-3)
    assert most_profitable(outlook, on_time, late_cost).tolist() == [0] * 3 + [1] * 7


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_update_follows_change_in_latest_orders(device):
    """In the last quarter, the first mode's on-time rate rises from 0.5 to 0.8, and its cost from 10 to 12."""
    random = np.random.default_rng(3)
    mode = np.arange(12_000) % 2
    is_changed = (np.arange(12_000) >= 9_000) & (mode == 0)
    days = np.where(random.random(12_000) < np.where(is_changed, 0.8, 0.5), 2, 3)
    costs = np.where(is_changed, 12, 10) * random.uniform(0.9, 1.1, 12_000)
    shipments = replace(shipments_of(mode, np.full(12_000, 2), days), cost=costs)
    train, validation = shipments.take(slice(8_000)), shipments.take(slice(8_000, 9_000))
    torch.manual_seed(0)
    model = OutcomeModel(SHAPE, DayBins.fit(train, [2, 2])).to(device)
    for learn in (model.learn_days, model.learn_costs, model.learn_evidence):
        learn(train, validation, 6)
    model.update(shipments)
    outlook = model.outlook(shipments.features.take(slice(1)))
    assert outlook.on_time(np.array([[2]]))[0] == pytest.approx([0.8, 0.5], abs=0.04)
    assert outlook.cost[0] == pytest.approx([12, 10], rel=0.02)
