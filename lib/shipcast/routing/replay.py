"""Replay the log against the inventory, to find which FCs had each line's SKU in stock when it was ordered."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from shipcast.dates import to_date
from shipcast.engine.rows import ITEMS, LINES, STOCK, EventType, choose_bucket_count, get_period
from shipcast.errors import InputError
from shipcast.inputs.encoding import BucketSplitter
from shipcast.inputs.inventory import Stock
from shipcast.inputs.items import Catalogue
from shipcast.inputs.orders import OrderLines
from shipcast.inputs.rows import Rows
from shipcast.inputs.stock_encoding import DAY, UNITS, EventRule, encode_events, is_on, sum_shipments
from shipcast.routing.replay_tasks import LoggedLineStager, ReplayTask
from shipcast.warning_log import WarningLog


@dataclass(frozen=True)
class ReplayPlan:
    """`snapshot_days` includes the day of any assumed snapshot, and `first_counted_day` is that of the first real one.

    Attributes:
        max_period_rows: The most inventory rows in any period.
    """

    snapshot_days: np.ndarray
    first_counted_day: int
    events: list[Rows]
    max_period_rows: int


def plan_replay(stock: Stock, order_log: OrderLines, fcs: pd.DataFrame, warnings: WarningLog) -> ReplayPlan:
    """Select the stock rows to replay. If most of the log precedes the first snapshot, assume one for its start."""
    all_days = stock.list_snapshot_days(fcs.key)
    if not len(all_days):
        raise InputError("inventory has no row for any FC in fcs: check that both use the same FC names.")
    daily = order_log.daily
    first_counted_day = int(all_days[0])
    last_day = int(daily.day.max())
    days = all_days[all_days <= last_day]
    inventory_rules = [EventRule(EventType.SNAPSHOT, is_on(days), is_dated=True)]
    is_receipt = (first_counted_day < DAY) & (last_day >= DAY) & ~is_on(days)
    events = []
    earlier_count = daily.line_count[daily.day < first_counted_day].sum()
    if 2 * earlier_count > daily.line_count.sum():
        warnings.add(
            f"{earlier_count:,} logged lines are older than the first inventory snapshot ({to_date(all_days[0])}). "
            "Training assumes that a SKU was in stock at each FC that holds it in that snapshot or shipped it earlier."
        )
        days = np.append(daily.day.min(), days)
        inventory_rules.append(EventRule(EventType.SNAPSHOT, (first_counted_day == DAY) & (UNITS > 0), np.inf))
        shipment_rule = EventRule(EventType.SNAPSHOT, first_counted_day > DAY, np.inf)
        events.append(order_log.rows.transform(partial(sum_shipments, [shipment_rule], int(days[0]))))
    encode = partial(encode_events, inventory_rules, fcs.key.tolist(), int(days[0]))
    events.append(stock.inventory.table.transform(encode))
    if stock.receipts:
        receipt_rule = EventRule(EventType.RECEIPT, is_receipt, is_dated=True)
        encode = partial(encode_events, [receipt_rule], fcs.key.tolist(), int(days[0]))
        events.append(stock.receipts.table.transform(encode))
    dates = stock.inventory.dates
    period_rows = dates.row_count.groupby(get_period(dates.day.to_numpy(), days[0])).sum()
    return ReplayPlan(days, first_counted_day, events, int(period_rows.max()))


def replay_log(
    order_log: OrderLines, stager: LoggedLineStager, catalogue: Catalogue, plan: ReplayPlan | None, fc_count: int
) -> pa.Table:
    """Return the sampled lines, with their items' attributes and their `cells`: one byte for each FC."""
    line_count = int(order_log.daily.line_count.sum())
    has_skus = "sku" in order_log.available_columns
    splitter = BucketSplitter(
        first_day=stager.first_day,
        bucket_count=choose_bucket_count(line_count, plan.max_period_rows if plan else 0, 0),
        bucket_column="sku" if has_skus else "draw",
        sample_fraction=0,
    )
    blocks = order_log.rows.transform(stager.encode_lines).write_blocks(partial(splitter.split_rows, LINES))
    if catalogue.rows is not None and has_skus:
        items = catalogue.rows.transform(partial(stager.stager.attributes.encode_items, catalogue.available_columns))
        blocks += items.write_blocks(partial(splitter.split_rows, ITEMS))
    for events in plan.events if plan else ():
        blocks += events.write_blocks(partial(splitter.split_rows, STOCK))
    task = ReplayTask(fc_count, plan.snapshot_days if plan else None)
    return pa.concat_tables(block.table for block in blocks.collect_groups(task, splitter.bucket_count))
