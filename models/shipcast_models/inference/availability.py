"""Average a line's probabilities over whether its candidates have run out or are full when it arrives.

A snapshot shows the start of a day. Without feedback, nothing tells which candidates are left later on, and a model
that assumes all of them gives a near-zero probability to the FC that steps in.
"""

import numpy as np

from shipcast_models.inference.compilation import compile_function
from shipcast_models.inference.line_encoder import TIME_SLOT_COUNT
from shipcast_models.inference.weights import AvailabilityRates

SLOTS_PER_PERIOD = 6
PERIOD_COUNT = TIME_SLOT_COUNT // SLOTS_PER_PERIOD
MIN_REMAINING_PROBABILITY = 1e-5


@compile_function(error_model="numpy")
def average_probabilities(
    rates: AvailabilityRates,
    offsets: np.ndarray,
    fc_index: np.ndarray,
    weights: np.ndarray,
    stock_levels: np.ndarray,
    time_slot_indexes: np.ndarray,
) -> np.ndarray:
    """Return each pair's probability. `offsets` and `time_slot_indexes` are by line, and the rest by pair."""
    stockout_rates, full_rates = rates
    availability = np.empty(len(weights))
    for line_index in range(len(offsets) - 1):
        period_index = np.uint32(time_slot_indexes[line_index] // SLOTS_PER_PERIOD)
        for pair in range(np.uint64(offsets[line_index]), np.uint64(offsets[line_index + 1])):
            in_stock = 1.0 - stockout_rates[period_index, stock_levels[pair]]
            availability[pair] = in_stock * (1.0 - full_rates[period_index, np.uint32(fc_index[pair])])
    return average_over_availability(offsets, weights, availability)


@compile_function(error_model="numpy")
def average_over_availability(offsets: np.ndarray, weights: np.ndarray, availability: np.ndarray) -> np.ndarray:
    """Return each pair's probability, given the probability that it is available.

    Either the best candidate is available, and competes with the others, or it is removed and the next is best.
    """
    probabilities = np.zeros(len(weights))
    max_count = np.diff(offsets).max() if len(weights) else 0
    # Both are zero for a candidate that has been removed.
    remaining_weights = np.empty(max_count)
    available_weights = np.empty(max_count)
    for line_index in range(len(offsets) - 1):
        start = np.uint64(offsets[line_index])
        count = np.uint64(offsets[line_index + 1]) - start
        best = np.uint64(0)
        best_weight = 0.0
        for column in range(count):
            weight = weights[start + column]
            remaining_weights[column] = weight
            available_weights[column] = weight * availability[start + column]
            best = np.uint64(column) if weight > best_weight else best
            best_weight = max(best_weight, weight)
        remaining_probability = 1.0
        # What each candidate that has not been removed gets for each unit of its available weight.
        total_scale = 0.0
        while remaining_probability > 0 and best_weight > 0:
            available_best_weight = available_weights[best]
            remaining_weights[best] = available_weights[best] = 0
            other_weight = 0.0
            next_best = np.uint64(0)
            next_weight = 0.0
            for column in range(count):
                other_weight += available_weights[column]
                next_best = np.uint64(column) if remaining_weights[column] > next_weight else next_best
                next_weight = max(next_weight, remaining_weights[column])
            # The line ships from somewhere, so the last candidate takes all that is left.
            is_last = other_weight == 0 or remaining_probability < MIN_REMAINING_PROBABILITY
            probability = remaining_probability * (1.0 if is_last else available_best_weight / best_weight)
            scale = probability / (best_weight + other_weight)
            probabilities[start + best] = total_scale * available_best_weight + scale * best_weight
            total_scale += scale
            remaining_probability -= probability
            best, best_weight = next_best, next_weight
        for column in range(count):
            probabilities[start + column] += total_scale * available_weights[column]
    return probabilities
