"""Rows that are held on the driver or spread over Spark tasks, with the same Arrow functions applied to either."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from operator import methodcaller
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from shipcast.engine.hashing import hash_columns
from shipcast.engine.rows import Block
from shipcast.errors import InputError
from shipcast.inputs.aggregation import Aggregation, Measures
from shipcast.inputs.batches import ROWS_PER_SPLIT, merge_batches
from shipcast.storage.block_tasks import split_into_blocks
from shipcast.storage.blocks import ROWS_PER_BATCH, ROWS_PER_TASK, BlockSet
from shipcast.storage.temporary import TemporaryStorage

# A table with more rows is read in tasks.
MAX_LOCAL_ROWS = 2_000_000
SAMPLE_ROWS = 20_000
HASHES_PER_GROUP = 4_000_000

Transform: TypeAlias = Callable[[pa.Table], pa.Table]
BatchReader: TypeAlias = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.Table]]
Splitter: TypeAlias = Callable[[pa.Table], Iterable[Block]]


def to_spark_schema(schema: pa.Schema) -> StructType:
    return from_arrow_schema(schema, prefer_timestamp_ntz=True)


@dataclass(frozen=True)
class LocalRows:
    """Rows on the driver. Only `query` and the use of `frame` run anything on Spark."""

    spark: SparkSession
    storage: TemporaryStorage
    table: pa.Table
    is_materialized: bool = True

    @property
    def sample(self) -> pa.Table:
        return self.table

    @cached_property
    def frame(self) -> DataFrame:
        return self.storage.create_frame(self.spark, self.table, to_spark_schema(self.table.schema))

    def transform(self, function: Transform) -> "LocalRows":
        return replace(self, table=function(self.table))

    def transform_groups(self, key: str, function: Transform) -> "LocalRows":
        return self.transform(function)

    def query(self, step: Callable[[DataFrame], DataFrame]) -> "LocalRows":
        return replace(self, table=step(self.frame).toArrow())

    def filter_nulls(self, column: str, keep_nulls: bool) -> "LocalRows":
        return self.transform(partial(_filter_nulls, column, keep_nulls))

    def write_blocks(self, split: Splitter) -> BlockSet:
        tables = (self.table.slice(start, ROWS_PER_SPLIT) for start in range(0, len(self.table), ROWS_PER_SPLIT))
        blocks = chain.from_iterable(map(split, tables))
        return BlockSet.write_local(self.spark, self.storage, blocks, is_inline=len(self.table) <= SAMPLE_ROWS)

    def materialize(self, aggregations: Sequence[Aggregation] = ()) -> "LocalRows":
        return self

    def distribute(self, rows_per_task: int) -> "Rows":
        """Move the rows to tasks, for work that is slow, unless one task would hold them all."""
        if len(self.table) <= rows_per_task:
            return self
        blocks = (Block("", 0, 0, pa.table(batch)) for batch in self.table.combine_chunks().to_batches(ROWS_PER_BATCH))
        block_set = BlockSet.write_local(self.spark, self.storage, blocks)
        return DistributedRows.from_blocks(block_set, self.table.slice(0, 0), rows_per_task)

    def collect(self) -> pa.Table:
        return self.table

    def aggregate(self, keys: Sequence[str], measures: Measures) -> pd.DataFrame:
        """Return the keys, `row_count` and the measures of each group."""
        return Aggregation(keys, measures).apply(self.table).to_pandas()

    def count_distinct(self, column: str, row_count: int) -> int:
        return int(pc.count_distinct(self.table[column]).as_py())


def _filter_nulls(column: str, keep_nulls: bool, table: pa.Table) -> pa.Table:
    if table[column].null_count == (len(table) if keep_nulls else 0):
        return table
    return table.filter(table[column].is_null() if keep_nulls else table[column].is_valid())


def _split_distinct_hashes(column: str, group_count: int, table: pa.Table) -> Iterator[Block]:
    values = table[column].drop_null().unique()
    hashes = hash_columns(values) if pa.types.is_string(values.type) else values.to_numpy()
    return split_into_blocks("", pa.table({"hash": hashes}), hashes % group_count, np.zeros(len(hashes), int))


def _count_distinct_hashes(group: int, blocks: Iterator[Block]) -> Iterator[Block]:
    hashes = pa.concat_tables(block.table for block in blocks)["hash"]
    yield Block("", group, 0, pa.table({"count": [len(hashes.unique())]}))


def _read_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    return (pa.Table.from_batches([batch]) for batch in batches)


@dataclass(frozen=True)
class DistributedRows:
    """Rows in Spark tasks. Consecutive transforms run in one pass, when `frame` is used."""

    source: DataFrame
    storage: TemporaryStorage
    # Some of the rows, after the same transforms. It gives the schema.
    sample: pa.Table
    # Turns a partition of `source` into these rows. None if they are the rows of `source`.
    reader: BatchReader | None = None
    # Whether `reader` only reads blocks, and so repeats no work.
    is_materialized: bool = False
    # The results that `materialize` computed on the way, by the label of their Aggregation.
    aggregates: Mapping[str, pa.Table] = field(default_factory=dict)

    @cached_property
    def frame(self) -> DataFrame:
        reader = self.reader
        if reader is None:
            return self.source
        schema = self.sample.schema

        def run_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for table in reader(batches):
                yield from table.cast(schema).to_batches(SAMPLE_ROWS)

        return self.source.mapInArrow(run_task, to_spark_schema(schema))

    def transform(self, function: Transform) -> "DistributedRows":
        return self._append_step(function, None)

    def transform_groups(self, key: str, function: Transform) -> "DistributedRows":
        """Apply `function` to batches that each hold every row of their values of `key`."""
        grouped = self.frame.repartition(key).sortWithinPartitions(key)
        return DistributedRows(grouped, self.storage, self.sample)._append_step(function, key)

    def _append_step(self, function: Transform, key: str | None) -> "DistributedRows":
        reader = self.reader or _read_batches

        def read_and_transform(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
            return map(function, merge_batches(reader(batches), key))

        return replace(
            self, sample=function(self.sample), reader=read_and_transform, is_materialized=False, aggregates={}
        )

    def query(self, step: Callable[[DataFrame], DataFrame]) -> "DistributedRows":
        sample = LocalRows(self.source.sparkSession, self.storage, self.sample.slice(0, SAMPLE_ROWS)).query(step)
        return DistributedRows(step(self.frame), self.storage, sample.table)

    def filter_nulls(self, column: str, keep_nulls: bool) -> "DistributedRows":
        return replace(self.transform(partial(_filter_nulls, column, keep_nulls)), sample=self.sample.slice(0, 0))

    def write_blocks(self, split: Splitter) -> BlockSet:
        reader = self.reader or _read_batches

        def build_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
            return chain.from_iterable(map(split, merge_batches(reader(batches), min_row_count=ROWS_PER_SPLIT)))

        with unwrap_input_errors():
            return BlockSet.write_in_tasks(self.source, self.storage, build_blocks)

    def materialize(self, aggregations: Sequence[Aggregation] = ()) -> "DistributedRows":
        """Store the rows. The same pass computes `aggregations`, which `aggregate` then returns at no cost."""
        blocks, aggregates = self._scan(aggregations, keeps_rows=True)
        return replace(DistributedRows.from_blocks(blocks, self.sample), aggregates=aggregates)

    def _scan(self, aggregations: Sequence[Aggregation], keeps_rows: bool) -> tuple[BlockSet, dict[str, pa.Table]]:
        reader = self.reader or _read_batches
        schema = self.sample.schema

        def build_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
            results: list[list[pa.Table]] = [[] for _ in aggregations]
            for table in merge_batches(reader(batches)):
                for aggregation, tables in zip(aggregations, results, strict=True):
                    tables[:] = [aggregation.merge([*tables, aggregation.apply(table)])]
                if keeps_rows:
                    yield Block("", 0, 0, table.cast(schema))
            for aggregation, tables in zip(aggregations, results, strict=True):
                yield from (Block(aggregation.label, 0, 0, table) for table in tables)

        with unwrap_input_errors():
            blocks = BlockSet.write_in_tasks(self.source, self.storage, build_blocks)
        aggregates = {}
        for aggregation in aggregations:
            task_results = (block.table for block in blocks.select(aggregation.label).collect())
            empty_result = aggregation.apply(self.sample.slice(0, 0))
            aggregates[aggregation.label] = aggregation.merge(chain([empty_result], task_results))
        return blocks.select(""), aggregates

    @classmethod
    def from_blocks(cls, blocks: BlockSet, sample: pa.Table, rows_per_task: int = ROWS_PER_TASK) -> "DistributedRows":
        source, block_reader = blocks.distribute(rows_per_task)
        return cls(source, blocks.storage, sample, block_reader.read_tables, is_materialized=True)

    def distribute(self, rows_per_task: int) -> "Rows":
        return self

    def collect(self) -> pa.Table:
        if self.reader is None:
            return self.source.toArrow()
        blocks, _ = self._scan([], keeps_rows=True)
        return pa.concat_tables([self.sample.slice(0, 0), *(block.table for block in blocks.collect())])

    def aggregate(self, keys: Sequence[str], measures: Measures) -> pd.DataFrame:
        """Return the keys, `row_count` and the measures of each group."""
        aggregation = Aggregation(keys, measures)
        aggregates = self.aggregates
        if aggregation.label not in aggregates:
            _, aggregates = self._scan([aggregation], keeps_rows=False)
        return aggregates[aggregation.label].to_pandas()

    def count_distinct(self, column: str, row_count: int) -> int:
        """Count a column of text or hashes. `row_count` sets the number of tasks."""
        group_count = max(1, math.ceil(row_count / HASHES_PER_GROUP))
        hashes = self.write_blocks(partial(_split_distinct_hashes, column, group_count))
        counts = hashes.collect_groups(_count_distinct_hashes, group_count)
        return sum(block.table["count"][0].as_py() for block in counts)


Rows: TypeAlias = LocalRows | DistributedRows


def select_columns(rows: Rows, names: list[str]) -> Rows:
    return rows.transform(methodcaller("select", names))


@contextmanager
def unwrap_input_errors() -> Iterator[None]:
    """Raise an InputError from a task as itself, and not inside Spark's stack trace."""
    try:
        yield
    except Exception as error:
        messages = re.findall(r"shipcast\.errors\.InputError: (.*)", str(error))
        if messages:
            raise InputError(messages[-1]) from error
        raise
