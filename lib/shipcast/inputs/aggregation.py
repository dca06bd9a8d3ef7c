"""Group and aggregate Arrow rows batch by batch, with memory that depends only on the number of groups."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import pyarrow as pa

# Output name to column and function. "count" counts the values that are not null.
Measures: TypeAlias = Mapping[str, tuple[str, Literal["sum", "min", "max", "count"]]]
MIN_MERGED_ROWS = 500_000


@dataclass(frozen=True)
class Aggregation:
    """Its result has the keys, `row_count` and the measures of each group."""

    keys: Sequence[str]
    measures: Measures

    @property
    def label(self) -> str:
        return repr((list(self.keys), dict(self.measures)))

    def apply(self, table: pa.Table) -> pa.Table:
        return self._group(table, [([], "count_all"), *self.measures.values()])

    def merge(self, results: Iterable[pa.Table]) -> pa.Table:
        """Combine the results of some batches, of which there must be at least one."""
        functions = [("row_count", "sum")]
        functions += [(name, function.replace("count", "sum")) for name, (_, function) in self.measures.items()]
        pending: list[pa.Table] = []
        for result in results:
            pending.append(result)
            if sum(map(len, pending)) > 2 * len(pending[0]) + MIN_MERGED_ROWS:
                pending = [self._group(pa.concat_tables(pending), functions)]
        return self._group(pa.concat_tables(pending), functions)

    def _group(self, table: pa.Table, functions: list[tuple]) -> pa.Table:
        """Skip the keys that are null in every row, which cost as much as the others."""
        keys = [key for key in self.keys if table[key].null_count < len(table) or not len(table)]
        groups = table.group_by(keys, use_threads=False).aggregate(functions)
        groups = groups.rename_columns([*keys, "row_count", *self.measures])
        for key in set(self.keys) - set(keys):
            groups = groups.append_column(key, pa.nulls(len(groups), table[key].type))
        return groups.select([*self.keys, "row_count", *self.measures])
