"""The classes of delivery time that the simulator tells apart: single days for parcels, ranges for slow freight."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shipcast_models.delivery.shipments import Shipments

_QUANTILES = 24
# Each of these days starts a bin too, so that a parcel's last day never shares one with the freight's first.
_LADDER = np.outer([-1, 1], np.round(1.5 ** np.arange(20))).ravel()


@dataclass(frozen=True)
class DayBins:
    # Whether days are counted from the promise. A promise set order by order says more than the calendar does.
    from_promise: bool
    # The first day of each bin, and each day's share of its bin, from the first bin's first day.
    edges: list[int]
    within: list[float]
    # By mode: the promise that it usually carries.
    usual_promise: list[int]

    @classmethod
    def fit(cls, train: Shipments, usual_promise: list[int]) -> "DayBins":
        done = train.take(train.delivered)
        from_promise = _entropy(done.days - done.promise, done.mode) < _entropy(done.days, done.mode) - 0.05
        days = train.days - from_promise * train.promise
        limits = np.array([0] if from_promise else usual_promise)
        seen = np.unique(days[train.delivered])
        if len(seen) > _QUANTILES:
            quantiles = np.quantile(days[train.delivered], np.arange(_QUANTILES) / _QUANTILES, method="lower")
            seen = np.union1d(quantiles, seen[np.searchsorted(seen, _LADDER).clip(max=len(seen) - 1)])
        # Past the longest delivery comes one more bin, for the orders that have not arrived.
        beyond = days[train.delivered].max() + 1
        edges = np.unique([*seen, *limits, *(limits + 1), days.min(), beyond]).astype(int)
        grid = np.arange(edges[0], max(edges[-1], days.max()) + 1)
        counts = np.bincount(days[train.delivered] - edges[0], minlength=len(grid)) + 0.01
        own = np.searchsorted(edges, grid, "right") - 1
        return cls(bool(from_promise), edges.tolist(), (counts / np.bincount(own, counts)[own]).tolist(), usual_promise)

    @cached_property
    def _shares(self) -> np.ndarray:
        """Days x bins."""
        own = np.searchsorted(self.edges, self.edges[0] + np.arange(len(self.within)), "right") - 1
        return (np.eye(len(self.edges))[own] * np.array(self.within)[:, None]).astype(np.float32)

    @cached_property
    def _before(self) -> np.ndarray:
        """Days x bins: the share of each bin that lies before that day."""
        return np.vstack([np.zeros_like(self._shares[:1]), self._shares.cumsum(axis=0)]).clip(0, 1)

    @property
    def is_risky(self) -> np.ndarray:
        """Modes x bins: later than the mode's usual promise, which is the paper's delay risk."""
        return np.array(self.edges) > np.array(self.usual_promise)[:, None] * (not self.from_promise)

    def _row(self, days: np.ndarray, promise: np.ndarray) -> np.ndarray:
        return days - self.from_promise * promise - self.edges[0]

    def up_to(self, days: np.ndarray, promise: np.ndarray) -> np.ndarray:
        """The share of each bin that takes no more than `days`."""
        return self._before[(self._row(days, promise) + 1).clip(0, len(self.within))]

    def observed(self, shipments: Shipments) -> np.ndarray:
        """Orders x bins: the bin that it arrived in or, if it has not, each bin's share that is still possible."""
        row = self._row(shipments.days, shipments.promise).clip(0, len(self.within) - 1)
        return np.where(shipments.delivered[:, None], self._shares[row] > 0, 1 - self._before[row]).astype(np.float32)

    def mean_days(self, chances: np.ndarray, promise: np.ndarray) -> np.ndarray:
        """From orders x modes x bins to orders x modes."""
        middles = (self.edges[0] + np.arange(len(self.within), dtype=np.float32)) @ self._shares
        return (chances @ middles + self.from_promise * promise).clip(0)


def _entropy(days: np.ndarray, mode: np.ndarray) -> float:
    shares = np.unique(days * (mode.max() + 1) + mode, return_counts=True)[1] / len(days)
    return float(-(shares * np.log(shares)).sum())
