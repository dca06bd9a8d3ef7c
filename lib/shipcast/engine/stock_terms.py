"""Apply the part of the routing model that depends on a scenario's stock."""

from typing import NamedTuple

import numpy as np

from shipcast.engine.candidates import get_required_stock
from shipcast.engine.ledger import StockState
from shipcast.engine.positions import PositionLists
from shipcast_models.inference.compilation import compile_function
from shipcast_models.inference.stock_levels import get_stock_level

# A supplied position that usually holds less than a line needs ships it only if no other FC can.
LAST_RESORT_MULTIPLIER = 1e-9


class StockTerms(NamedTuple):
    """By pair, except `min_limited_stock`: the least stock among a line's candidates that can run out."""

    weight: np.ndarray
    stock_level: np.ndarray
    is_supplied: np.ndarray
    min_limited_stock: np.ndarray


@compile_function(error_model="numpy")
def apply_stock_terms(
    candidates: PositionLists,
    base_weights: np.ndarray,
    units: np.ndarray,
    is_allowed: np.ndarray,
    class_index: np.ndarray,
    stock: StockState,
    epoch_day: int,
    demand_ratio: float,
    stock_multipliers: np.ndarray,
    has_feedback: bool,
) -> StockTerms:
    """Weight each pair by its stock level, and by zero where the FC is no candidate in this scenario.

    `is_allowed` has shape (classes, fcs). `demand_ratio` scales the baseline stock of the supplied positions.
    """
    offsets, fc_indexes, position_indexes = candidates
    on_hand, baseline_units, supply_start_day = stock.on_hand, stock.baseline_units, stock.supply_start_day
    weights = np.empty(len(fc_indexes))
    stock_levels = np.empty(len(fc_indexes), np.uint8)
    is_supplied = np.empty(len(fc_indexes), np.bool_)
    min_limited_stock = np.empty(len(units))
    for line in range(len(units)):
        line_units = units[line]
        class_row = np.uint32(class_index[line])
        required_units = get_required_stock(line_units, has_feedback)
        min_stock = np.inf
        for pair in range(np.uint64(offsets[line]), np.uint64(offsets[line + 1])):
            position = np.uint32(position_indexes[pair])
            visible_units = on_hand[position]
            multiplier = 1.0 if is_allowed[class_row, np.uint32(fc_indexes[pair])] else 0.0
            is_supplied[pair] = supply_start_day[position] <= epoch_day
            if is_supplied[pair]:
                visible_units = max(visible_units, baseline_units[position] * demand_ratio, 1.0)
                multiplier *= 1.0 if visible_units >= required_units else LAST_RESORT_MULTIPLIER
            else:
                multiplier *= 1.0 if visible_units >= required_units else 0.0
                min_stock = min(min_stock, visible_units if multiplier > 0 else np.inf)
            level = np.uint8(get_stock_level(visible_units, line_units))
            stock_levels[pair] = level
            weights[pair] = base_weights[pair] * stock_multipliers[level] * multiplier
        min_limited_stock[line] = min_stock
    return StockTerms(weights, stock_levels, is_supplied, min_limited_stock)


@compile_function()
def get_in_stock_rates(position_indexes: np.ndarray, is_supplied: np.ndarray, stock: StockState) -> np.ndarray:
    """Return each pair's probability of being in stock, which is 1 until the position relies on assumed supply."""
    on_hand, in_stock_rate = stock.on_hand, stock.in_stock_rate
    rates = np.empty(len(position_indexes))
    for pair in range(len(position_indexes)):
        position = np.uint32(position_indexes[pair])
        rates[pair] = in_stock_rate[position] if is_supplied[pair] & (on_hand[position] < 1) else 1.0
    return rates


def find_scarce_lines(
    sku_index: np.ndarray, units: np.ndarray, multiplier: np.ndarray, min_limited_stock: np.ndarray
) -> np.ndarray:
    """Mark all lines of each SKU that has a candidate whose stock could fall below two lines' worth."""
    sku_demand = np.bincount(sku_index, units * multiplier)
    return (np.bincount(sku_index, min_limited_stock < sku_demand[sku_index] + 2 * units) > 0)[sku_index]
