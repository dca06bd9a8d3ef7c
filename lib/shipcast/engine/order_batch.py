"""Some of a day's lines under one scenario, with their candidates."""

from typing import NamedTuple

import numpy as np


class OrderBatch(NamedTuple):
    """The pairs of line i are those from `offsets[i]` to `offsets[i + 1]`.

    Attributes:
        fc_index: By pair, as are `position_index`, `weight` and `is_supplied`.
        weight: Zero where the FC is no candidate in this scenario.
        is_supplied: Whether assumed supply keeps the position from running out.
        units: By line, as are the other arrays.
        multiplier: How many times the scenario counts the line.
        uniform: The line's random value in [0, 1).
        is_scarce: Whether a candidate may run out of the line's SKU within this batch.
        has_eligible_fc: Whether any open FC would be allowed to ship the line, if it had stock.
        has_feedback: Without feedback, stock only decides who is a candidate.
    """

    offsets: np.ndarray
    fc_index: np.ndarray
    position_index: np.ndarray
    weight: np.ndarray
    is_supplied: np.ndarray
    units: np.ndarray
    multiplier: np.ndarray
    uniform: np.ndarray
    is_scarce: np.ndarray
    has_eligible_fc: np.ndarray
    has_feedback: bool

    @property
    def line_index(self) -> np.ndarray:
        """Each pair's line."""
        return np.repeat(np.arange(len(self.units), dtype=np.int32), np.diff(self.offsets))
