"""A bucket's stock in all scenarios of a task."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shipcast.engine.ledger import Ledger
from shipcast.engine.positions import PositionLists, StockPositions
from shipcast.engine.replenishment import ReplenishmentLearner, ReplenishmentPlan
from shipcast.engine.rows import EventType, Rows
from shipcast.engine.scenario import CompiledScenario
from shipcast.engine.skus import SkuTable


@dataclass(frozen=True)
class StockPlan:
    """`is_reset`, shape (days, fcs), marks where a snapshot replaces the ledger."""

    is_reset: np.ndarray
    replenishment: ReplenishmentPlan | None


class BucketStock:
    """Without a `plan`, all lines have one SKU, of which every FC has infinite stock."""

    def __init__(self, plan: StockPlan | None, skus: SkuTable, scenarios: Sequence[CompiledScenario]) -> None:
        self._plan = plan
        self._skus = skus
        fc_count = len(scenarios[0].fc_exists)
        self.positions = StockPositions(fc_count)
        self.ledgers = [Ledger(self.positions, skus, scenario.stock_transfers) for scenario in scenarios]
        self._learner: ReplenishmentLearner | None = None
        self._lists: PositionLists | None = None
        if plan is None:
            position_index = self.positions.add(np.zeros(fc_count, int), np.arange(fc_count))
            for ledger in self.ledgers:
                ledger.state.on_hand[position_index] = np.inf
                ledger.state.is_stocked[position_index] = True

    def open_day(self, day_index: int, epoch_day: int, events: dict[EventType, Rows]) -> None:
        if self._plan is None:
            return
        for rows in events.values():
            rows["position_index"] = self.positions.add(rows.pop("sku_index"), rows.pop("fc_index"))
        if self._plan.replenishment and self._learner is None:
            self._learner = ReplenishmentLearner(self._plan.replenishment, self.positions, events)
        supply = self._learner.schedule_supply(epoch_day, events) if self._learner else None
        for ledger in self.ledgers:
            if ledger.open_day(epoch_day, events, self._plan.is_reset[day_index], supply):
                self._lists = None

    def get_demand_ratio(self, day_index: int) -> float:
        return self._plan.replenishment.demand_ratios[day_index] if self._plan and self._plan.replenishment else 1.0

    def get_sku_indexes(self, rows: Rows) -> np.ndarray:
        return rows["sku_index"] if self._plan else np.zeros_like(rows["sku_index"])

    def list_positions(self) -> PositionLists:
        """List each SKU's positions that some scenario stocks. They do not depend on what has shipped."""
        sku_count = max(len(self._skus), 1)
        if self._lists is None:
            is_stocked = np.logical_or.reduce([ledger.state.is_stocked for ledger in self.ledgers])
            self._lists = self.positions.list_by_sku(is_stocked, sku_count)
        if added_count := sku_count + 1 - len(self._lists.offsets):
            self._lists = self._lists._replace(offsets=np.pad(self._lists.offsets, (0, added_count), "edge"))
        return self._lists
