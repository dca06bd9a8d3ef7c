"""One scenario's state in one bucket, and its allocation of scored lines."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shipcast.engine.allocation import Allocation, allocate
from shipcast.engine.baskets import P_CONSOLIDATED, apply_basket_weights
from shipcast.engine.details import Details
from shipcast.engine.lateness import LaneRates, late_and_cost
from shipcast.engine.ledger import Ledger
from shipcast.engine.order_batch import OrderBatch
from shipcast.engine.positions import PositionLists
from shipcast.engine.prices import ShadowPrices
from shipcast.engine.queues import Queue
from shipcast.engine.rows import Block, Rows
from shipcast.engine.scenario import CompiledScenario
from shipcast.engine.shipping_calendar import ShippingCalendar
from shipcast.engine.stock_terms import apply_stock_terms, find_scarce_lines, get_in_stock_rates
from shipcast.engine.totals import SimulationTotals
from shipcast_models.inference.availability import average_over_availability, average_probabilities
from shipcast_models.inference.kernel import Scored
from shipcast_models.inference.line_encoder import get_time_slots
from shipcast_models.inference.weights import ScoringWeights


@dataclass(frozen=True)
class RoutingRules:
    """What all scenarios share. `zip3_indexes` is by location."""

    weights: ScoringWeights
    has_feedback: bool
    calendar: ShippingCalendar | None
    rates: LaneRates | None
    zip3_indexes: np.ndarray


class ScoredLines(NamedTuple):
    """Some of a day's lines, scored for all scenarios. `rows` also has `class_index` and `uniform`."""

    day_index: int
    epoch_day: int
    demand_ratio: float
    rows: Rows
    candidates: PositionLists
    scored: Scored


class ScenarioLines(NamedTuple):
    """What one scenario makes of `ScoredLines`.

    Attributes:
        multiplier: By line.
        is_allowed: Shape (classes, fcs).
        basket_stock: The `sku_rows` and `is_in_stock` of `BasketLines`.
        later_units: The day's units that come after these lines.
    """

    multiplier: np.ndarray
    is_allowed: np.ndarray
    basket_stock: tuple[np.ndarray, np.ndarray] | None
    later_units: float


class ScenarioState:
    def __init__(
        self, scenario: CompiledScenario, rules: RoutingRules, quota: np.ndarray, ledger: Ledger, details: Details
    ) -> None:
        """`quota` is this bucket's capacity, in shape (days, fcs)."""
        self.scenario = scenario
        self.ledger = ledger
        self.details = details
        self.totals = SimulationTotals.create_zeros(*scenario.capacity.shape)
        self._rules = rules
        self._quota = quota
        self._prices = ShadowPrices(len(scenario.fc_exists))

    def ship_lines(self, lines: ScoredLines, view: ScenarioLines) -> Iterator[Block]:
        """Allocate the lines, add them to the totals, and yield the blocks of details that are complete."""
        rules = self._rules
        rows = lines.rows
        batch, basket_probabilities = self._build_batch(lines, view)
        reservations = None
        if rules.calendar:
            allocation, reservations = self._allocate_fifo(lines, batch, rules.calendar)
        else:
            allocation = self._allocate_by_price(lines.day_index, batch, view.later_units)
        delivery_sums = None
        if rules.rates:
            consolidation = np.zeros(len(batch.weight))
            if basket_probabilities is not None:
                consolidation = basket_probabilities[P_CONSOLIDATED]
            lanes = (rules.zip3_indexes[rows["location_index"]], rows["promised"], rows["mode"])
            delivery_sums = late_and_cost(batch, allocation.units, lines.scored.km, consolidation, rules.rates, *lanes)
        self.totals.add_allocation(
            lines.day_index, batch, allocation, basket_probabilities, delivery_sums, reservations
        )
        return self.details.add(rows, batch, allocation, lines.scored)

    def _build_batch(self, lines: ScoredLines, view: ScenarioLines) -> tuple[OrderBatch, np.ndarray | None]:
        """Weight the pairs by stock and baskets, and average over which of the candidates are available."""
        weights = self._rules.weights
        has_feedback = self._rules.has_feedback
        rows = lines.rows
        stock = self.ledger.state
        terms = apply_stock_terms(
            lines.candidates,
            lines.scored.weight,
            rows["units"],
            view.is_allowed,
            rows["class_index"],
            stock,
            lines.epoch_day,
            lines.demand_ratio,
            weights.stock_multipliers,
            has_feedback,
        )
        is_scarce = np.zeros(len(view.multiplier), bool)
        if has_feedback:
            is_scarce = find_scarce_lines(rows["sku_index"], rows["units"], view.multiplier, terms.min_limited_stock)
        batch = OrderBatch(
            *lines.candidates,
            weight=terms.weight,
            is_supplied=terms.is_supplied,
            units=rows["units"],
            multiplier=view.multiplier,
            uniform=rows["uniform"],
            is_scarce=is_scarce,
            has_eligible_fc=view.is_allowed.max(axis=1)[rows["class_index"]],
            has_feedback=has_feedback,
        )
        pair_weights = batch.weight
        basket_probabilities = None
        if view.basket_stock:
            unmasked_weights = lines.scored.weight * weights.stock_multipliers[terms.stock_level]
            pair_weights, basket_probabilities = apply_basket_weights(
                batch, unmasked_weights, stock.on_hand, rows["position"], *view.basket_stock, weights.basket_multipliers
            )
        if not has_feedback:
            time_slots = get_time_slots(rows["second_of_day"])
            pair_weights = average_probabilities(
                weights.availability, batch.offsets, batch.fc_index, pair_weights, terms.stock_level, time_slots
            )
        elif self.ledger.has_stockout_rates:
            in_stock_rates = get_in_stock_rates(batch.position_index, batch.is_supplied, stock)
            pair_weights = average_over_availability(batch.offsets, pair_weights, in_stock_rates)
        return batch._replace(weight=pair_weights), basket_probabilities

    def _allocate_by_price(self, day_index: int, batch: OrderBatch, later_units: float) -> Allocation:
        capacity = np.maximum(self._quota[day_index] - self.totals.units[day_index], 0)
        if later_units:
            units = batch.units @ batch.multiplier + 1e-9
            capacity *= units / (units + later_units)
        return self._prices.allocate_within(batch, self.ledger.state.on_hand, capacity)

    def _allocate_fifo(
        self, lines: ScoredLines, batch: OrderBatch, calendar: ShippingCalendar
    ) -> tuple[Allocation, tuple[Queue, np.ndarray]]:
        """Where orders can wait, a full day is a queue and has no price."""
        day_indexes, is_real = calendar.list_working_days(self.scenario, lines.day_index)
        fc_count = len(day_indexes)
        cells = (day_indexes, np.arange(fc_count)[:, None])
        capacity = np.where(is_real, np.maximum(self._quota[cells] - self.totals.units[cells], 0), 0)
        is_working = self.scenario.capacity[lines.day_index] > 0
        queue = calendar.create_queue(lines.epoch_day, is_working, capacity, lines.rows)
        allocation = allocate(batch, self.ledger.state.on_hand, np.zeros(fc_count), np.ones(fc_count), False, queue)
        return allocation, (queue, day_indexes)
