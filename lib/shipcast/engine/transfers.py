"""Stock that a scenario copies, moves or strands."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from shipcast.engine.positions import NO_POSITION, StockPositions
from shipcast.engine.skus import SkuTable

CHANGES = ("copied", "moved in", "moved out", "stranded", "assumed receipts", "shipped from assumed")
COPIED, MOVED_IN, MOVED_OUT, STRANDED, ASSUMED, SHIPPED_FROM_ASSUMED = range(len(CHANGES))
CELLS_PER_CHUNK = 500_000
EPSILON = 1e-9


@dataclass(frozen=True)
class StockTransfer:
    """Takes `fraction` of an FC's stock on `first_day`, and of its receipts up to `last_day`.

    Attributes:
        destination_weights: Shape (2, fcs), for other SKUs and for hazmat. A row of zeros strands the stock.
        is_permanent: Whether assumed replenishment follows the stock.
        prefers_stocking_fcs: Whether a SKU goes only to FCs that already stock it or, if there is none, to one new FC.
            Otherwise a closure would widen the other FCs' assortments at no cost.
    """

    method: Literal["copy", "move", "strand"]
    source_index: int
    first_day: int
    last_day: float
    destination_weights: np.ndarray
    is_permanent: bool
    fraction: float = 1.0
    prefers_stocking_fcs: bool = False

    def is_active(self, epoch_day: int) -> bool:
        return self.first_day <= epoch_day <= self.last_day

    @property
    def empties_source(self) -> bool:
        return self.method != "copy" and self.fraction == 1

    def find_destinations(self, is_stocked: np.ndarray, is_hazmat: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Return each FC's fraction of each SKU, in the shape of `is_stocked`, (SKUs, fcs).

        `uniform` is in [0, 1), and selects the new FC of a SKU that no destination stocks.
        """
        fractions = _normalize_rows(self.destination_weights)[is_hazmat.astype(int)]
        if not self.prefers_stocking_fcs:
            return fractions
        stocking_fractions = _normalize_rows(fractions * is_stocked)
        is_drawn = np.diff(fractions.cumsum(axis=1) > uniform[:, None], axis=1, prepend=False)
        return np.where(stocking_fractions.any(axis=1, keepdims=True), stocking_fractions, is_drawn)

    def update_assortment(self, is_stocked: np.ndarray, is_hazmat: np.ndarray, uniform: np.ndarray) -> None:
        """Apply the transfer to `is_stocked`, shape (SKUs, fcs), in place."""
        rows = np.flatnonzero(is_stocked[:, self.source_index])
        is_stocked[rows] |= self.find_destinations(is_stocked[rows], is_hazmat[rows], uniform[rows]) > 0
        if self.method == "move" and self.empties_source:
            is_stocked[:, self.source_index] = False


def _normalize_rows(weights: np.ndarray) -> np.ndarray:
    totals = weights.sum(axis=1, keepdims=True)
    return weights / np.where(totals > 0, totals, 1)


class TransferEdges:
    """A transfer in one bucket, as edges from `sources` to `destinations`, which are positions.

    A source's edges are fixed when it is first seen. Each covers an interval of [0, 1], the fraction that it carries.
    """

    def __init__(self, transfer: StockTransfer, positions: StockPositions, skus: SkuTable) -> None:
        self.transfer = transfer
        self._positions = positions
        self._skus = skus
        self._known_sources = np.array([NO_POSITION])
        self.sources = np.zeros(0, np.int64)
        self.destinations = np.zeros(0, np.int64)
        self._intervals = np.zeros((2, 0))

    def add_sources(self, is_stocked: np.ndarray) -> None:
        """Add edges from the stocked positions that have none. This may add positions."""
        positions = self._positions
        is_source = is_stocked & (positions.fc_index == self.transfer.source_index)
        sources = np.setdiff1d(np.flatnonzero(is_source), self._known_sources)
        if not len(sources):
            return
        self._known_sources = np.append(self._known_sources, sources)
        stocked_lists = positions.list_by_sku(is_stocked, len(self._skus))
        uniforms = self._skus.uniform
        edges = []
        for chunk in np.array_split(sources, 1 + len(sources) * positions.fc_count // CELLS_PER_CHUNK):
            sku_index = positions.sku_index[chunk]
            fractions = self.transfer.find_destinations(
                positions.build_mask(stocked_lists, sku_index), self._skus.hazmat[sku_index], uniforms[sku_index]
            )
            bounds = np.pad(fractions.cumsum(axis=1), ((0, 0), (1, 0)))
            rows, fc_index = np.nonzero(fractions)
            edges.append((chunk[rows], fc_index, bounds[rows, fc_index], bounds[rows, fc_index + 1]))
        edge_sources, fc_index, *interval = map(np.concatenate, zip(*edges, strict=True))
        self.sources = np.append(self.sources, edge_sources)
        self.destinations = np.append(self.destinations, positions.add(positions.sku_index[edge_sources], fc_index))
        self._intervals = np.hstack([self._intervals, interval])

    def move_units(self, units: np.ndarray, sku_uniforms: np.ndarray | None) -> np.ndarray:
        """Transfer `units`, shape (positions,), in place, and return each edge's. `sku_uniforms` keep them whole."""
        available = units[self.sources].astype(float)
        amounts = available * self.transfer.fraction
        if sku_uniforms is None:
            bounds = self._intervals * amounts
        else:
            uniforms = sku_uniforms[self._positions.sku_index[self.sources]]
            if self.transfer.fraction < 1:
                amounts = np.minimum(np.floor(amounts + uniforms), available)
            bounds = np.minimum(np.floor(self._intervals * amounts + uniforms), amounts)
        bounds = np.where(self._intervals > 1 - EPSILON, amounts, bounds)
        moved_units = bounds[1] - bounds[0]
        np.add.at(units, self.destinations, moved_units)
        if self.transfer.method == "move":
            units[self.sources] = available - amounts
        return moved_units
