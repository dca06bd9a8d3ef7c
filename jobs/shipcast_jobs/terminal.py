"""What the terminal shows while a command runs, and when it fails."""

import logging
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from shipcast.errors import ShipcastError, first_line, without_credentials
from shipcast.warning_log import logger


class _Elapsed(logging.Formatter):
    def __init__(self) -> None:
        super().__init__()
        self._start = time.time()

    def format(self, record: logging.LogRecord) -> str:
        return (
            f"{record.created - self._start:4.0f}s  {'Note: ' * (record.levelno > logging.INFO)}{record.getMessage()}"
        )


@contextmanager
def show_progress() -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_Elapsed())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    # pyspark logs, with its stack trace, each query error that we go on to explain.
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        logging.getLogger(name).disabled = True
    try:
        yield
    finally:
        logger.removeHandler(handler)


def describe_failure(error: Exception) -> str:
    """One line. The trace of an error that we did not foresee goes to a file."""
    if isinstance(error, ShipcastError):
        return str(error)
    with tempfile.NamedTemporaryFile("w", prefix="shipcast-error-", suffix=".log", delete=False) as file:
        file.write(without_credentials("".join(traceback.format_exception(error))))
    return f"{without_credentials(first_line(error))} (the full trace is in {file.name})"
