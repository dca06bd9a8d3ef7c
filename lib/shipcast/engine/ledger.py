"""One scenario's stock in one bucket, through the days of a forecast."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shipcast.engine.positions import StockPositions
from shipcast.engine.replenishment import AssumedSupply
from shipcast.engine.rows import EventType, Rows
from shipcast.engine.skus import SkuTable
from shipcast.engine.transfers import (
    ASSUMED,
    CHANGES,
    COPIED,
    MOVED_IN,
    MOVED_OUT,
    SHIPPED_FROM_ASSUMED,
    STRANDED,
    StockTransfer,
    TransferEdges,
)

NEVER = np.iinfo(np.int32).max
GOLDEN_RATIO = 0.618


class StockState(NamedTuple):
    """Arrays of shape (positions,).

    Attributes:
        on_hand: What is left of the snapshots and the planned receipts. Below zero, assumed supply has shipped.
        baseline_units: The usual stock of a position with assumed supply, and otherwise 0.
        supply_start_day: The epoch day from which supply is assumed, or NEVER.
        is_stocked: Whether the position has had stock since the latest snapshot, or has assumed supply.
    """

    on_hand: np.ndarray
    baseline_units: np.ndarray
    supply_start_day: np.ndarray
    in_stock_rate: np.ndarray
    is_stocked: np.ndarray


EMPTY_POSITION = StockState(
    *(np.array([value]) for value in (0.0, np.float32(0), np.int32(NEVER), np.float32(1), False))
)


class Ledger:
    def __init__(self, positions: StockPositions, skus: SkuTable, transfers: Sequence[StockTransfer]) -> None:
        self._positions = positions
        self._skus = skus
        self._edges = [TransferEdges(transfer, positions, skus) for transfer in transfers]
        self._state = StockState._make(array.copy() for array in EMPTY_POSITION)
        self._changes = np.zeros((len(CHANGES), positions.fc_count))
        self._is_first_day = True
        self.has_stockout_rates = False

    @property
    def state(self) -> StockState:
        """Return the arrays, extended to the positions that any scenario has added."""
        if added_count := len(self._positions) - len(self._state.on_hand):
            arrays = zip(self._state, EMPTY_POSITION, strict=True)
            self._state = StockState._make(np.append(array, empty.repeat(added_count)) for array, empty in arrays)
        return self._state

    def open_day(
        self, epoch_day: int, events: dict[EventType, Rows], is_reset: np.ndarray, supply: AssumedSupply | None
    ) -> bool:
        """Apply a day's transfers and events, and return whether there were any. `is_reset` has shape (fcs,)."""
        starting_edges = [edges for edges in self._edges if edges.transfer.first_day == epoch_day]
        for edges in starting_edges:
            self._start_transfer(epoch_day, edges)
        if is_reset.any():
            position_index = np.flatnonzero(is_reset[self._positions.fc_index])
            self._record_assumed_shipments(position_index)
            self.state.on_hand[position_index] = 0
            self.state.is_stocked[position_index] = self.state.baseline_units[position_index] > 0
        arrivals = {
            event_type: _sum_by_position(events[event_type])
            for event_type in (EventType.SNAPSHOT, EventType.RECEIPT)
            if event_type in events
        }
        # Transfers choose among all of the FCs that stock a SKU today.
        for position_index, _ in arrivals.values():
            self.state.is_stocked[position_index] = True
        if supply:
            self._add_supply(epoch_day, supply)
        for event_type, (position_index, units) in arrivals.items():
            # A later snapshot shows the same units again.
            is_counted = event_type == EventType.RECEIPT or self._is_first_day
            position_index, units = self._redirect_arrivals(epoch_day, position_index, units, is_counted)
            self._record_assumed_shipments(position_index)
            self.state.on_hand[position_index] += units
        self._is_first_day = False
        return bool(starting_edges or is_reset.any() or arrivals or supply)

    def close(self) -> np.ndarray:
        """Return the units of each of CHANGES, in shape (changes, fcs)."""
        self._record_assumed_shipments(np.arange(len(self._positions)))
        return self._changes

    def _sum_by_fc(self, position_index: np.ndarray, units: np.ndarray) -> np.ndarray:
        return np.bincount(self._positions.fc_index[position_index], units, self._positions.fc_count)

    def _record_assumed_shipments(self, position_index: np.ndarray) -> None:
        on_hand = self.state.on_hand
        position_index = position_index[on_hand[position_index] < 0]
        self._changes[[ASSUMED, SHIPPED_FROM_ASSUMED]] -= self._sum_by_fc(position_index, on_hand[position_index])
        on_hand[position_index] = 0

    def _start_transfer(self, epoch_day: int, edges: TransferEdges) -> None:
        edges.add_sources(self.state.is_stocked)
        state = self.state
        sources = np.flatnonzero(self._positions.fc_index == edges.transfer.source_index)
        self._record_assumed_shipments(np.union1d(sources, edges.destinations))
        # A position with assumed supply holds its baseline stock when the transfer starts.
        supplied = sources[state.supply_start_day[sources] < epoch_day]
        assumed_units = (np.rint(state.baseline_units[supplied]) - state.on_hand[supplied]).clip(0)
        state.on_hand[supplied] += assumed_units
        self._changes[ASSUMED] += self._sum_by_fc(supplied, assumed_units)

        self._transfer_stock(edges, state.on_hand, self._skus.uniform, is_counted=True)
        state.is_stocked[edges.destinations] = True
        if edges.transfer.is_permanent:
            self._transfer_supply(edges, state.baseline_units)
            self._end_supply_without_baseline()

    def _transfer_stock(self, edges: TransferEdges, units: np.ndarray, uniforms: np.ndarray, is_counted: bool) -> None:
        transfer = edges.transfer
        moved_units = edges.move_units(units, uniforms)
        if not is_counted:
            return
        self._changes[COPIED if transfer.method == "copy" else MOVED_IN] += self._sum_by_fc(
            edges.destinations, moved_units
        )
        if transfer.method == "move":
            self._changes[MOVED_OUT, transfer.source_index] += moved_units.sum()
        if transfer.empties_source:
            is_source = self._positions.fc_index == transfer.source_index
            self._changes[STRANDED, transfer.source_index] += units[is_source].sum()

    def _transfer_supply(self, edges: TransferEdges, baseline_units: np.ndarray) -> None:
        """Transfer `baseline_units` in place. A destination without supply takes its source's schedule."""
        state = self.state
        is_new = (edges.move_units(baseline_units, None) > 0) & (state.supply_start_day[edges.destinations] == NEVER)
        for array in (state.supply_start_day, state.in_stock_rate):
            array[edges.destinations[is_new]] = array[edges.sources[is_new]]
        state.is_stocked[edges.destinations[is_new]] = True

    def _end_supply_without_baseline(self) -> None:
        self.state.supply_start_day[self.state.baseline_units == 0] = NEVER

    def _extend_edges(self, edges: TransferEdges, units: np.ndarray) -> np.ndarray:
        """Return `units` with a zero for each position that the new edges add."""
        edges.add_sources(self.state.is_stocked)
        return np.pad(units, (0, len(self._positions) - len(units)))

    def _add_supply(self, epoch_day: int, supply: AssumedSupply) -> None:
        start_days = self.state.supply_start_day
        start_days[supply.position_index] = np.minimum(start_days[supply.position_index], supply.start_day)
        self.state.in_stock_rate[supply.position_index] = supply.in_stock_rate
        self.state.is_stocked[supply.position_index] = True
        self.has_stockout_rates |= bool((supply.in_stock_rate < 1).any())
        baseline_units = np.bincount(supply.position_index, supply.baseline_units, len(self._positions))
        for edges in self._edges:
            if edges.transfer.is_permanent and edges.transfer.is_active(epoch_day):
                baseline_units = self._extend_edges(edges, baseline_units)
                self._transfer_supply(edges, baseline_units)
        self.state.baseline_units[:] += baseline_units
        self._end_supply_without_baseline()

    def _redirect_arrivals(
        self, epoch_day: int, position_index: np.ndarray, units: np.ndarray, is_counted: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct positions and their units after the active transfers."""
        active_edges = [edges for edges in self._edges if edges.transfer.is_active(epoch_day)]
        if not active_edges:
            return position_index, units
        units = np.bincount(position_index, units, len(self._positions)).astype(float)
        uniforms = (self._skus.uniform + GOLDEN_RATIO * epoch_day) % 1
        for edges in active_edges:
            units = self._extend_edges(edges, units)
            self._transfer_stock(edges, units, uniforms, is_counted)
            self.state.is_stocked[units > 0] = True
        position_index = np.flatnonzero(units)
        return position_index, units[position_index]


def _sum_by_position(events: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions whose events add up to some stock, and those units."""
    units = np.bincount(events["position_index"], events["units"])
    position_index = np.flatnonzero(units > 0)
    return position_index, units[position_index]
