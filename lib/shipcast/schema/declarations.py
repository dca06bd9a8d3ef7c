"""How a table is declared. Validation, column comments and the reference page all come from a declaration."""

from dataclasses import dataclass
from typing import Literal

ColumnType = Literal["text", "number", "whole number", "flag", "date", "time"]


@dataclass(frozen=True)
class Column:
    name: str
    dtype: ColumnType
    comment: str
    required: bool = False
    default: float | bool | None = None
    low: float | None = None
    high: float | None = None
    # Text that is compared by its key. The parsed table also has its text as written, in `display_column`.
    is_key: bool = False
    # A value of the whole order, which some exports write on its first line only.
    is_order_level: bool = False
    # A date that stands for a longer period, which may then be written as 2026-W45 or 2026-11.
    period: Literal["week", "month"] | None = None
    # A delivery feature: a value that cannot be parsed is missing, and does not reject its row.
    is_feature: bool = False

    @property
    def display_column(self) -> str:
        return f"{self.name}_name"


@dataclass(frozen=True)
class Table:
    name: str
    comment: str
    columns: tuple[Column, ...]
    # An input needs all the columns of at least one of these groups.
    one_of: tuple[tuple[str, ...], ...] = ()
    # An input where one lost row would change the forecast: any rejected row stops the run.
    strict: bool = False
    may_be_empty: bool = False
    # Rejection reasons that are normal in this input, and so do not count towards max_rejected.
    expected_rejections: tuple[str, ...] = ()
    # The column by which an output's rows are replaced.
    partition: str | None = None

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]
