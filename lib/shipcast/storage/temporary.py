"""Files that live for one run. They replace `cache`, which serverless Spark does not have."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from shipcast.dates import SECONDS_PER_DAY
from shipcast.errors import cannot_write, is_disk_full
from shipcast.storage.paths import StoragePath, escape_glob

ABANDONED_AFTER_SECONDS = 7 * SECONDS_PER_DAY
MAX_INLINE_ROWS = 20_000
ROWS_PER_FILE = 250_000
BINARY_COLUMN_OPTIONS = {
    "parquet.page.size.row.check.min": "1",
    "parquet.page.size.row.check.max": "8",
    "parquet.block.size": str(2**24),
    "parquet.enable.dictionary": "false",
    "parquet.page.write-checksum.enabled": "false",
    "compression": "none",
}


class TemporaryStorage:
    """A directory in the warehouse that is created on first use, and deleted at the end of a `with` block."""

    def __init__(self, warehouse_path: str) -> None:
        self._root = StoragePath(warehouse_path) / "_scratch"
        self._directory = self._root / f"{time.time():.0f}-{uuid.uuid4().hex}"
        self._is_used = False
        ancestors = Path(self._directory.uri).parents if self._directory.is_local else ()
        self._missing_ancestors = [ancestor for ancestor in ancestors if not ancestor.exists()]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Delete the directory, the ancestors that were created only for it, and what killed runs left."""
        if not self._is_used:
            return
        with suppress(OSError, ValueError):
            self._directory.delete()
            for name in self._root.list_names():
                if time.time() - int(name.partition("-")[0]) > ABANDONED_AFTER_SECONDS:
                    (self._root / name).delete()
            for ancestor in self._missing_ancestors:
                ancestor.rmdir()

    def materialize(self, frame: DataFrame, **options: str) -> DataFrame:
        """Compute `frame` once, and return a DataFrame that reads the result."""
        with self._create_path() as path:
            frame.write.options(**options).parquet(path.uri)
        return frame.sparkSession.read.schema(frame.schema).parquet(escape_glob(path.uri))

    def materialize_binary(self, frame: DataFrame) -> DataFrame:
        """Materialize rows that are mostly opaque bytes, which Parquet would try to encode and buffer."""
        return self.materialize(frame, **BINARY_COLUMN_OPTIONS)

    @contextmanager
    def create_task_directory(self) -> Iterator[str | None]:
        """Yield a directory that the driver and tasks can all open as plain files, or None if there is none.

        On Databricks, the code in a UDF may have no access to volumes, and volumes refuse appends.
        """
        with self._create_path() as path:
            yield path.uri if path.is_local and "DATABRICKS_RUNTIME_VERSION" not in os.environ else None

    def create_frame(self, spark: SparkSession, table: pa.Table, schema: StructType) -> DataFrame:
        """Hand a table from the driver to Spark. It reads a large one much faster from files than from a query plan."""
        if len(table) <= MAX_INLINE_ROWS:
            return spark.createDataFrame(table.combine_chunks(), schema)
        with self._create_path() as path:
            for offset in range(0, len(table), ROWS_PER_FILE):
                content = pa.BufferOutputStream()
                pq.write_table(table.slice(offset, ROWS_PER_FILE), content)
                path.write_file(f"{offset}.parquet", content.getvalue())
        return spark.read.schema(schema).parquet(escape_glob(path.uri))

    @contextmanager
    def _create_path(self) -> Iterator[StoragePath]:
        self._is_used = True
        try:
            yield self._directory / uuid.uuid4().hex
        except Exception as error:
            if is_disk_full(error) or isinstance(error, PermissionError):
                raise cannot_write(f"to {self._directory.uri}", error) from error
            raise
