"""Encode the lines to score, the stock and the items once, into blocks by SKU bucket that every pass reads."""

import math
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from shipcast.engine.hashing import hash_columns, to_unit_interval
from shipcast.engine.order_grouping import MODES
from shipcast.engine.rows import ITEMS, LINES, STOCK
from shipcast.forecast.brief import Brief
from shipcast.forecast.stock_events import StockEvents
from shipcast.inputs.encoding import (
    AttributeEncoder,
    BucketSplitter,
    LineStager,
    add_notes_by_order,
    encode_modes,
    split_by_order_hash,
)
from shipcast.inputs.orders import OrderLines
from shipcast.inputs.rows import Rows
from shipcast.storage.blocks import BlockSet

LINES_PER_ORDER_GROUP = 400_000
# The lines from which quotas start, and those in which baskets are looked for.
QUOTA_SAMPLE_LINES = 250_000
BASKET_SAMPLE_LINES = 50_000


@dataclass(frozen=True)
class StagedData:
    """`lines` has the labels LINES, SAMPLED_LINES and DAILY_UNITS, and `reference` has ITEMS and STOCK."""

    bucket_count: int
    lines: BlockSet
    reference: BlockSet
    has_sample: bool

    def select_blocks(self, line_label: str) -> BlockSet:
        return self.reference + self.lines.select(line_label)


def has_baskets(orders: OrderLines) -> bool:
    """Return whether a sample of the orders has one with several lines."""
    fraction = BASKET_SAMPLE_LINES / int(orders.daily.line_count.sum())

    def sample_orders(table: pa.Table) -> pa.Table:
        hashes = hash_columns(table["order_id"])
        is_sampled = to_unit_interval(hashes) < fraction
        return pa.table({"basket": hashes[is_sampled] + table["day"].to_numpy()[is_sampled]})

    baskets = orders.rows.transform(sample_orders).collect()["basket"]
    return len(baskets.unique()) < len(baskets)


def stage_inputs(
    brief: Brief, events: StockEvents | None, modes: Rows | None, fc_count: int, bucket_count: int
) -> StagedData:
    """`modes` has each `order_id` with its `policy_mode`."""
    settings = brief.inputs.config.forecast
    line_count = brief.demand.line_count
    has_sample = settings.feedback and bucket_count > 1 and line_count > 4 * QUOTA_SAMPLE_LINES
    is_grouped_by_order = brief.baskets or modes is not None or "order_scores" in brief.tables
    attributes = AttributeEncoder(_list_attributes(brief), brief.vocabulary.categories)
    text_columns = ["sku_name"] if {"sku_drain", "order_scores"} & set(brief.tables) else []
    encoder = LineStager(
        attributes=attributes,
        available_columns=brief.demand.orders.available_columns | _list_generated_columns(brief),
        ship_options=brief.vocabulary.options,
        text_columns=text_columns + (["order_id", "line_id"] if "order_scores" in brief.tables else []),
        seed=settings.seed,
        # Without feedback nothing is drawn, and only lines without a SKU need a hash to be spread by.
        has_draw=settings.feedback or brief.baskets or "sku" not in brief.demand.orders.available_columns,
        has_order_hash=is_grouped_by_order,
    )
    splitter = BucketSplitter(
        first_day=brief.demand.horizon.first,
        bucket_count=bucket_count,
        bucket_column="sku" if "sku" in brief.demand.orders.available_columns else "draw",
        sample_fraction=QUOTA_SAMPLE_LINES / line_count if has_sample else 0,
    )
    reference = _stage_reference(brief, events, attributes, splitter)
    lines = brief.demand.orders.rows.transform(encoder.encode_lines)
    if not is_grouped_by_order:
        return StagedData(bucket_count, lines.write_blocks(splitter.split_lines), reference, has_sample)

    group_count = math.ceil(line_count / LINES_PER_ORDER_GROUP)
    split_by_order = partial(split_by_order_hash, LINES, group_count)
    if brief.baskets:
        resets = events.plan.is_reset if events else None
        add_notes = partial(add_notes_by_order, resets, splitter.first_day, fc_count, group_count)
        by_sku = lines.write_blocks(partial(splitter.split_rows, LINES))
        by_order = (reference + by_sku).map_groups(add_notes, bucket_count)
    else:
        by_order = lines.write_blocks(split_by_order)
    if modes is not None:
        by_order += modes.transform(encode_modes).write_blocks(partial(split_by_order_hash, MODES, group_count))
    return StagedData(bucket_count, by_order.map_groups(splitter.split_orders, group_count), reference, has_sample)


def _list_attributes(brief: Brief) -> list[str]:
    """Return the item attributes that the model, the rules or the scenarios read."""
    names = ["hazmat", *brief.model.card.encoder.size_columns]
    if "category" in brief.model.router.affinities:
        names.append("category_hash")
    if len(brief.vocabulary.categories) > 1:
        names.append("category")
    return names


def _list_generated_columns(brief: Brief) -> set[str]:
    """A generated line for a new SKU has the category that `demand` gives it."""
    return {"category"} if "demand" in brief.inputs else set()


def _stage_reference(
    brief: Brief, events: StockEvents | None, attributes: AttributeEncoder, splitter: BucketSplitter
) -> BlockSet:
    inputs = brief.inputs
    reference = BlockSet.write_local(inputs.spark, inputs.storage, [])
    if inputs.catalogue.rows is not None and splitter.bucket_column == "sku":
        items = inputs.catalogue.rows.transform(partial(attributes.encode_items, inputs.catalogue.available_columns))
        reference += items.write_blocks(partial(splitter.split_rows, ITEMS))
    for rows in events.parts if events else ():
        reference += rows.write_blocks(partial(splitter.split_rows, STOCK))
    return reference
