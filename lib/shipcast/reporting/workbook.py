"""The planner's tables as one spreadsheet, a sheet each."""

import io

import pyarrow as pa
import xlsxwriter
from pyspark.sql import functions as F

from shipcast.reporting.contents import comparable_scenarios
from shipcast.schema.outputs import OUTPUTS
from shipcast.warehouse.published import Published
from shipcast.warning_log import WarningLog

_SHEETS = (
    *("node_drain", "node_drain_weekly", "network_drain", "network_drain_weekly", "unfulfilled", "stock_changes"),
    *("demand_forecast", "lane_flow", "node_actuals", "plan_accuracy", "backtest", "metrics"),
)
_MOST_ROWS = 2**20 - 1
_FORMATS = {"date": "yyyy-mm-dd", "number": "#,##0.00"}


def workbook(published: Published, notes: WarningLog) -> tuple[bytes, list[str]]:
    """The file, and its sheets."""
    scenarios, file = comparable_scenarios(published), io.BytesIO()
    with xlsxwriter.Workbook(file, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
        for name in _SHEETS:
            if (rows := published.table(name)) is None:
                continue
            table = OUTPUTS[name]
            rows = rows.where(F.col("scenario").isin(scenarios)) if table.partition == "scenario" else rows
            if (count := rows.count()) > _MOST_ROWS:
                notes.add(f"{name} is left out: its {count:,} rows are more than a sheet holds.")
                continue
            keys = [column.name for column in table.columns if column.dtype in ("text", "date")]
            _add_sheet(book, name, rows.toArrow().sort_by([(key, "ascending") for key in keys]))
        names = [sheet.name for sheet in book.worksheets()]
    return file.getvalue(), names


def _add_sheet(book: xlsxwriter.Workbook, name: str, rows: pa.Table) -> None:
    sheet, columns = book.add_worksheet(name), OUTPUTS[name].columns
    # Or a name such as =1+1 would become a formula, and one with :// a link.
    sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
    for at, column in enumerate(columns):
        sheet.set_column(
            at, at, max(12, len(column.name) + 4), book.add_format({"num_format": _FORMATS.get(column.dtype, 0)})
        )
        sheet.write_string(0, at, column.name, book.add_format({"bold": True}))
        sheet.write_comment(0, at, column.comment)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(rows), len(columns) - 1)
    batches = rows.select(OUTPUTS[name].names).to_batches(10_000)
    cells = (row for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))
    for at, row in enumerate(cells, 1):
        sheet.write_row(at, 0, row)
