"""The Arrow functions that encode rows and split them into blocks, on the driver or in a task."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.engine.hashing import hash_columns, to_unit_interval
from shipcast.engine.order_grouping import add_holder_notes, complete_orders
from shipcast.engine.rows import ITEMS, LINES, SAMPLED_LINES, STOCK, Block, get_period
from shipcast.inputs.batches import ROWS_PER_SPLIT, encode_keys, merge_batches
from shipcast.storage.block_tasks import split_into_blocks

# The label of blocks with each bucket's `units` by `day`.
DAILY_UNITS = "daily units"
# A line's random draw is the hash of the seed and of these columns.
LINE_IDENTITY_COLUMNS = ["order_id", "line_id", "sku", "location_index", "units", "ship_option"]


@dataclass(frozen=True)
class AttributeEncoder:
    names: list[str]
    categories: list[str]

    def encode(self, table: pa.Table, available_columns: frozenset[str]) -> dict[str, np.ndarray | pa.ChunkedArray]:
        """Return the attributes that `table` can have, with the values of `MISSING_VALUES` in place of null."""
        columns = {}
        for name in self.names:
            if name.removesuffix("_hash") not in available_columns:
                continue
            if name == "hazmat":
                columns[name] = table[name].cast(pa.int8()).fill_null(-1)
            elif name == "category_hash":
                columns[name] = hash_columns(table["category"])
            elif name == "category":
                indexes = pc.max_element_wise(encode_keys(table[name], self.categories), 0).cast(pa.int32())
                columns[name] = pc.if_else(table[name].is_null(), pa.scalar(-1, pa.int32()), indexes)
            else:
                columns[name] = table[name].cast(pa.float32(), safe=False).fill_null(np.nan)
        return columns

    def encode_items(self, available_columns: frozenset[str], table: pa.Table) -> pa.Table:
        columns = {"sku": hash_columns(table["sku"]), **self.encode(table, available_columns)}
        has_category = any(name.startswith("category") for name in columns)
        return pa.table(columns | ({"category_name": table["category"]} if has_category else {}))


@dataclass(frozen=True)
class LineStager:
    attributes: AttributeEncoder
    available_columns: frozenset[str]
    ship_options: list[str]
    text_columns: list[str]
    seed: int
    has_draw: bool
    has_order_hash: bool

    def encode_lines(self, table: pa.Table) -> pa.Table:
        table = add_option_index(self.ship_options, table)
        names = ("day", "second_of_day", "location_index", "units", "option", *self.text_columns)
        columns = {name: table[name] for name in names}
        columns["sku"] = hash_columns(table["sku"])
        if self.has_draw:
            seeds = np.full(len(table), self.seed).astype(np.int32)
            columns["draw"] = hash_columns(seeds, *table.select(LINE_IDENTITY_COLUMNS).columns)
        if self.has_order_hash:
            columns["order_hash"] = hash_columns(table["order_id"])
        return pa.table(columns | self.attributes.encode(table, self.available_columns))


@dataclass(frozen=True)
class BucketSplitter:
    first_day: int
    bucket_count: int
    bucket_column: str
    sample_fraction: float

    def split_rows(self, label: str, table: pa.Table) -> Iterator[Block]:
        buckets = table["sku" if label in (ITEMS, STOCK) else self.bucket_column].to_numpy() % self.bucket_count
        periods = np.zeros(len(table), int) if label == ITEMS else get_period(table["day"].to_numpy(), self.first_day)
        return split_into_blocks(label, table, buckets, periods)

    def split_lines(self, table: pa.Table) -> Iterator[Block]:
        for block in self.split_rows(LINES, table):
            yield block
            if self.sample_fraction:
                is_sampled = to_unit_interval(hash_columns(block.table["draw"])) < self.sample_fraction
                yield block._replace(label=SAMPLED_LINES, table=block.table.filter(is_sampled))
                daily_units = block.table.group_by("day", use_threads=False).aggregate([("units", "sum")])
                yield block._replace(label=DAILY_UNITS, table=daily_units)

    def split_orders(self, _: int, blocks: Iterator[Block]) -> Iterable[Block]:
        lines = complete_orders(blocks)
        return () if lines is None else self.split_lines(lines)


def add_option_index(ship_options: list[str], lines: pa.Table) -> pa.Table:
    """Add `option`: the index in `ship_options`, whose first stands for any that is not listed."""
    return lines.append_column(
        "option", [encode_keys(lines["ship_option"], ship_options).to_numpy().clip(0).astype(np.int16)]
    )


def encode_modes(table: pa.Table) -> pa.Table:
    return pa.table({"order_hash": hash_columns(table["order_id"]), "policy_mode": table["policy_mode"]})


def split_by_order_hash(label: str, group_count: int, table: pa.Table) -> Iterator[Block]:
    return split_into_blocks(label, table, table["order_hash"].to_numpy() % group_count, np.zeros(len(table), int))


def add_notes_by_order(
    resets: np.ndarray | None, first_day: int, fc_count: int, group_count: int, _: int, blocks: Iterator[Block]
) -> Iterator[Block]:
    for table in merge_batches(add_holder_notes(blocks, resets, first_day, fc_count), min_row_count=ROWS_PER_SPLIT):
        yield from split_by_order_hash(LINES, group_count, table)
