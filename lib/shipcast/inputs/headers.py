"""Match a user's column names to the declared ones, and find the header row of a sheet or text file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from shipcast.errors import InputError, suggestion
from shipcast.schema.declarations import Table
from shipcast.schema.keys import normalize_header

HEADER_SEARCH_ROWS = 50
MAX_LISTED_COLUMNS = 40


def generate_column_names(column_count: int) -> list[str]:
    return [f"c{index}" for index in range(column_count)]


@dataclass(frozen=True)
class HeaderMatcher:
    """Finds the columns of one input among those of a source."""

    declaration: Table
    # Canonical name to the user's name, or to a position from 1.
    mapping: dict[str, int | str] = field(default_factory=dict)
    # The user's SQL expressions, whose columns are read too.
    sql: str = ""
    reads_all_columns: bool = False

    @property
    def is_headerless(self) -> bool:
        return bool(self.mapping) and all(isinstance(source_name, int) for source_name in self.mapping.values())

    def count_matches(self, cells: Sequence[str]) -> int:
        expected = {normalize_header(str(self.mapping.get(name, name))) for name in self.declaration.names}
        return len(expected & {normalize_header(cell) for cell in cells})

    def find_header(self, rows: Sequence[Sequence[str]]) -> tuple[int, list[str]]:
        """Return the number of rows before the data, and the column names, from the first rows of a source."""
        if self.is_headerless:
            return 0, generate_column_names(max(map(len, rows)))
        cell_counts = [sum(map(bool, row)) for row in rows]
        # A title above the header matches fewer names, and fills fewer cells.
        scores = [
            (self.count_matches(row), 2 * cell_count > max(cell_counts), cell_count > 1)
            for row, cell_count in zip(rows, cell_counts, strict=True)
        ]
        header_index = scores.index(max(scores))
        return header_index + 1, [name.strip() for name in rows[header_index]]

    def match_columns(self, source_names: Sequence[str]) -> dict[str, int]:
        """Return the index in `source_names` of each declared column that is there."""
        features = {column.name for column in self.declaration.columns if column.is_feature}
        claimed = {normalize_header(str(source)) for name, source in self.mapping.items() if name not in features}
        indexes = {
            name: self._find_index(self.mapping.get(name, name), source_names)
            for name in self.declaration.names
            if name in self.mapping or normalize_header(name) not in claimed
        }
        return {name: index for name, index in indexes.items() if index is not None}

    def require_columns(self, source_names: Sequence[str]) -> dict[str, int]:
        """Match the columns, and raise an InputError if a required or mapped one is missing."""
        table = self.declaration
        indexes = self.match_columns(source_names)
        required = [column.name for column in table.columns if column.required or column.name in self.mapping]
        missing = dict.fromkeys(str(self.mapping.get(name, name)) for name in required if name not in indexes)
        descriptions = [f"'{name}'{suggestion(name, source_names)}" for name in missing]
        if table.one_of and not any(set(group) <= indexes.keys() for group in table.one_of):
            descriptions.append(" or ".join(" and ".join(f"'{name}'" for name in group) for group in table.one_of))
        if descriptions:
            listed_names = ", ".join(name[:40] for name in source_names[:MAX_LISTED_COLUMNS])
            raise InputError(
                f"{table.name} has no column {', nor '.join(descriptions)}: add it, or give your name for it under "
                f"[columns.{table.name}] (its columns are {listed_names})."
            )
        return indexes

    def find_used_columns(self, source_names: Sequence[str]) -> list[int]:
        """Return the indexes of the columns that are matched, or that the user's SQL may name."""
        matched = set(self.match_columns(source_names).values())
        return [index for index, name in enumerate(source_names) if index in matched or self._is_in_sql(name)]

    def _is_in_sql(self, name: str) -> bool:
        pattern = rf"(?<!\w){re.escape(name)}(?!\w)"
        return bool(name and self.sql and re.search(pattern, self.sql.replace("``", "`"), re.IGNORECASE))

    def _find_index(self, source_name: int | str, source_names: Sequence[str]) -> int | None:
        if isinstance(source_name, int):
            return source_name - 1 if 0 < source_name <= len(source_names) else None
        header = normalize_header(source_name)
        similar = [index for index, name in enumerate(source_names) if normalize_header(name) == header]
        matches = [index for index in similar if source_names[index] == source_name] or similar
        if len(matches) > 1:
            raise InputError(
                f"{self.declaration.name} has {len(matches)} columns named '{source_name}': rename all but one."
            )
        return matches[0] if matches else None
