"""The distribution of the working days from an order to its shipment."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# In lines: how much an FC leans on the network, and a weekday on its FC's other days.
_FC_PRIOR, _WEEKDAY_PRIOR = 0.5, 4.0
_RARE, _MORNING = 0.002, 9


@dataclass(frozen=True)
class Lags:
    """FCs and ship options are numbered as the model's encoder numbers them."""

    # FCs x weekdays.
    works: np.ndarray
    # Rows of FC, ship option, weekday, hour and lag, and the lines of each.
    cells: np.ndarray
    lines: np.ndarray

    @property
    def length(self) -> int:
        return int(self.cells[:, 4].max()) + 1

    def _counts(self, among: np.ndarray, options: int) -> np.ndarray:
        counts = np.zeros((len(self.works), options, 24, self.length))
        fc, option, _, hour, lag = self.cells[among].T
        np.add.at(counts, (fc, option, hour, lag), self.lines[among])
        return counts

    @cached_property
    def _priors(self) -> tuple[np.ndarray, np.ndarray]:
        """For an order on a working day, and for one on a day off, which is as good as the next one's morning."""
        counts = self._counts(self.works[self.cells[:, 0], self.cells[:, 2]], int(self.cells[:, 1].max()) + 1)

        def shrunken(counts: np.ndarray, overall: np.ndarray) -> np.ndarray:
            by_hour = _leaning(counts.sum(axis=(0, 1)), overall, _FC_PRIOR)
            return _leaning(counts, _leaning(counts.sum(axis=0), by_hour, _FC_PRIOR), _FC_PRIOR)

        overall = np.bincount(self.cells[:, 4], self.lines) / self.lines.sum()
        return shrunken(counts, overall), shrunken(counts[:, :, :_MORNING].sum(axis=2, keepdims=True), overall)

    def chances(self, weekday: int, fc: np.ndarray, working: np.ndarray) -> np.ndarray:
        """Ship options x hours x sites x lags. `working` is whether each site ships on the day of the order."""
        usual, day_off = self._priors
        prior = np.where(self.works[:, weekday, None, None, None], usual, day_off)
        table = _leaning(self._counts(self.cells[:, 2] == weekday, usual.shape[1]), prior, _WEEKDAY_PRIOR)[fc]
        as_usual = (working == self.works[fc, weekday])[:, None, None, None]
        table = np.where(as_usual, table, np.where(working[:, None, None, None], usual[fc], day_off[fc]))
        table[table < _RARE] = 0
        return np.ascontiguousarray((table / table.sum(axis=3, keepdims=True)).transpose(1, 2, 0, 3))

    def overall(self) -> np.ndarray:
        """FCs x weekdays x lags, over all ship options and hours."""
        counts = np.zeros((len(self.works), 7, self.length))
        np.add.at(counts, tuple(self.cells[:, [0, 2, 4]].T), self.lines)
        return _leaning(counts, counts.sum(axis=(0, 1)) / counts.sum(), _FC_PRIOR)


def _leaning(counts: np.ndarray, prior: np.ndarray, weight: float) -> np.ndarray:
    return (counts + weight * prior) / (counts.sum(axis=-1, keepdims=True) + weight)
