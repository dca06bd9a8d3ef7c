"""The columns that a task works on, and the blocks in which they reach it."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa

Rows = dict[str, np.ndarray]
DAYS_PER_PERIOD = 7
LINES_PER_BUCKET = 750_000
# Each bucket returns sums for every day, FC and lane, so past this many they grow in size as fast as in number.
SMALL_BUCKET_COUNT = 2
STOCK_ROWS_PER_BUCKET = 750_000
# SKUs x FCs, of which baskets need one byte each.
CELLS_PER_BUCKET = 40_000_000
MAX_BUCKET_COUNT = 4096
# The labels of staged blocks.
ITEMS = "items"
STOCK = "stock"
LINES = "lines"
SAMPLED_LINES = "sampled lines"
SCORES = "scores"


class EventType(IntEnum):
    """What a stock row is. The first three apply on the first day, and only to assumed replenishment."""

    EARLIER_SNAPSHOT = 0
    # Units a day.
    RECENT_DEMAND = 1
    # Its `units` are its epoch day.
    NEAR_RECEIPT = 2
    SNAPSHOT = 3
    RECEIPT = 4


class Block(NamedTuple):
    """Some rows. One task receives all blocks of a `group`, in order of `sequence`."""

    label: str
    group: int
    sequence: int
    table: pa.Table


def take(rows: Rows, selection: np.ndarray | slice) -> Rows:
    return {name: column[selection] for name, column in rows.items()}


def to_rows(table: pa.Table) -> Rows:
    return {name: np.require(table[name].to_numpy(), requirements="W") for name in table.column_names}


def get_period(day: np.ndarray, first_day: int) -> np.ndarray:
    """Return the `sequence` of a day's blocks. Items, which have no day, come before as period 0."""
    return 1 + (day - first_day) // DAYS_PER_PERIOD


def choose_bucket_count(line_count: int, stock_row_count: int, cell_count: int) -> int:
    """Choose from the inputs alone, so that results do not depend on the cluster.

    `stock_row_count` are the rows that are in memory together, and `cell_count` is SKUs x FCs.
    """
    small_count = line_count / LINES_PER_BUCKET
    line_buckets = min(small_count, math.sqrt(small_count * SMALL_BUCKET_COUNT))
    required_count = max(1, line_buckets, stock_row_count / STOCK_ROWS_PER_BUCKET, cell_count / CELLS_PER_BUCKET)
    return min(MAX_BUCKET_COUNT, 2 ** math.ceil(math.log2(required_count)))
