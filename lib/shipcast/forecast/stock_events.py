"""The stock rows that a forecast stages beside its orders."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.config.settings import ForecastSettings
from shipcast.dates import Horizon, to_date
from shipcast.engine.bucket_stock import StockPlan
from shipcast.engine.replenishment import ReplenishmentPlan
from shipcast.engine.rows import EventType
from shipcast.inputs.inventory import Stock
from shipcast.inputs.orders import OrderLines
from shipcast.inputs.rows import Rows
from shipcast.inputs.snapshots import SnapshotSchedule, schedule_snapshots
from shipcast.inputs.stock_encoding import DAY, UNITS, EventRule, encode_events, is_on, sum_shipments
from shipcast.warning_log import WarningLog

# Days before the opening snapshot at which to look for earlier ones. They fall on different weekdays.
LOOKBACK_DAYS = np.array([30, 24, 18, 12, 6])
MAX_LOOKBACK_DAYS = 56
# A planned receipt within this many days replaces the assumed ones before it: a new order would come no sooner.
NEAR_RECEIPT_DAYS = 14
STALE_AFTER_DAYS = 14
KEY = pc.field("key")


@dataclass(frozen=True)
class RecentDemand:
    """The log's latest ordinary `days`, and `ratios`: for each day to forecast, its week's demand over theirs."""

    order_log: OrderLines | None
    days: np.ndarray
    ratios: np.ndarray
    # Whether the log's shipments came out of the inventory that is being staged.
    matches_inventory: bool


@dataclass(frozen=True)
class StockEvents:
    # Rows as `encode_events` returns them.
    parts: list[Rows]
    plan: StockPlan
    # The inventory rows of the first day, at the FCs in `fcs`.
    first_row_count: int


def plan_stock_events(
    stock: Stock,
    fcs: pd.DataFrame,
    recent: RecentDemand,
    horizon: Horizon,
    settings: ForecastSettings,
    warnings: WarningLog,
) -> StockEvents:
    """`fcs` has the FCs in the log's order, then those that scenarios open, which `is_new` marks."""
    first_day = horizon.first
    existing_keys = fcs.key[~fcs.is_new]
    schedule = schedule_snapshots(stock, fcs[~fcs.is_new], horizon, warnings)
    opening_day = int(schedule.opening_days.min())
    if first_day - opening_day > STALE_AFTER_DAYS:
        warnings.add(
            f"The inventory is from {to_date(opening_day)}, {first_day - opening_day} days before the forecast starts."
        )
    is_reset = np.zeros((horizon.length, len(fcs)), bool)
    inventory_rules = []
    receipt_rules = []
    log_rules = []
    for (since_day, later_days, reset_days), fc_indexes in _group_fcs(stock, fcs, schedule, horizon).items():
        is_reset[np.ix_(np.array(reset_days, int) - first_day, fc_indexes)] = True
        is_member = _is_at(fcs.key.iloc[fc_indexes])
        is_snapshot_day = is_on(np.array([since_day, *later_days]))
        inventory_rules.append(EventRule(EventType.SNAPSHOT, is_snapshot_day & is_member, 1, True, is_counted=True))
        if not settings.feedback:
            continue
        # A snapshot includes its day's receipts.
        is_added = is_member & (since_day < DAY) & (horizon.last >= DAY) & ~is_snapshot_day
        receipt_rules.append(EventRule(EventType.RECEIPT, is_added & (first_day <= DAY), is_dated=True))
        receipt_rules.append(EventRule(EventType.SNAPSHOT, is_added & (first_day > DAY)))
        # Shipments since the snapshot come off it only if what came in meanwhile is known too.
        has_gap_receipts = stock.receipts and stock.receipts.dates.day.between(since_day + 1, first_day - 1).any()
        is_gap_known = settings.receipts_complete or has_gap_receipts or since_day == first_day - 1
        if is_gap_known and 0 < since_day < first_day and recent.matches_inventory:
            has_shipped = pc.field("fc_index").isin(fc_indexes) & (since_day <= DAY) & (first_day > DAY)
            log_rules.append(EventRule(EventType.SNAPSHOT, has_shipped, factor=-1))
    earlier_days = np.array([], int)
    replenishment = None
    if settings.feedback and not settings.receipts_complete:
        earlier_days = _select_earlier_days(schedule.network_days, opening_day)
        for index, day in enumerate(earlier_days.tolist()):
            is_earlier = (day == DAY) & _is_at(existing_keys)
            inventory_rules.append(EventRule(EventType.EARLIER_SNAPSHOT, is_earlier, snapshot_index=index))
        is_near = (first_day < DAY) & (min(first_day + NEAR_RECEIPT_DAYS, horizon.last) >= DAY) & (UNITS > 0)
        receipt_rules.append(EventRule(EventType.NEAR_RECEIPT, is_near))
        if len(recent.days):
            log_rules.append(EventRule(EventType.RECENT_DEMAND, is_on(recent.days), factor=1 / len(recent.days)))
        replenishment = ReplenishmentPlan(
            snapshot_days=np.append(earlier_days, opening_day),
            last_snapshot_day=max(first_day, int(schedule.network_days[schedule.network_days <= horizon.last][-1])),
            demand_ratios=recent.ratios,
            has_fc_demand=recent.matches_inventory and recent.order_log is not None,
        )

    fc_keys = fcs.key.tolist()
    parts = [stock.inventory.table.transform(partial(encode_events, inventory_rules, fc_keys, first_day))]
    if stock.receipts and receipt_rules:
        parts.append(stock.receipts.table.transform(partial(encode_events, receipt_rules, fc_keys, first_day)))
    if recent.order_log and log_rules:
        parts.append(recent.order_log.rows.transform(partial(sum_shipments, log_rules, first_day)))
    dates = stock.inventory.dates
    first_row_count = dates.row_count[
        dates.day.isin([*earlier_days, *schedule.opening_days]) & dates.key.isin(existing_keys)
    ].sum()
    return StockEvents(parts, StockPlan(is_reset, replenishment), int(first_row_count))


def _select_earlier_days(snapshot_days: np.ndarray, opening_day: int) -> np.ndarray:
    """Return the snapshots that were in force at LOOKBACK_DAYS or, before the first one, that one."""
    indexes = np.searchsorted(snapshot_days, opening_day - LOOKBACK_DAYS, "right") - 1
    days = np.unique(snapshot_days[indexes.clip(0)])
    return days[(days >= opening_day - MAX_LOOKBACK_DAYS) & (days < opening_day)]


def _is_at(fc_keys: pd.Series) -> pc.Expression:
    return KEY.isin(pa.array(fc_keys.tolist(), pa.string()))


def _group_fcs(
    stock: Stock, fcs: pd.DataFrame, schedule: SnapshotSchedule, horizon: Horizon
) -> dict[tuple[int, tuple[int, ...], tuple[int, ...]], list[int]]:
    """Group FC indexes by their opening snapshot's day or 0, their later ones' days, and the days that empty them.

    A new FC without rows of its own has its stock from other FCs, so the network's snapshots empty it.
    """

    def select_later_days(days: np.ndarray) -> tuple[int, ...]:
        return tuple(days[(days > horizon.first) & (days <= horizon.last)].tolist())

    groups = defaultdict(list)
    for fc_index, (key, is_new) in enumerate(zip(fcs.key, fcs.is_new, strict=True)):
        if is_new:
            days = stock.list_snapshot_days(pd.Series([key]))
            since_day = days[days <= horizon.first].max(initial=0)
        else:
            days = schedule.is_snapshot.index[schedule.is_snapshot[key]].to_numpy(int)
            since_day = schedule.opening_days[key]
        reset_days = schedule.network_days if is_new and not len(days) else days
        groups[int(since_day), select_later_days(days), select_later_days(reset_days)].append(fc_index)
    return groups
