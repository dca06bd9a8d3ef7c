"""Write the published forecast as a report or a spreadsheet."""

from dataclasses import replace
from pathlib import Path

from shipcast.commands.result import Result
from shipcast.config.base import anchored
from shipcast.errors import cannot_write
from shipcast.inputs.inputs import Inputs
from shipcast.reporting.answers import sentences, totals
from shipcast.reporting.contents import gather
from shipcast.reporting.page import page
from shipcast.reporting.workbook import workbook
from shipcast.storage.paths import StoragePath
from shipcast.warehouse.published import Published
from shipcast.warehouse.runs import Run
from shipcast.warning_log import logger


def report(inputs: Inputs, out: str | Path | None = None) -> Result:
    run = Run.start("report", inputs)
    logger.info("Writing the report")
    contents = gather(inputs, Published.now(run.warehouse))
    html, sums = page(contents, inputs.config.title), totals(contents)
    answers = (f"{name}: {' '.join(sentences(name, contents, sums))}" for name in contents.scenarios)
    return replace(
        Result.of(run, *answers, f"The report is {_save(run, out, 'report.html', html.encode())}"), html=html
    )


def export(inputs: Inputs, out: str | Path | None = None) -> Result:
    run = Run.start("export", inputs)
    content, sheets = workbook(Published.now(run.warehouse), inputs.warnings)
    return Result.of(run, f"{_save(run, out, 'forecast.xlsx', content)} has the sheets {', '.join(sheets)}.")


def _save(run: Run, out: str | Path | None, name: str, content: bytes) -> str:
    """Beside the config or, when that is no file, in the warehouse."""
    folder = run.config.folder or run.warehouse.files.uri
    if out is not None:
        path = anchored(str(out), Path.cwd())
        folder, _, name = (path, "", name) if Path(path).is_dir() else path.rpartition("/")
    try:
        StoragePath(folder or "/").write_file(name, content)
    except OSError as error:
        raise cannot_write(f"{folder}/{name} (--out names another file)", error) from error
    return f"{folder}/{name}"
