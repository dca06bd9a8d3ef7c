"""Number a bucket's SKUs, or its lanes, as they appear."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class KeyIndex:
    def __init__(self) -> None:
        self.keys = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self.keys)

    def add_keys(self, keys: np.ndarray) -> np.ndarray:
        """Return each key's row in tables that grow as keys appear."""
        values = pa.array(keys, pa.int64())
        indexes = pc.index_in(values, pa.array(self.keys))
        if indexes.null_count:
            self.keys = np.append(self.keys, np.sort(values.filter(indexes.is_null()).unique().to_numpy()))
            indexes = pc.index_in(values, pa.array(self.keys))
        return indexes.to_numpy().astype(np.int64)


def ensure_row_count(table: np.ndarray, row_count: int, fill_value: float = 0) -> np.ndarray:
    """Return `table` with at least `row_count` rows."""
    if row_count <= len(table):
        return table
    added_shape = (row_count + row_count // 8 - len(table), *table.shape[1:])
    return np.concatenate([table, np.full(added_shape, fill_value, table.dtype)])


def find_distinct(indexes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what `np.unique(indexes, return_inverse=True)` does for small indexes, without sorting."""
    is_present = np.bincount(indexes) > 0
    return np.flatnonzero(is_present), (is_present.cumsum() - 1).take(indexes)
