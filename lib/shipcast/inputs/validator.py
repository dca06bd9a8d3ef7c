"""Count what each input holds and what is rejected, and stop when too much is."""

from dataclasses import dataclass, field

import pandas as pd
from pyspark.sql import DataFrame

from shipcast.errors import InputError
from shipcast.inputs.rows import LocalRows, Rows
from shipcast.inputs.tables import REJECTIONS, InputTable
from shipcast.inputs.validation import REASON, ROW_JSON
from shipcast.warning_log import WarningLog

# Even normal rejections, such as returns, cannot be most of an input.
MAX_EXPECTED_REJECTION_RATE = 0.5
MAX_LISTED_REASONS = 4


@dataclass
class InputValidator:
    """A run's record of the inputs that it has read."""

    max_rejected: float
    warnings: WarningLog = field(default_factory=WarningLog)
    counts: dict[str, int] = field(default_factory=dict)
    # Each input with its rejected rows marked.
    tables: dict[str, InputTable] = field(default_factory=dict)

    @property
    def versions(self) -> dict[str, int | str | None]:
        return {name: table.version for name, table in self.tables.items()}

    def list_rejected_rows(self) -> list[DataFrame]:
        return [table.rejected_rows for name, table in self.tables.items() if self.counts[f"{name} rejected"]]

    def validate_table(self, table: InputTable) -> Rows:
        """Check the rejection rate, and return the valid rows. `tables` then has the input."""
        is_local = isinstance(table.rows, LocalRows)
        table = table.describe_rejected_rows() if is_local else table.materialize()
        groups = table.aggregate(REJECTIONS)
        rejections = groups[groups[REASON].notna()].sort_values(["row_count", REASON], ascending=[False, True])
        row_count = int(groups.row_count.sum())
        self.tables[table.name] = table
        self.counts |= {table.name: row_count, f"{table.name} rejected": int(rejections.row_count.sum())}
        if row_count == 0 and not table.declaration.may_be_empty:
            raise InputError(
                f"{table.name} has no rows: check the file, and any filter under [read.{table.declaration.name}]."
            )
        if len(rejections):
            self._check_rejection_rate(table, rejections, row_count)
        return table.valid_rows

    def collect_valid_rows(self, table: InputTable) -> pd.DataFrame:
        """Validate an input that is small enough for the driver, and return its valid rows."""
        return self.validate_table(table).collect().drop_columns([REASON, ROW_JSON]).to_pandas()

    def _check_rejection_rate(self, table: InputTable, rejections: pd.DataFrame, row_count: int) -> None:
        declaration = table.declaration
        rejected_count = int(rejections.row_count.sum())
        is_expected = rejections[REASON].isin(declaration.expected_rejections)
        if rejections.row_count[is_expected].sum() > MAX_EXPECTED_REJECTION_RATE * row_count:
            is_expected[:] = declaration.may_be_empty
        unexpected = rejections[~is_expected]
        listed = rejections.head(MAX_LISTED_REASONS)
        reasons = "; ".join(
            f"{reason}: {count:,}" for reason, count in zip(listed[REASON], listed.row_count, strict=True)
        )
        max_count = 0 if declaration.strict else min(self.max_rejected * row_count, row_count - 1)
        if unexpected.row_count.sum() <= max_count and (rejected_count < row_count or declaration.may_be_empty):
            self.warnings.add(
                f"{rejected_count:,} of {row_count:,} rows of {table.name} are set aside for rejected_rows ({reasons})."
            )
            return
        fix = f"correct them, or leave them out with a filter under [read.{declaration.name}]"
        if not declaration.strict:
            fix += f", or raise max_rejected from {self.max_rejected:g}"
        raise InputError(
            f"{rejected_count:,} of {row_count:,} rows of {table.name} are unusable ({reasons}), such as "
            f"{unexpected.example.iloc[0][:500]}: {fix}."
        )
