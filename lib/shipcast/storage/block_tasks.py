"""The functions that Spark's Python workers run on blocks. They import neither Spark's driver API nor pydantic."""

import gc
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby

import numpy as np
import pandas as pd
import pyarrow as pa

from shipcast.engine.rows import Block
from shipcast.storage.block_files import INDEX_SCHEMA, IndexRow, read_block, write_blocks

GroupFunction = Callable[[int, Iterator[Block]], Iterable[Block]]


@dataclass(frozen=True)
class BlockReader:
    """Turns a partition's rows into blocks. With an `index`, each row is only the `id` of a task.

    Attributes:
        index: Rows of INDEX_SCHEMA, sorted by task. Task i has the rows from `task_offsets[i]` to the next offset.
    """

    index: pa.Table | None = None
    task_offsets: tuple[int, ...] = ()

    def read_blocks(self, rows: Iterable[IndexRow]) -> Iterator[Block]:
        for row in rows:
            if self.index is None:
                yield read_block(row)
            else:
                start, stop = self.task_offsets[row["id"] : row["id"] + 2]
                yield from map(read_block, self.index[start:stop].to_pylist())

    def read_batches(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
        return self.read_blocks(row for batch in batches for row in batch.to_pylist())

    def read_tables(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        return (block.table for block in self.read_batches(batches))


@dataclass(frozen=True)
class GroupUdf:
    """The pandas UDF that runs `function` on each group. Each row is a whole block, or names a task's blocks."""

    reader: BlockReader
    function: GroupFunction
    output_directory: str | None

    def __call__(self, frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        _freeze_imported_objects()
        blocks = self.reader.read_blocks(row for frame in frames for row in frame.to_dict("records"))
        yield from map(
            pa.RecordBatch.to_pandas, batch_rows(apply_to_groups(self.function, blocks), self.output_directory)
        )


def apply_to_groups(function: GroupFunction, blocks: Iterable[Block]) -> Iterator[Block]:
    for group, group_blocks in groupby(blocks, lambda block: block.group):
        yield from function(group, group_blocks)


def batch_rows(blocks: Iterable[Block], output_directory: str | None) -> Iterator[pa.RecordBatch]:
    """Write the blocks. References go back to Spark together, once their file is closed, and data block by block."""
    rows = write_blocks(blocks, output_directory)
    for batch in [list(rows)] if output_directory else ([row] for row in rows):
        if batch:
            yield pa.RecordBatch.from_pylist(batch, INDEX_SCHEMA)


def split_into_blocks(label: str, table: pa.Table, groups: np.ndarray, sequences: np.ndarray) -> Iterator[Block]:
    """Yield the rows of each combination of `groups` and `sequences`, which are small and not negative."""
    if not len(table):
        return
    sequence_count = int(sequences.max()) + 1
    keys = groups * sequence_count + sequences
    counts = np.bincount(keys)
    order = np.argsort(keys.astype(np.min_scalar_type(len(counts))), kind="stable")
    table = table.combine_chunks()
    starts = counts.cumsum() - counts
    for key in np.flatnonzero(counts).tolist():
        yield Block(label, *divmod(key, sequence_count), table.take(order[starts[key] : starts[key] + counts[key]]))


@cache
def _freeze_imported_objects() -> None:
    """Spark collects garbage after each task, and would walk all of numba's objects every time."""
    gc.freeze()
