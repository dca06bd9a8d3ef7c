"""The small arrays that each bucket returns to the driver."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa

from shipcast.engine.allocation import REASONS, Allocation
from shipcast.engine.baskets import P_CONSOLIDATED, P_FIRST_SPLIT, P_PRIOR_LINE_SHIPS
from shipcast.engine.novelty import NOVELTIES
from shipcast.engine.order_batch import OrderBatch
from shipcast.engine.queues import Queue
from shipcast.engine.rows import Block
from shipcast.engine.transfers import CHANGES
from shipcast_models.inference.compilation import compile_function


@dataclass(frozen=True)
class SimulationTotals:
    """One scenario's sums. With u a line's units and p an FC's probability, the first five sum these by ship day."""

    # up, p, up(1 - p), uup(1 - p) and uup, in shape (days, fcs), as are all arrays up to `overflow_in_units`.
    units: np.ndarray
    lines: np.ndarray
    load_sensitivity: np.ndarray
    routing_variance: np.ndarray
    second_moment: np.ndarray
    unconstrained_units: np.ndarray
    single_candidate_units: np.ndarray
    # Lines that share an earlier line's parcel.
    consolidated_lines: np.ndarray
    late_units: np.ndarray
    shipping_cost: np.ndarray
    # With a queue, the accepted units by the day on which they are due.
    due_units: np.ndarray
    # By the day of the order, as are all later arrays.
    accepted_units: np.ndarray
    overflow_out_units: np.ndarray
    overflow_in_units: np.ndarray
    # Shape (days,). `staged_units` are the lines' own, and `demand_units` are those as the scenario scales them.
    staged_units: np.ndarray
    demand_units: np.ndarray
    orders: np.ndarray
    split_orders: np.ndarray
    # By ship day, the variance that random lags give the network's units on that day, and up to its end.
    lag_variance: np.ndarray
    cumulative_lag_variance: np.ndarray
    # Shape (days, REASONS).
    unfulfilled_units: np.ndarray
    # Shape (CHANGES, fcs).
    stock_changes: np.ndarray
    # See `NoveltyCounter.count_lines`.
    novelties: np.ndarray

    @classmethod
    def create_zeros(cls, day_count: int, fc_count: int) -> "SimulationTotals":
        shapes: dict[str, tuple[int, ...]] = {
            **dict.fromkeys(("staged_units", "demand_units", "orders", "split_orders"), (day_count,)),
            **dict.fromkeys(("lag_variance", "cumulative_lag_variance"), (day_count,)),
            "unfulfilled_units": (day_count, len(REASONS)),
            "stock_changes": (len(CHANGES), fc_count),
            "novelties": (len(NOVELTIES), 2),
        }
        return cls(*(np.zeros(shapes.get(field.name, (day_count, fc_count))) for field in fields(cls)))

    @property
    def requested_units(self) -> np.ndarray:
        """What each FC would ship on each day with more capacity that day, given what earlier days left waiting."""
        if not self.due_units.any():
            return self.unconstrained_units
        return self.units + self.waiting_units + self.unconstrained_units - self.due_units

    @property
    def waiting_units(self) -> np.ndarray:
        """The units that are due and have not shipped at the end of each day."""
        return (self.due_units - self.units).cumsum(axis=0).clip(0)

    def add_allocation(
        self,
        day_index: int,
        batch: OrderBatch,
        allocation: Allocation,
        basket_probabilities: np.ndarray | None,
        delivery_sums: np.ndarray | None,
        reservations: tuple[Queue, np.ndarray] | None,
    ) -> None:
        """`delivery_sums` has late units and cost by FC. `reservations` has the day index of each cell of its queue."""
        fc_count = self.units.shape[1]
        load = allocation.load
        # Most lines are single units, whose moments the allocation has summed already.
        moments = _sum_multi_unit_moments(batch, allocation.units, fc_count)
        lines = load + moments[0]
        routing_variance = allocation.load_sensitivity + moments[1]
        second_moment = load + moments[2]
        increments = [
            (self.lines, lines),
            (self.load_sensitivity, allocation.load_sensitivity),
            (self.single_candidate_units, allocation.single_candidate_units),
            (self.routing_variance, routing_variance),
            (self.second_moment, second_moment),
        ]
        self.orders[day_index] += lines.sum()
        if basket_probabilities is not None:
            basket_sums = _sum_basket_terms(batch, allocation.units, basket_probabilities, fc_count)
            self.orders[day_index] -= basket_sums[P_PRIOR_LINE_SHIPS].sum()
            self.split_orders[day_index] += basket_sums[P_FIRST_SPLIT].sum()
            increments.append((self.consolidated_lines, basket_sums[P_CONSOLIDATED]))
            routing_variance += basket_sums[3]
            second_moment += basket_sums[4]
        if delivery_sums is not None:
            increments += [(self.late_units, delivery_sums[0]), (self.shipping_cost, delivery_sums[1])]
        self.unfulfilled_units[day_index] += allocation.unfulfilled_units
        self.accepted_units[day_index] += load
        self.overflow_out_units[day_index] += allocation.overflow_out_units
        self.overflow_in_units[day_index] += allocation.overflow_in_units
        if reservations is None:
            increments += [(self.units, load), (self.unconstrained_units, allocation.unconstrained_units)]
            for sums, increment in increments:
                sums[day_index] += increment
            return
        queue, day_indexes = reservations
        cells = (day_indexes, np.arange(fc_count)[:, None])
        fractions = queue.reserved_units / np.maximum(load, 1e-300)[:, None]
        for sums, increment in increments:
            sums[cells] += increment[:, None] * fractions
        # The day on which a line ships is random too.
        self.routing_variance[cells] += (second_moment - routing_variance)[:, None] * fractions * (1 - fractions)
        self.units[cells] += queue.reserved_units
        self.due_units[cells] += queue.due_units
        self.unconstrained_units[cells] += queue.due_units + queue.overflow_units
        self._add_lag_variance(day_index, batch, load, queue, day_indexes)

    def _add_lag_variance(
        self, day_index: int, batch: OrderBatch, load: np.ndarray, queue: Queue, day_indexes: np.ndarray
    ) -> None:
        """Treat the lines as independent, and each as spread over the FCs as the whole batch is."""
        profile_count, _, lag_count = queue.due_probabilities.shape
        if lag_count == 1 or not load.any():
            return
        offsets = day_indexes[:, :lag_count] - day_index
        is_on_day = offsets[:, :, None] == np.arange(offsets.max() + 1)
        probabilities = np.tensordot(queue.due_probabilities, is_on_day * (load / load.sum())[:, None, None])
        squared_units = np.bincount(queue.profile_index, batch.units**2 * batch.multiplier, profile_count)
        days = slice(day_index, day_index + probabilities.shape[1])
        cumulative = probabilities.cumsum(axis=1)
        self.lag_variance[days] += squared_units @ (probabilities * (1 - probabilities)).clip(0)
        self.cumulative_lag_variance[days] += squared_units @ (cumulative * (1 - cumulative)).clip(0)

    def to_table(self) -> pa.Table:
        """Return one row, with a null for each array that is all zeros."""
        columns = {name: [array.ravel() if array.any() else None] for name, array in vars(self).items()}
        return pa.table(columns, pa.schema(dict.fromkeys(columns, pa.list_(pa.float64()))))

    def add_table(self, table: pa.Table) -> None:
        """Add the totals that `to_table` returned."""
        for name, array in vars(self).items():
            if not table[name].null_count:
                array += table[name][0].values.to_numpy().reshape(array.shape)


def sum_totals(shape: tuple[int, ...], blocks: Iterator[Block]) -> SimulationTotals:
    """`shape` is (days, fcs)."""
    totals = SimulationTotals.create_zeros(*shape)
    for block in blocks:
        totals.add_table(block.table)
    return totals


def merge_totals(shape: tuple[int, ...], group: int, blocks: Iterator[Block]) -> Iterator[Block]:
    yield Block("", group, 0, sum_totals(shape, blocks).to_table())


@compile_function(error_model="numpy")
def _sum_multi_unit_moments(batch: OrderBatch, allocated_units: np.ndarray, fc_count: int) -> np.ndarray:
    """Return what lines of several units add to `lines`, `routing_variance` and `second_moment`, in shape (3, fcs)."""
    offsets, fc_indexes = batch.offsets, batch.fc_index
    moments = np.zeros((3, fc_count))
    for line in np.flatnonzero((batch.units > 1) & (batch.multiplier > 0)):
        units = batch.units[line]
        inverse_amount = 1 / (units * batch.multiplier[line])
        for pair in range(np.uint64(offsets[line]), np.uint64(offsets[line + 1])):
            fc = np.uint32(fc_indexes[pair])
            excess = (units - 1) * allocated_units[pair]
            moments[0, fc] -= excess / units
            moments[1, fc] += excess * (1 - allocated_units[pair] * inverse_amount)
            moments[2, fc] += excess
    return moments


@compile_function(error_model="numpy")
def _sum_basket_terms(
    batch: OrderBatch, allocated_units: np.ndarray, probabilities: np.ndarray, fc_count: int
) -> np.ndarray:
    """Return shape (5, fcs): the lines of each row of `probabilities`, and the added variance and second moment."""
    sums = np.zeros((5, fc_count))
    for line in np.flatnonzero(batch.multiplier > 0):
        units = batch.units[line]
        for pair in range(batch.offsets[line], batch.offsets[line + 1]):
            if probabilities[P_PRIOR_LINE_SHIPS, pair]:
                fc = batch.fc_index[pair]
                pair_units = allocated_units[pair]
                for row in range(3):
                    sums[row, fc] += pair_units / units * probabilities[row, pair]
                covariance = 2 * pair_units * probabilities[P_CONSOLIDATED, pair]
                sums[3, fc] += covariance * (1 - pair_units / (units * batch.multiplier[line]))
                sums[4, fc] += covariance
    return sums
