"""Helpers for Arrow tables, which need no Spark."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# The fewest rows that a function is called with in a task, which amortizes its fixed cost.
MIN_BATCH_ROWS = 100_000
# The rows that are split into blocks together, so that the blocks are not tiny.
ROWS_PER_SPLIT = 300_000

Values: TypeAlias = np.ndarray | pa.Array | pa.ChunkedArray


def set_columns(table: pa.Table, columns: Mapping[str, Values]) -> pa.Table:
    """Add or replace columns."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | dict(columns))


def to_mask(condition: Values) -> np.ndarray:
    """Convert a condition to a NumPy mask, in which null is false."""
    if isinstance(condition, np.ndarray):
        return condition
    return pc.fill_null(condition, False).to_numpy(zero_copy_only=False)


def encode_keys(keys: pa.ChunkedArray, known_keys: list[str]) -> pa.ChunkedArray:
    """Return each key's index in `known_keys`, or -1."""
    return pc.index_in(keys, pa.array(known_keys, pa.string())).fill_null(-1)


def merge_batches(
    tables: Iterable[pa.Table], key: str | None = None, min_row_count: int = MIN_BATCH_ROWS
) -> Iterator[pa.Table]:
    """Concatenate small tables. With `key`, by which the rows are sorted, never separate the rows of one value."""
    pending: list[pa.Table] = []
    for table in tables:
        pending.append(table)
        if sum(map(len, pending)) < min_row_count:
            continue
        merged = pa.concat_tables(pending)
        stop_index = len(merged)
        if key is not None and merged[key][-1].is_valid:
            stop_index = pc.index(merged[key], merged[key][-1]).as_py()
        pending = [merged.slice(stop_index)]
        if stop_index:
            yield merged.slice(0, stop_index)
    if sum(map(len, pending)):
        yield pa.concat_tables(pending)
