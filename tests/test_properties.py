"""What must hold for any day's lines, stock and capacity."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shipcast.engine.allocation import NO_CAPACITY
from shipcast.engine.order_batch import OrderBatch
from shipcast.engine.positions import StockPositions
from shipcast.engine.prices import MAX_ROUND_COUNT, ShadowPrices
from shipcast.engine.skus import SkuTable
from shipcast.engine.stock_terms import find_scarce_lines
from shipcast.engine.transfers import StockTransfer, TransferEdges
from shipcast.forecast.quotas import split_capacity
from shipcast_models.inference.candidates import Candidates

seeds = st.integers(0, 2**32)


def create_random_day(seed):
    """Return a batch, the stock of each position, which is a SKU's index x FCs + the FC's, and each FC's capacity."""
    random = np.random.default_rng(seed)
    line_count, fc_count, sku_count = random.integers(1, 80), random.integers(1, 7), random.integers(1, 5)
    pairs = Candidates.from_mask(random.random((line_count, fc_count)) < 0.8)
    sku_index = random.integers(0, sku_count, line_count)
    position_index = (sku_index[pairs.line_index] * fc_count + pairs.fc_index).astype(np.int32)
    on_hand = random.choice([0, 0.4, 1, 3, 10, 500], sku_count * fc_count) + 500 * (random.random() < 0.3)
    units = random.choice([1.0, 1, 1, 2, 7], line_count)
    multiplier = random.choice([0, 0.3, 1, 1, 2.5], line_count)
    weight = np.exp(-random.exponential(random.choice([1, 40]), len(position_index)))
    min_stock = np.full(line_count, np.inf)
    np.minimum.at(min_stock, pairs.line_index, on_hand[position_index])
    batch = OrderBatch(
        *pairs,
        position_index=position_index,
        weight=weight * (random.random(len(weight)) < 0.8),
        is_supplied=np.zeros(len(weight), bool),
        units=units,
        multiplier=multiplier,
        uniform=random.random(line_count),
        is_scarce=find_scarce_lines(sku_index, units, multiplier, min_stock),
        has_eligible_fc=np.ones(line_count, bool),
        has_feedback=True,
    )
    return batch, on_hand, random.choice([0, 2.5, 15, np.inf], fc_count)


@given(seeds, st.sampled_from([0, 1, MAX_ROUND_COUNT]))
def test_allocation_conserves_units_within_stock_and_capacity(seed, round_count):
    batch, on_hand, capacity = create_random_day(seed)
    remaining = on_hand.copy()
    allocation = ShadowPrices(len(capacity), round_count).allocate_within(batch, remaining, capacity)
    assert np.isclose(allocation.units.sum() + allocation.unfulfilled_units.sum(), batch.units @ batch.multiplier)
    assert (allocation.units >= 0).all()
    assert (remaining >= 0).all()
    assert np.allclose(on_hand - np.bincount(batch.position_index, allocation.units, len(on_hand)), remaining)
    assert (np.bincount(batch.fc_index, allocation.units, len(capacity)) <= capacity + 1e-9).all()
    assert not allocation.units[batch.weight == 0].any()


@given(seeds)
def test_unconstrained_units_are_between_load_and_stock(seed):
    batch, on_hand, capacity = create_random_day(seed)
    allocation = ShadowPrices(len(capacity)).allocate_within(batch, on_hand.copy(), capacity)
    assert (allocation.load - 1e-9 <= allocation.unconstrained_units).all()
    assert (allocation.unconstrained_units <= batch.units @ batch.multiplier + 1e-6).all()


@given(seeds)
def test_lines_that_are_not_scarce_allocate_as_scarce_ones_do(seed):
    batch, on_hand, capacity = create_random_day(seed)
    actual, expected = (
        ShadowPrices(len(capacity), 0).allocate_within(lines, on_hand.copy(), capacity)
        for lines in (batch, batch._replace(is_scarce=np.ones_like(batch.is_scarce)))
    )
    assert np.allclose(actual.units, expected.units)


@given(seeds)
def test_capacity_is_blamed_only_when_an_fc_is_full(seed):
    batch, on_hand, capacity = create_random_day(seed)
    allocation = ShadowPrices(len(capacity)).allocate_within(batch, on_hand, capacity)
    assert allocation.unfulfilled_units[NO_CAPACITY] == 0 or (allocation.load >= capacity - 1e-6).any()


@given(seeds)
def test_quotas_add_up_to_the_capacity_and_cover_what_fits(seed):
    random = np.random.default_rng(seed)
    requested = random.choice([0, 1, 30.0], (4, 3, 5))
    capacity = random.choice([0, 10, 200, np.inf], (3, 5))
    single_candidate = requested * random.random(requested.shape)
    quotas = split_capacity(capacity, requested, single_candidate)
    assert (quotas >= 0).all()
    assert np.allclose(quotas.sum(axis=0), capacity)
    assert (quotas >= requested - 1e-9)[:, requested.sum(axis=0) <= capacity].all()
    assert (quotas >= single_candidate - 1e-9)[:, single_candidate.sum(axis=0) <= capacity].all()


def apply_transfer(transfer, on_hand, is_hazmat, random):
    """Return the stock after the transfer. Both have shape (SKUs, fcs)."""
    skus = SkuTable()
    skus.add_keys(np.sort(random.integers(0, 2**63, len(on_hand))))
    skus.hazmat[:] = is_hazmat
    positions = StockPositions(on_hand.shape[1])
    position_index = positions.add(*np.nonzero(on_hand))
    edges = TransferEdges(transfer, positions, skus)
    edges.add_sources(np.arange(len(positions)) > 0)
    units = np.bincount(position_index, on_hand[on_hand > 0], len(positions))
    edges.move_units(units, skus.uniform)
    result = np.zeros(on_hand.shape)
    np.add.at(result, (positions.sku_index, positions.fc_index), units)
    return result


@given(seeds, st.sampled_from([0.3, 1.0]))
def test_transfer_keeps_units_whole_and_loses_none(seed, fraction):
    random = np.random.default_rng(seed)
    before = random.integers(0, 9, (20, 4)).astype(float)
    weights = np.array([[0, *random.dirichlet([1, 1, 1])], [0, 0, 1, 0]])
    is_hazmat = random.random(20) < 0.3
    after = apply_transfer(StockTransfer("move", 0, 0, np.inf, weights, True, fraction), before, is_hazmat, random)
    assert np.array_equal(after.sum(axis=1), before.sum(axis=1))
    assert np.array_equal(after, after.round().clip(0))
    assert np.array_equal(after[is_hazmat][:, [1, 3]], before[is_hazmat][:, [1, 3]])
    assert (np.abs(after[:, 0] - (1 - fraction) * before[:, 0]) < 1).all()


@given(seeds)
def test_closure_adds_an_fc_only_for_a_sku_that_no_other_stocks(seed):
    random = np.random.default_rng(seed)
    before = random.choice([0, 0, 0, 50.0], (40, 6))
    weights = np.tile([0, *random.dirichlet([1] * 5)], (2, 1))
    closure = StockTransfer("move", 0, 0, np.inf, weights, True, prefers_stocking_fcs=True)
    after = apply_transfer(closure, before, np.zeros(40, bool), random)
    assert np.array_equal(after.sum(axis=1), before.sum(axis=1))
    new_fc_counts = ((after > 0) & (before == 0)).sum(axis=1)
    assert np.array_equal(new_fc_counts, (before[:, 0] > 0) & ~before[:, 1:].any(axis=1))
