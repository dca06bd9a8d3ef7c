"""One run of a command, and its publishing."""

import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pandas as pd
from pyspark.sql import DataFrame

from shipcast.config import Config
from shipcast.errors import ShipcastError, without_credentials
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.validator import InputValidator
from shipcast.schema.outputs import OUTPUTS
from shipcast.tables.frames import union
from shipcast.warehouse.delta import Warehouse
from shipcast.warehouse.turns import turn
from shipcast.warning_log import logger

_PARALLEL_WRITES = 4
# In `replaced`, the whole of a table that has no partition column.
WHOLE = "*"


@dataclass(frozen=True)
class Write:
    """Rows for a table. See `Warehouse.write` for `replacing`."""

    table: str
    rows: DataFrame | pd.DataFrame
    replacing: Sequence[str] | None = None


@dataclass
class Run:
    command: str
    config: Config
    warehouse: Warehouse
    validator: InputValidator
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    model_version: int | None = None
    scenarios: Sequence[str] = ()
    retired: Sequence[str] = ()
    basis: str | None = None
    versions: dict[str, int] = field(default_factory=dict)
    _replaced: dict[str, list[str]] = field(default_factory=dict)
    _check_turn: Callable[[], None] | None = None

    @classmethod
    def start(cls, command: str, inputs: Inputs) -> "Run":
        return cls(command, inputs.config, Warehouse(inputs.spark, inputs.config.warehouse), inputs.validator)

    @contextmanager
    def turn(self) -> Iterator[Callable[[], None]]:
        """No other run publishes to the warehouse during this block."""
        if self._check_turn:
            yield self._check_turn
            return
        try:
            with turn(self.warehouse.files / "_publishing", self.id, self.validator.warnings) as self._check_turn:
                yield self._check_turn
        finally:
            self._check_turn = None

    def publish(self, *stages: Sequence[Write]) -> None:
        """Commit each stage's tables, then the `runs` row that makes them count."""
        logger.info("Publishing to %s", self.warehouse)
        with self.turn() as check_turn:
            try:
                for writes in ([*stages[0], *self._rejections()], *stages[1:]):
                    with ThreadPoolExecutor(_PARALLEL_WRITES) as pool:
                        list(pool.map(self._write, writes))
                    check_turn()
            except ShipcastError:
                with suppress(ShipcastError):
                    self._record("failed")
                raise
            self._record("succeeded")

    def emptied(self, tables: Iterable[str], scenarios: Sequence[str]) -> list[Write]:
        """Writes that take the scenarios out of those of the tables that exist."""
        present = (name for name in tables if self.warehouse.version(name) is not None)
        return [Write(name, pd.DataFrame(columns=OUTPUTS[name].names), scenarios) for name in present]

    def _rejections(self) -> list[Write]:
        none = self.warehouse.frame("rejected_rows", pd.DataFrame(columns=["input", "reason", "row"]))
        rows = union([none, *self.validator.list_rejected_rows()])
        return [Write("rejected_rows", rows, list(self.validator.versions))] if self.validator.versions else []

    def _write(self, write: Write) -> None:
        rows = self.warehouse.frame(write.table, write.rows) if isinstance(write.rows, pd.DataFrame) else write.rows
        self.versions[write.table] = self.warehouse.write(write.table, rows, self.id, write.replacing)
        if write.replacing is not None:
            self._replaced[write.table] = list(write.replacing) if OUTPUTS[write.table].partition else [WHOLE]

    def _record(self, status: str) -> None:
        settings = self.config.model_dump_json(by_alias=True, exclude={"spark": {"conf", "master"}})
        row = {
            "command": self.command,
            "status": status,
            "started_at": self.started_at,
            "finished_at": datetime.now(UTC),
            "config": without_credentials(settings),
            "model_version": self.model_version,
            "scenarios": json.dumps(list(self.scenarios)),
            "retired": json.dumps(list(self.retired)),
            "basis": self.basis,
            "input_versions": json.dumps(self.validator.versions),
            "output_versions": json.dumps(self.versions),
            "replaced": json.dumps(self._replaced),
            "row_counts": json.dumps(self.validator.counts),
            "notes": json.dumps(self.validator.warnings),
        }
        self._write(Write("runs", pd.DataFrame([row])))
