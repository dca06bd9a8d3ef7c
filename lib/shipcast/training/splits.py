"""Divide a log into rows to train on, to stop and choose on, and to test on. An order's rows stay together."""

import numpy as np
import pandas as pd

from shipcast.errors import InputError

_FEWEST_ORDERS = 20
_EDGES = {"time": (0.75, 0.85), "random": (1 / 3, 2 / 3)}


def parts_of(name: str, order: np.ndarray, time: np.ndarray, how: str = "time", seed: int = 0) -> list[np.ndarray]:
    """Three masks."""
    placed = pd.Series(time).groupby(order).min()
    if len(placed) < _FEWEST_ORDERS:
        raise InputError(
            f"{name} has {len(placed)} usable orders, and training needs {_FEWEST_ORDERS}: give a longer log."
        )
    if how == "time":
        in_turn = np.argsort(placed.to_numpy(), kind="stable")
    else:
        in_turn = np.random.default_rng(seed).permutation(len(placed))
    part = np.searchsorted(_EDGES[how], np.argsort(in_turn) / len(placed), "right")[placed.index.get_indexer(order)]
    return [part == number for number in range(3)]
