"""The tables that can be too large for the driver, built from the blocks that the tasks returned."""

import math
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shipcast.engine.details import get_output_label
from shipcast.engine.lanes import Labels, Lanes
from shipcast.engine.rows import Block
from shipcast.storage.blocks import BlockSet
from shipcast.tables.column_types import made_by_tasks

DETAIL_TABLES = ("lane_flow", "sku_drain", "order_scores")
# In rows of the blocks, with one for each FC in those of lanes. A smaller table is built on the driver.
MAX_LOCAL_ROWS = 3_000_000
ROWS_PER_TASK = 10_000_000


def build_detail_table(table: str, scenario: str, outputs: BlockSet, labels: Labels) -> DataFrame:
    blocks = outputs.select(get_output_label(table, scenario))
    schema = made_by_tasks(table)
    row_count = blocks.count_rows() * (len(labels.fcs) if table == "lane_flow" else 1)
    task_count = 0 if row_count <= MAX_LOCAL_ROWS else 2 * math.ceil(row_count / (2 * ROWS_PER_TASK))
    build_rows = partial(_merge_lanes if table == "lane_flow" else _name_fcs, labels, schema.names)
    return blocks.build_frame(build_rows, schema, task_count).withColumn("scenario", F.lit(scenario))


def _merge_lanes(labels: Labels, columns: list[str], week: int, blocks: Iterator[Block]) -> Iterator[Block]:
    lanes = Lanes(labels)
    for block in blocks:
        lanes.add_sums(block.table)
    yield block._replace(table=_add_week(lanes.build_rows(), week).select(columns))


def _name_fcs(labels: Labels, columns: list[str], week: int, blocks: Iterator[Block]) -> Iterator[Block]:
    fcs = pa.array(labels.fcs, pa.string())
    for block in blocks:
        rows = block.table.append_column("fc", fcs.take(block.table["fc_index"]))
        yield block._replace(table=_add_week(rows, week).select(columns))


def _add_week(rows: pa.Table, week: int) -> pa.Table:
    return rows.append_column("week", pa.repeat(pa.scalar(week, pa.date32()), len(rows)))
