"""Weight a line's candidates by where the earlier lines of its basket may have gone.

Each line computes this in its own bucket, with its own scores standing in for the other lines'. It tries each probable
FC of the first line, and draws the FCs of the lines in between.
"""

import numpy as np

from shipcast.engine.order_batch import OrderBatch
from shipcast_models.inference.basket_terms import MATES, basket_code
from shipcast_models.inference.compilation import compile_function

FIRST_LINE_SAMPLE_SIZE = 12
GOLDEN_RATIO = 0.6180339887498949
# If the line ships from a pair's FC: the probability that it shares an earlier line's parcel, that an earlier line
# ships at all, and that it is the first to split the order.
P_CONSOLIDATED, P_PRIOR_LINE_SHIPS, P_FIRST_SPLIT = range(3)


@compile_function(error_model="numpy")
def apply_basket_weights(
    batch: OrderBatch,
    unmasked_weights: np.ndarray,
    on_hand: np.ndarray,
    line_positions: np.ndarray,
    sku_rows: np.ndarray,
    is_in_stock: np.ndarray,
    multipliers: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's new weight, and its probabilities in shape (3, pairs).

    Args:
        unmasked_weights: By pair, also where the FC is no candidate, since it may be an earlier line's.
        line_positions: Each line's index within its basket.
        sku_rows: As in `BasketLines`, as is `is_in_stock` for one scenario.
        multipliers: By basket code.
    """
    weights = batch.weight.copy()
    probabilities = np.zeros((3, len(weights)))
    fc_count = is_in_stock.shape[1]
    # By candidate of the current line.
    in_stock_bits = np.zeros(fc_count, np.int64)
    has_parcel = np.zeros(fc_count, np.bool_)
    availability, first_weights, step_weights, mean_probabilities = np.zeros((4, fc_count))
    for line in np.flatnonzero(sku_rows[:, 0] >= 0):
        start = batch.offsets[line]
        count = batch.offsets[line + 1] - start
        position = line_positions[line]
        line_weights = unmasked_weights[start : start + count]
        basket_size = 0
        while basket_size < MATES and sku_rows[line, basket_size] >= 0:
            basket_size += 1
        for column in range(count):
            pair = start + column
            stock = 1.0 if batch.is_supplied[pair] else min(on_hand[batch.position_index[pair]], 1.0)
            availability[column] = stock if weights[pair] > 0 else 0.0
            in_stock_bits[column] = 0
            has_parcel[column] = False
            mean_probabilities[column] = 0.0
            for other in range(basket_size):
                if other == position:
                    has_stock = availability[column] * weights[pair] >= 0.499 * line_weights[column]
                else:
                    has_stock = is_in_stock[sku_rows[line, other], batch.fc_index[pair]]
                in_stock_bits[column] |= has_stock << other
        # The first line is the earliest one that some FC has in stock.
        first_line = -1
        first_total = 0.0
        while first_line + 1 < min(position, basket_size) and first_total == 0:
            first_line += 1
            first_total = _weigh_line(
                first_weights, line_weights, in_stock_bits, has_parcel, first_line, basket_size, multipliers
            )
        if first_total == 0:
            for column in range(count):
                weights[start + column] *= multipliers[basket_code(in_stock_bits[column], position, basket_size, False)]
            continue
        root_total = 0.0
        first_candidate_count = 0
        for column in range(count):
            root_total += np.sqrt(first_weights[column])
            first_candidate_count += first_weights[column] > 0
        # Systematic sampling by the root of the probability always includes the probable FCs, and sometimes the others.
        cumulative_inclusion = batch.uniform[line]
        uniform = batch.uniform[line]
        for first_column in range(count):
            inclusion = 1.0 if first_weights[first_column] > 0 else 0.0
            if first_candidate_count > FIRST_LINE_SAMPLE_SIZE:
                inclusion = min(1.0, FIRST_LINE_SAMPLE_SIZE * np.sqrt(first_weights[first_column]) / root_total)
            cumulative_inclusion += inclusion
            if cumulative_inclusion < 1:
                continue
            cumulative_inclusion -= 1
            has_parcel[:count] = False
            has_parcel[first_column] = True
            parcel_count = 1
            for other in range(first_line + 1, min(position, basket_size)):
                uniform = (uniform + GOLDEN_RATIO) % 1
                threshold = uniform * _weigh_line(
                    step_weights, line_weights, in_stock_bits, has_parcel, other, basket_size, multipliers
                )
                for column in range(count):
                    threshold -= step_weights[column]
                    if threshold < 0:
                        parcel_count += not has_parcel[column]
                        has_parcel[column] = True
                        break
            total = 0.0
            for column in range(count):
                code = basket_code(in_stock_bits[column], position, basket_size, has_parcel[column])
                step_weights[column] = weights[start + column] * availability[column] * multipliers[code]
                total += step_weights[column]
            if total == 0:
                continue
            first_probability = first_weights[first_column] / first_total / inclusion
            for column in range(count):
                probability = first_probability * (step_weights[column] / total)
                mean_probabilities[column] += probability
                if has_parcel[column]:
                    probabilities[P_CONSOLIDATED, start + column] += probability
                elif parcel_count == 1:
                    probabilities[P_FIRST_SPLIT, start + column] += probability
        for column in range(count):
            if mean_probabilities[column] > 0:
                # The allocation multiplies by the availability again.
                weights[start + column] = mean_probabilities[column] / availability[column]
                probabilities[P_PRIOR_LINE_SHIPS, start + column] = 1
                probabilities[P_CONSOLIDATED, start + column] /= mean_probabilities[column]
                probabilities[P_FIRST_SPLIT, start + column] /= mean_probabilities[column]
    return weights, probabilities


@compile_function(inline="always")
def _weigh_line(
    output: np.ndarray,
    weights: np.ndarray,
    in_stock_bits: np.ndarray,
    has_parcel: np.ndarray,
    position: int,
    basket_size: int,
    multipliers: np.ndarray,
) -> float:
    """Fill `output` with the weights of the basket's line at `position`, and return their sum."""
    total = 0.0
    for column in range(len(weights)):
        output[column] = 0.0
        if in_stock_bits[column] >> position & 1:
            code = basket_code(in_stock_bits[column], position, basket_size, has_parcel[column])
            output[column] = weights[column] * multipliers[code]
        total += output[column]
    return total
