"""A scenario as arrays: which FCs are open, their capacity, and what it does to lines and stock."""

from dataclasses import dataclass

import numpy as np

from shipcast.engine.rows import Rows
from shipcast.engine.transfers import StockTransfer


@dataclass(frozen=True)
class LineFilter:
    """Matches the lines of the days that `is_active` marks, if each of their columns has one of `values_by_column`."""

    is_active: np.ndarray
    values_by_column: dict[str, np.ndarray]

    def matches(self, rows: Rows, day_index: int) -> np.ndarray:
        is_match = np.full(len(rows["location_index"]), self.is_active[day_index])
        if self.is_active[day_index]:
            for column, values in self.values_by_column.items():
                is_match &= np.isin(rows[column], values)
        return is_match


@dataclass(frozen=True)
class CompiledScenario:
    """`fc_exists` has shape (fcs,), and the next three arrays have shape (days, fcs).

    Attributes:
        opening_backlog: The units that were ordered before the forecast, on the days on which they are due.
        scales: Each filter's demand multiplier.
        option_moves: Each filter's new ship option, and the fraction of lines that get it.
        blocks: Each filter's forbidden FCs.
    """

    name: str
    fc_exists: np.ndarray
    is_open: np.ndarray
    capacity: np.ndarray
    opening_backlog: np.ndarray
    scales: list[tuple[LineFilter, float]]
    option_moves: list[tuple[LineFilter, int, float]]
    blocks: list[tuple[LineFilter, list[int]]]
    mode_policy: list[LineFilter]
    stock_transfers: list[StockTransfer]

    def get_effective_capacity(self, has_feedback: bool) -> np.ndarray:
        """Without feedback, only closures and days off limit an FC."""
        return self.capacity if has_feedback else np.where(self.capacity > 0, np.inf, 0)
