"""Blocks of Arrow rows that Spark tasks write and read, so that the JVM never handles the rows themselves.

Where tasks can open the warehouse's files, the data stays in those, and the driver holds an index of them. Elsewhere,
as in an object store that only Spark has credentials for, each block travels through Spark as one binary value.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from shipcast.engine.rows import Block
from shipcast.storage.block_files import INDEX_SCHEMA, read_block, write_blocks
from shipcast.storage.block_tasks import BlockReader, GroupFunction, GroupUdf, apply_to_groups, batch_rows
from shipcast.storage.temporary import TemporaryStorage
from shipcast.tables.frames import union

SPARK_INDEX_SCHEMA = from_arrow_schema(INDEX_SCHEMA)
SORT_KEYS = ("group", "sequence", "label")
ROWS_PER_TASK = 1_500_000
MAX_DRIVER_ROWS = 4_000_000
ROWS_PER_BATCH = 50_000


@dataclass(frozen=True)
class BlockSet:
    """Blocks that have been written. `index` lists those that the driver knows of, and `frames` hold the others."""

    spark: SparkSession
    storage: TemporaryStorage
    index: pa.Table
    frames: tuple[DataFrame, ...] = ()

    @classmethod
    def write_local(
        cls, spark: SparkSession, storage: TemporaryStorage, blocks: Iterable[Block], is_inline: bool = False
    ) -> "BlockSet":
        """With `is_inline`, the data stays in the index, and no file is written."""
        with nullcontext() if is_inline else storage.create_task_directory() as directory:
            return cls(spark, storage, pa.Table.from_pylist(list(write_blocks(blocks, directory)), INDEX_SCHEMA))

    @classmethod
    def write_in_tasks(
        cls,
        source: DataFrame,
        storage: TemporaryStorage,
        build_blocks: Callable[[Iterable[pa.RecordBatch]], Iterable[Block]],
    ) -> "BlockSet":
        with storage.create_task_directory() as directory:
            rows = source.mapInArrow(lambda batches: batch_rows(build_blocks(batches), directory), SPARK_INDEX_SCHEMA)
            return cls._run(rows, storage, directory)

    @classmethod
    def _run(cls, rows: DataFrame, storage: TemporaryStorage, directory: str | None) -> "BlockSet":
        if directory:
            return cls(rows.sparkSession, storage, rows.toArrow().cast(INDEX_SCHEMA))
        return cls(rows.sparkSession, storage, INDEX_SCHEMA.empty_table(), (storage.materialize_binary(rows),))

    def __add__(self, other: "BlockSet") -> "BlockSet":
        return replace(self, index=pa.concat_tables([self.index, other.index]), frames=self.frames + other.frames)

    def select(self, label: str) -> "BlockSet":
        frames = tuple(frame.where(F.col("label") == label) for frame in self.frames)
        return replace(self, index=self.index.filter(pc.equal(self.index["label"], label)), frames=frames)

    def count_rows(self) -> int:
        frame_counts = (frame.agg(F.sum("row_count")).collect()[0][0] or 0 for frame in self.frames)
        return int(self.index["row_count"].to_numpy().sum() + sum(frame_counts))

    def collect(self) -> Iterator[Block]:
        """Yield the blocks on the driver, one at a time, by group and sequence."""
        if not self.frames:
            return map(read_block, self._sort_index().to_pylist())
        rows = self._union_frames().orderBy(*SORT_KEYS).toLocalIterator()
        return (read_block(row.asDict() | {"payload": bytes(row.payload)}) for row in rows)

    def map_groups(self, function: GroupFunction, group_count: int) -> "BlockSet":
        """Run `function` in a pandas UDF, with one task for each group. Groups are numbered from 0."""
        source, reader = self._distribute_groups(group_count)
        with self.storage.create_task_directory() as directory:
            udf = GroupUdf(reader, function, directory)
            return self._run(source.mapInPandas(udf.__call__, SPARK_INDEX_SCHEMA), self.storage, directory)

    def collect_groups(self, function: GroupFunction, group_count: int) -> Iterable[Block]:
        """Return what `function` makes of each group on the driver. It runs there if the blocks are small."""
        if not self.frames and self.count_rows() <= MAX_DRIVER_ROWS:
            return apply_to_groups(function, self.collect())
        return self.map_groups(function, group_count).collect()

    def build_frame(self, function: GroupFunction, schema: pa.Schema, task_count: int) -> DataFrame:
        """Return the rows of the blocks that `function` makes of each group. With no tasks, the driver runs it."""
        if task_count == 0:
            tables = [block.table.cast(schema) for block in apply_to_groups(function, self.collect())]
            table = pa.concat_tables([schema.empty_table(), *tables]).combine_chunks()
            return self.storage.create_frame(self.spark, table, from_arrow_schema(schema))
        source, reader = self._distribute_groups(task_count)

        def run_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for block in apply_to_groups(function, reader.read_batches(batches)):
                yield from block.table.cast(schema).to_batches(ROWS_PER_BATCH)

        return source.mapInArrow(run_task, from_arrow_schema(schema))

    def distribute(self, rows_per_task: int = ROWS_PER_TASK) -> tuple[DataFrame, BlockReader]:
        """Return partitions that hold the blocks in any order, and their reader."""
        if self.frames:
            return self._union_frames(), BlockReader()
        cumulative_rows = self.index["row_count"].to_numpy().cumsum()
        row_count = int(cumulative_rows.max(initial=0))
        task_count = 2 * max(1, math.ceil(row_count / (2 * rows_per_task)))
        offsets = np.searchsorted(cumulative_rows, np.linspace(0, row_count, task_count + 1), "right")
        return self._create_tasks(self.index, np.unique([0, *offsets]))

    def _distribute_groups(self, task_count: int) -> tuple[DataFrame, BlockReader]:
        if self.frames:
            partition_keys = F.lit(find_partition_keys(self.spark, task_count))[F.pmod("group", F.lit(task_count))]
            return self._union_frames().repartition(task_count, partition_keys).sortWithinPartitions(
                *SORT_KEYS
            ), BlockReader()
        index = self._sort_index()
        group_starts = np.unique(index["group"].to_numpy(), return_index=True)[1]
        task_starts = [starts[0] for starts in np.array_split(group_starts, task_count) if len(starts)]
        return self._create_tasks(index, np.array([*task_starts, len(index)]))

    def _create_tasks(self, index: pa.Table, offsets: np.ndarray) -> tuple[DataFrame, BlockReader]:
        task_count = len(offsets) - 1
        reader = BlockReader(index.combine_chunks(), tuple(offsets.tolist()))
        return self.spark.range(task_count, numPartitions=max(1, task_count)), reader

    def _sort_index(self) -> pa.Table:
        return self.index.sort_by([(name, "ascending") for name in SORT_KEYS])

    def _union_frames(self) -> DataFrame:
        local_frames = [self.spark.createDataFrame(self.index, SPARK_INDEX_SCHEMA)] if len(self.index) else []
        return union([*self.frames, *local_frames])


@lru_cache(maxsize=16)
def find_partition_keys(spark: SparkSession, partition_count: int) -> list[int]:
    """Return, for each partition, a number that Spark hashes to it. Consecutive numbers would collide."""
    numbers = spark.range(40 * partition_count, numPartitions=1).select(F.col("id").cast("int"))
    keys: dict[int, int] = dict(numbers.select(F.pmod(F.hash("id"), F.lit(partition_count)), "id").collect())
    return [keys.get(partition, partition) for partition in range(partition_count)]
