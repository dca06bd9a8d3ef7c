"""What the other lines of an order say about a candidate FC. Training and forecasts share this coding.

An order's lines are routed in turn, the one with the fewest holders first. Each sees which FCs hold the others, and
which already ship an earlier one.
"""

import numpy as np

from shipcast.engine.rows import Rows
from shipcast_models.inference.basket_terms import MATES, basket_code
from shipcast_models.inference.compilation import compile_function
from shipcast_models.inference.stock_levels import IN_STOCK


def logged_baskets(rows: Rows, states: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The size of each line's basket, and lines x FCs of codes, or None if all orders have one line."""
    holds = states == IN_STOCK
    basket = rows["order"] + rows["day"].astype(np.int64) * 2**32 + rows["location_index"]
    in_turn = np.lexsort((rows["draw"], rows["sku"], holds.sum(axis=1), basket))
    _, starts, sizes = np.unique(basket[in_turn], return_index=True, return_counts=True)
    size = np.repeat(sizes, sizes)[np.argsort(in_turn)]
    return size, _codes(holds, rows["fc_index"], in_turn, starts, sizes) if sizes.max(initial=1) > 1 else None


@compile_function()
def _codes(
    holds: np.ndarray, site: np.ndarray, in_turn: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    codes = np.zeros(holds.shape, np.uint8)
    for basket in np.flatnonzero(sizes > 1):
        lines = in_turn[starts[basket] : starts[basket] + sizes[basket]]
        mates = lines[:MATES]
        for fc in range(holds.shape[1]):
            held, joined = 0, False
            for at in range(len(mates)):
                held |= holds[mates[at], fc] << at
            for at in range(len(lines)):
                codes[lines[at], fc] = basket_code(held, at, len(mates), joined)
                joined |= at < MATES and site[lines[at]] == fc
    return codes
