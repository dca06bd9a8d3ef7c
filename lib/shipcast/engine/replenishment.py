"""Learn how each position is replenished, from earlier snapshots and from the log.

Assumed receipts are not simulated one by one. From its start day, a position is supplied with whatever it ships. The
router sees its baseline stock, and finds it in stock as often as the snapshots did.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shipcast.engine.key_index import ensure_row_count
from shipcast.engine.positions import StockPositions
from shipcast.engine.rows import EventType, Rows

DEFAULT_REVIEW_DAYS = 7
MAX_REVIEW_DAYS = 28
DEFAULT_COVER_DAYS = 14
# How many snapshots the bucket's average counts as, beside a position's own.
PRIOR_SNAPSHOT_COUNT = 2
PRIOR_COVER_SNAPSHOT_COUNT = 0.5


@dataclass(frozen=True)
class ReplenishmentPlan:
    """What all buckets share.

    Attributes:
        snapshot_days: The epoch day of each `snapshot_index` of the earlier snapshots, and then of the opening one.
        last_snapshot_day: Nothing is assumed before the last snapshot within the forecast.
        demand_ratios: By day, the coming week's demand over the recent demand, for which the baseline was held.
        has_fc_demand: Whether the log's shipments came out of this inventory. Otherwise they count only by SKU.
    """

    snapshot_days: np.ndarray
    last_snapshot_day: int
    demand_ratios: np.ndarray
    has_fc_demand: bool


class AssumedSupply(NamedTuple):
    """Some distinct positions, with one value for each."""

    position_index: np.ndarray
    baseline_units: np.ndarray
    start_day: np.ndarray
    in_stock_rate: np.ndarray


class ReplenishmentLearner:
    """Follows a bucket's stock events, before any scenario has changed them."""

    def __init__(self, plan: ReplenishmentPlan, positions: StockPositions, first_events: dict[EventType, Rows]) -> None:
        self._plan = plan
        self._positions = positions
        daily_demand = self._sum_events(first_events, EventType.RECENT_DEMAND)
        self._sku_has_demand = np.bincount(positions.sku_index, daily_demand) > 0
        self._learn_from_history(self._build_history(first_events), daily_demand * plan.has_fc_demand)
        self._last_receipt_days = np.zeros(len(positions), np.int32)
        if receipts := first_events.get(EventType.NEAR_RECEIPT):
            np.maximum.at(self._last_receipt_days, receipts["position_index"], receipts["units"].astype(np.int32))
        self._is_scheduled = np.zeros(len(positions), bool)

    def _sum_events(self, events: dict[EventType, Rows], event_type: EventType) -> np.ndarray:
        if event_type not in events:
            return np.zeros(len(self._positions))
        return np.bincount(events[event_type]["position_index"], events[event_type]["units"], len(self._positions))

    def _build_history(self, events: dict[EventType, Rows]) -> np.ndarray:
        """Return units, shape (snapshots, positions). They are NaN before the position's first stock."""
        history = np.zeros((len(self._plan.snapshot_days), len(self._positions)), np.float32)
        if earlier := events.get(EventType.EARLIER_SNAPSHOT):
            np.add.at(history, (earlier["snapshot_index"], earlier["position_index"]), earlier["units"])
        if opening := events.get(EventType.SNAPSHOT):
            units = opening["units"] * opening["is_counted"]
            history[-1] = np.bincount(opening["position_index"], units, len(self._positions))
        history[~np.logical_or.accumulate(history > 0)] = np.nan
        return history

    def _learn_from_history(self, history: np.ndarray, daily_demand: np.ndarray) -> None:
        """Set each position's baseline stock, in-stock rate and review period, shrunken toward the bucket's."""
        in_stock_counts = (history > 0).sum(axis=0)
        unit_sums = np.nansum(history, axis=0)
        has_cover = (in_stock_counts > 0) & (daily_demand > 0)
        cover_days = DEFAULT_COVER_DAYS
        if has_cover.any():
            cover_days = np.median(unit_sums[has_cover] / in_stock_counts[has_cover] / daily_demand[has_cover])
        prior_counts = PRIOR_COVER_SNAPSHOT_COUNT * (daily_demand > 0)
        self._baselines = (unit_sums + prior_counts * cover_days * daily_demand) / np.maximum(
            in_stock_counts + prior_counts, PRIOR_COVER_SNAPSHOT_COUNT
        )
        # A position that has been empty since some snapshot and ships nothing has left the assortment.
        is_delisted = (history[-2:] == 0).all(axis=0) & (daily_demand == 0) & self._plan.has_fc_demand
        self._baselines[is_delisted] = 0

        # The first snapshot with stock only shows that the position exists, so it is no observation.
        is_observed = ~np.isnan(history[:-1]) & ~is_delisted
        stockout_counts = (is_observed & (history[1:] == 0)).sum(axis=0)
        observation_counts = is_observed.sum(axis=0)
        self._mean_in_stock_rate = 1 - stockout_counts.sum() / max(observation_counts.sum(), 1)
        self._in_stock_rates = (
            observation_counts - stockout_counts + PRIOR_SNAPSHOT_COUNT * self._mean_in_stock_rate
        ) / (observation_counts + PRIOR_SNAPSHOT_COUNT)

        is_observed &= daily_demand > 0
        observed_days = np.diff(self._plan.snapshot_days) @ is_observed
        rise_counts = (is_observed & (history[1:] >= history[:-1]) & (history[1:] > 0)).sum(axis=0)
        mean_review_days = (observed_days.sum() + DEFAULT_REVIEW_DAYS) / (rise_counts.sum() + 1)
        review_days = (observed_days + PRIOR_SNAPSHOT_COUNT * mean_review_days) / (rise_counts + PRIOR_SNAPSHOT_COUNT)
        self._review_days = review_days.clip(1, MAX_REVIEW_DAYS)

    def schedule_supply(self, epoch_day: int, events: dict[EventType, Rows]) -> AssumedSupply | None:
        """Return the positions whose supply becomes known today."""
        if epoch_day < self._plan.last_snapshot_day or not (events or epoch_day == self._plan.last_snapshot_day):
            return None
        position_count = len(self._positions)
        self._baselines = ensure_row_count(self._baselines, position_count)
        self._is_scheduled = ensure_row_count(self._is_scheduled, position_count)
        self._last_receipt_days = ensure_row_count(self._last_receipt_days, position_count)
        self._review_days = ensure_row_count(self._review_days, position_count, DEFAULT_REVIEW_DAYS)
        self._in_stock_rates = ensure_row_count(self._in_stock_rates, position_count, self._mean_in_stock_rate)
        self._sku_has_demand = ensure_row_count(self._sku_has_demand, self._positions.sku_index.max() + 1)

        units = self._sum_events(events, EventType.SNAPSHOT).clip(0) + self._sum_events(events, EventType.RECEIPT)
        is_known = (units > 0) | (self._baselines[:position_count] > 0)
        position_index = np.flatnonzero(is_known & ~self._is_scheduled[:position_count])
        if not len(position_index):
            return None
        self._is_scheduled[position_index] = True
        units = units[position_index]
        baselines = self._baselines[position_index]
        review_days = self._review_days[position_index]
        # An empty position waits half a review period on average. Without logged demand, nothing is known to be due.
        has_demand = self._sku_has_demand[self._positions.sku_index[position_index]]
        delays = np.ceil(np.where(has_demand, np.where(units > 0, 0, review_days / 2), review_days))
        return AssumedSupply(
            position_index=position_index,
            baseline_units=np.where(baselines > 0, baselines, units),
            start_day=np.maximum(epoch_day + delays, self._last_receipt_days[position_index] + 1),
            in_stock_rate=self._in_stock_rates[position_index],
        )
