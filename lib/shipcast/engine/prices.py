"""Price each full FC, so that the lines with a good second choice are the ones that go elsewhere."""

import numpy as np

from shipcast.engine.allocation import FASTMATH_FLAGS, Allocation, allocate
from shipcast.engine.order_batch import OrderBatch
from shipcast_models.inference.compilation import compile_function

MAX_ROUND_COUNT = 16
TOLERANCE = 0.004
INITIAL_MAX_STEP = 4.0
MAX_PRICE = 200.0


class ShadowPrices:
    """One scenario's prices in one bucket. Each day starts from the last day's, which saves most of the rounds."""

    def __init__(self, fc_count: int, max_round_count: int = MAX_ROUND_COUNT) -> None:
        self._prices = np.zeros(fc_count)
        self._max_round_count = max_round_count

    def allocate_within(self, batch: OrderBatch, on_hand: np.ndarray, capacity: np.ndarray) -> Allocation:
        """Allocate as `allocate` does, which enforces `capacity` whether or not the prices converge."""
        can_bind = batch.has_feedback and (capacity < batch.units @ batch.multiplier)[capacity > 0].any()
        prices = self._search_prices(batch, on_hand, capacity) if can_bind else np.zeros(len(capacity))
        return allocate(batch, on_hand, capacity, np.exp(-prices), False, None)

    def _search_prices(self, batch: OrderBatch, on_hand: np.ndarray, capacity: np.ndarray) -> np.ndarray:
        """Take Newton steps for each FC, and halve a step that changes direction."""
        is_limited = (capacity > 0) & np.isfinite(capacity)
        # A target slightly above capacity lets the capacity, and not the price, stop the last units.
        targets = np.where(is_limited, capacity, 1) * (1 + TOLERANCE)
        prices = self._prices * is_limited
        max_steps = np.full(len(capacity), INITIAL_MAX_STEP)
        last_steps = np.zeros(len(capacity))
        for _ in range(self._max_round_count):
            load, sensitivity = _estimate_loads(batch, on_hand, np.exp(-prices) * (capacity > 0))
            excess = (load - targets) * is_limited
            # When an FC's load no longer responds to its price, only the capacity can cut it.
            is_responsive = (sensitivity > TOLERANCE * targets / 4) | (prices < 2 * INITIAL_MAX_STEP)
            is_over = (excess > TOLERANCE * targets) & is_responsive
            is_under = (excess < -TOLERANCE * targets) & (prices > 0)
            if not (is_over | is_under).any():
                break
            steps = excess / np.maximum(sensitivity, 1e-9) * (is_responsive | (excess < 0))
            max_steps = np.where(
                steps * last_steps < 0, np.abs(last_steps) / 2 + 0.05, np.minimum(max_steps * 1.5, 4 * INITIAL_MAX_STEP)
            )
            last_steps = np.clip(prices + np.clip(steps, -max_steps, max_steps), 0, MAX_PRICE) - prices
            prices = prices + last_steps
        # Where the whole network is full, all prices rise together, and only their differences have an effect.
        self._prices = np.minimum(prices, 4 * INITIAL_MAX_STEP)
        return prices


def _estimate_loads(batch: OrderBatch, on_hand: np.ndarray, price_factors: np.ndarray) -> np.ndarray:
    """Return the load and its sensitivity without any capacity, in shape (2, fcs)."""
    sums = _sum_independent_lines(batch, price_factors)
    if batch.is_scarce.any():
        trial = allocate(batch, on_hand.copy(), np.full(len(price_factors), np.inf), price_factors, True, None)
        sums += [trial.load, trial.load_sensitivity]
    return sums


@compile_function(error_model="numpy", fastmath=FASTMATH_FLAGS)
def _sum_independent_lines(batch: OrderBatch, price_factors: np.ndarray) -> np.ndarray:
    """Sum the lines that are not scarce, which do not affect each other."""
    offsets, fc_indexes, weights = batch.offsets, batch.fc_index, batch.weight
    amounts = batch.units * batch.multiplier * ~batch.is_scarce
    sums = np.zeros((len(price_factors), 2))
    priced_weights = np.empty(len(price_factors))
    for line in np.flatnonzero(amounts):
        start = np.uint64(offsets[line])
        count = np.uint64(offsets[line + 1]) - start
        total = 0.0
        for column in range(count):
            priced_weights[column] = weights[start + column] * price_factors[np.uint32(fc_indexes[start + column])]
            total += priced_weights[column]
        scale = 1 / total if total > 0 else 0.0
        amount = amounts[line]
        for column in range(count):
            fc = np.uint32(fc_indexes[start + column])
            probability = priced_weights[column] * scale
            sums[fc, 0] += amount * probability
            sums[fc, 1] += amount * probability * (1 - probability)
    return sums.T.copy()
