"""Divide each line's units among its candidates, in time order, within stock and within the day's capacity.

What is reported is what leaves the ledger, so no FC is ever reported to ship stock that it does not have.
"""

from typing import NamedTuple

import numpy as np

from shipcast.engine.candidates import get_required_stock
from shipcast.engine.order_batch import OrderBatch
from shipcast.engine.queues import Queue, get_available_capacity, record_overflow, reserve_capacity
from shipcast_models.inference.compilation import compile_function

REASONS = ("unknown zip", "no eligible fc", "out of stock", "no capacity")
UNKNOWN_ZIP, NO_ELIGIBLE_FC, OUT_OF_STOCK, NO_CAPACITY = range(len(REASONS))
EPSILON = 1e-9
# A candidate that is less probable than this does not make its line ship whole from one FC.
MIN_DRAW_PROBABILITY = 0.05
FASTMATH_FLAGS = {"reassoc", "nsz", "arcp", "contract"}


class Allocation(NamedTuple):
    """`units` and `draw_probabilities` are by pair, `unfulfilled_units` is by reason, and the others are by FC.

    Attributes:
        draw_probabilities: For a line that went whole to one FC by a draw, what it was drawn from, and otherwise
            zero. It is empty if no line is scarce.
        load_sensitivity: How fast the FC's load falls with its price.
        unconstrained_units: The FC's load with its own price and capacity lifted.
        overflow_out_units: Units that went elsewhere or nowhere because the FC was full.
        overflow_in_units: Units that came because other FCs were full.
    """

    units: np.ndarray
    draw_probabilities: np.ndarray
    load: np.ndarray
    load_sensitivity: np.ndarray
    unconstrained_units: np.ndarray
    single_candidate_units: np.ndarray
    overflow_out_units: np.ndarray
    overflow_in_units: np.ndarray
    unfulfilled_units: np.ndarray


@compile_function(error_model="numpy", fastmath=FASTMATH_FLAGS)
def allocate(
    batch: OrderBatch,
    on_hand: np.ndarray,
    capacity: np.ndarray,
    price_factors: np.ndarray,
    is_trial: bool,
    queue: Queue | None,
) -> Allocation:
    """Allocate the lines and, with feedback, subtract their units from `on_hand`, shape (positions,).

    Args:
        capacity: Units, shape (fcs,).
        price_factors: exp(-price), shape (fcs,).
        is_trial: Allocate only the scarce lines, and compute only `load` and `load_sensitivity`.
        queue: If given, it sets `capacity` and `price_factors` for each line, and the line is reserved in it.
    """
    offsets, fc_indexes, position_indexes, weights, is_supplied = batch[:5]
    line_units, multipliers, uniforms, is_scarce, has_eligible_fc, has_feedback = batch[5:]
    fc_count = len(capacity)
    has_scarce_lines = is_scarce.any()
    allocated = np.zeros(len(fc_indexes))
    draw_probabilities = np.zeros(len(fc_indexes) if has_scarce_lines and not is_trial else 0)
    load, sensitivity, extra_units, single_candidate_units, overflow_out, overflow_in = np.zeros((6, fc_count))
    unfulfilled = np.zeros(len(REASONS))
    # By position: what it would have shipped beyond its load, which it could not have shipped twice.
    forgone_units = np.zeros(len(on_hand) if has_scarce_lines and not is_trial else 0)
    # By candidate of the current line.
    base_weights, priced_weights, stock = np.empty((3, fc_count))
    capacity = capacity.copy()
    for line in range(len(line_units)):
        units = line_units[line]
        amount = units * multipliers[line]
        if amount == 0 or (is_trial and not is_scarce[line]):
            continue
        start = np.uint64(offsets[line])
        count = np.uint64(offsets[line + 1]) - start
        if is_scarce[line]:
            required_units = get_required_stock(units, True)
            for column in range(count):
                pair = start + column
                stock[column] = np.inf if is_supplied[pair] else max(on_hand[np.uint32(position_indexes[pair])], 0.0)
                base_weights[column] = weights[pair] * min(stock[column], 1.0) * (stock[column] >= required_units)
        else:
            for column in range(count):
                stock[column] = np.inf
                base_weights[column] = weights[start + column]
        if queue is not None:
            for column in range(count):
                if base_weights[column] > 0:
                    fc = np.uint32(fc_indexes[start + column])
                    capacity[fc], price_factors[fc] = get_available_capacity(queue, line, fc, amount)
        base_total = 0.0
        priced_total = 0.0
        candidate_count = 0
        for column in range(count):
            fc = np.uint32(fc_indexes[start + column])
            priced_weights[column] = base_weights[column] * price_factors[fc] if capacity[fc] > EPSILON else 0.0
            base_total += base_weights[column]
            priced_total += priced_weights[column]
            candidate_count += base_weights[column] > 0
        is_constrained = priced_total < base_total * (1 - EPSILON)
        remaining_units = amount
        remaining_total = priced_total
        if is_scarce[line] and units > 1 and priced_total > 0:
            # Fractions of a scarce SKU would leave every FC just short of the next whole line.
            winner = _draw_if_short(priced_weights[:count], stock, units, uniforms[line])
            if winner >= 0:
                if not is_trial:
                    draw_probabilities[start : start + count] = priced_weights[:count] / priced_total
                fc = np.uint32(fc_indexes[offsets[line] + winner])
                drawn_units = min(amount, stock[winner], capacity[fc])
                allocated[offsets[line] + winner] = drawn_units
                remaining_units -= drawn_units
                stock[winner] -= drawn_units
                capacity[fc] -= drawn_units
        while remaining_units > EPSILON * amount and remaining_total > 0:
            scale = remaining_units / remaining_total
            remaining_units = 0.0
            remaining_total = 0.0
            for column in range(count):
                fc = np.uint32(fc_indexes[start + column])
                pair_units = priced_weights[column] * scale
                max_units = min(stock[column], capacity[fc])
                if pair_units > max_units:
                    is_constrained |= capacity[fc] < stock[column]
                    remaining_units += pair_units - max_units
                    pair_units = max_units
                    priced_weights[column] = 0.0
                stock[column] -= pair_units
                capacity[fc] -= pair_units
                allocated[start + column] += pair_units
                remaining_total += priced_weights[column]
        for column in range(count):
            fc = np.uint32(fc_indexes[start + column])
            pair_units = allocated[start + column]
            load[fc] += pair_units
            sensitivity[fc] += pair_units * (1 - pair_units / amount)
            if has_feedback:
                position = np.uint32(position_indexes[start + column])
                on_hand[position] = stock[column] if stock[column] < np.inf else on_hand[position] - pair_units
            if queue is not None and pair_units > 0:
                reserve_capacity(queue, line, fc, pair_units, price_factors[fc])
        if is_trial:
            continue

        rejected_units = 0.0
        if remaining_units > 0:
            reason = OUT_OF_STOCK if has_eligible_fc[line] else NO_ELIGIBLE_FC
            for column in range(count):
                has_stock = base_weights[column] > 0 and stock[column] > EPSILON
                if has_stock and capacity[np.uint32(fc_indexes[start + column])] <= EPSILON:
                    reason = NO_CAPACITY
                    rejected_units = remaining_units
                    is_constrained = True
            unfulfilled[reason] += remaining_units
        if candidate_count == 1:
            fc = np.uint32(fc_indexes[offsets[line] + base_weights[:count].argmax()])
            single_candidate_units[fc] += amount if is_constrained else amount - remaining_units
        if not is_constrained:
            continue
        unconstrained_scale = amount / base_total
        rerouted_units = -rejected_units
        gained_units = 0.0
        for column in range(count):
            fc = np.uint32(fc_indexes[start + column])
            weight = base_weights[column]
            pair_units = allocated[start + column]
            gained_units += max(pair_units - weight * unconstrained_scale, 0.0)
            if (price_factors[fc] < 1 or capacity[fc] <= EPSILON) and weight > 0:
                other_weights = max(priced_total - (weight * price_factors[fc] if pair_units > 0 else 0.0), 0.0)
                extra = max(amount * weight / (weight + other_weights) - pair_units, remaining_units)
                if is_scarce[line]:
                    position = np.uint32(position_indexes[start + column])
                    extra = max(min(extra, stock[column] - forgone_units[position]), 0.0)
                    forgone_units[position] += extra
                extra_units[fc] += extra
                overflow_units = min(extra, max(weight * unconstrained_scale - pair_units, 0.0))
                overflow_out[fc] += overflow_units
                rerouted_units += overflow_units
                if queue is not None:
                    record_overflow(queue, line, fc, extra)
        if rerouted_units > 0 and gained_units > 0:
            fraction = min(rerouted_units / gained_units, 1.0)
            for column in range(count):
                gain = max(allocated[start + column] - base_weights[column] * unconstrained_scale, 0.0)
                overflow_in[np.uint32(fc_indexes[start + column])] += gain * fraction
    return Allocation(
        allocated,
        draw_probabilities,
        load,
        sensitivity,
        load + extra_units,
        single_candidate_units,
        overflow_out,
        overflow_in,
        unfulfilled,
    )


@compile_function()
def _draw_if_short(weights: np.ndarray, stock: np.ndarray, units: float, uniform: float) -> int:
    """Return the drawn candidate if a probable one holds less than two lines' worth, and otherwise -1."""
    total = weights.sum()
    is_short = False
    winner = -1
    cumulative_weight = 0.0
    for column in range(len(weights)):
        is_short |= weights[column] > MIN_DRAW_PROBABILITY * total and stock[column] < 2 * units
        if cumulative_weight <= uniform * total and weights[column] > 0:
            winner = column
        cumulative_weight += weights[column]
    return winner if is_short else -1
