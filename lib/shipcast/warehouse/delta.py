"""The Delta tables and files that Shipcast keeps."""

import random
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type

from shipcast.config.settings import WarehouseSettings
from shipcast.errors import cannot_write, without_credentials
from shipcast.inputs.sources import quote_identifier
from shipcast.schema.outputs import OUTPUTS
from shipcast.storage.paths import StoragePath
from shipcast.tables.column_types import SPARK_TYPES

_MISSING = (
    "PATH_NOT_FOUND",
    "TABLE_OR_VIEW_NOT_FOUND",
    "DELTA_PATH_DOES_NOT_EXIST",
    "DELTA_TABLE_NOT_FOUND",
    "DELTA_MISSING_DELTA_TABLE",
    "SCHEMA_NOT_FOUND",
)
_CLASHES = ("Concurrent", "ALREADY_EXISTS", "DELTA_PROTOCOL_CHANGED", "DELTA_METADATA_CHANGED", "NON_EMPTY_LOCATION")
_ATTEMPTS = 6


@dataclass(frozen=True)
class Warehouse:
    spark: SparkSession
    settings: WarehouseSettings

    @property
    def files(self) -> StoragePath:
        return StoragePath(self.settings.files)

    def __str__(self) -> str:
        return self.settings.schema_name or without_credentials(self.settings.files)

    def identifier(self, name: str) -> str:
        """The table's name in SQL."""
        if self.settings.schema_name:
            return ".".join(map(quote_identifier, [*self.settings.schema_name.split("."), name]))
        return "delta." + quote_identifier((self.files / name).uri)

    def read(self, name: str, version: int | None = None) -> DataFrame | None:
        """None when the table has not been written yet."""
        reader = self.spark.read.format("delta")
        reader = reader if version is None else reader.option("versionAsOf", version)
        try:
            in_catalog = self.settings.schema_name is not None
            frame = reader.table(self.identifier(name)) if in_catalog else reader.load((self.files / name).uri)
            return frame if frame.columns else None
        except AnalysisException as error:
            if any(code in str(error) for code in _MISSING):
                return None
            raise

    def commits(self, name: str, count: int) -> list[Row]:
        """The latest first."""
        return self.spark.sql(f"DESCRIBE HISTORY {self.identifier(name)} LIMIT {count}").collect()

    def version(self, name: str) -> int | None:
        if self.settings.schema_name:
            return None if self.read(name) is None else int(self.commits(name, 1)[0].version)
        # Listing the log saves a Spark job, which takes as long as a small table's commit.
        commits = (re.fullmatch(r"(\d+)\.json", file) for file in (self.files / name / "_delta_log").list_names())
        return max((int(commit[1]) for commit in commits if commit), default=None)

    def frame(self, name: str, rows: pd.DataFrame) -> DataFrame:
        """Rows made on the driver, in the table's types. Dates are days since 1970, and NaN is null."""
        columns = {}
        for column in OUTPUTS[name].columns:
            if column.name in rows:
                values = pa.array(rows[column.name], pa.int32() if column.dtype == "date" else None, from_pandas=True)
                columns[column.name] = values.cast(to_arrow_type(SPARK_TYPES[column.dtype]))
        table = pa.table(columns)
        return self.spark.createDataFrame(table, from_arrow_schema(table.schema)).coalesce(1)

    def write(self, name: str, rows: DataFrame, run_id: str, replacing: Sequence[str] | None = None) -> int:
        """Commit rows atomically, and return the table's new version.

        They replace the given values of the table's partition column, or every row if it has none. With
        `replacing` left out they are appended.
        """
        rows = conform(name, rows, run_id)
        for attempt in range(_ATTEMPTS):
            try:
                return self._commit(name, rows, run_id, replacing)
            except Exception as error:
                if attempt + 1 == _ATTEMPTS or not any(clash in f"{type(error)} {error}" for clash in _CLASHES):
                    raise cannot_write(f"{name} to {self}", error) from error
                time.sleep(random.uniform(0, 2**attempt / 2))
        raise AssertionError("unreachable")

    def _commit(self, name: str, rows: DataFrame, run_id: str, replacing: Sequence[str] | None) -> int:
        table, identifier = OUTPUTS[name], self.identifier(name)
        if self.version(name) is None:
            if self.settings.schema_name:
                self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {identifier.rpartition('.')[0]}")
            creator = rows.writeTo(identifier).using("delta").tableProperty("comment", table.comment)
            # Databricks turns deletion vectors on by default, which would shut out other SQL engines.
            creator = creator.tableProperty("delta.enableDeletionVectors", "false")
            # Only dates differ enough between files to skip any, and statistics on text take a third of a write.
            dates = ",".join(column.name for column in table.columns if column.dtype == "date")
            statistics = ("dataSkippingStatsColumns", dates) if dates else ("dataSkippingNumIndexedCols", "0")
            creator = creator.tableProperty(f"delta.{statistics[0]}", statistics[1])
            (creator.partitionedBy(F.col(table.partition)) if table.partition else creator).create()
            return 0
        writer = rows.write.format("delta").option("userMetadata", run_id).option("mergeSchema", True)
        writer = writer.mode("append" if replacing is None else "overwrite")
        if replacing is not None and table.partition:
            values = ", ".join("'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'" for value in replacing)
            writer = writer.option("replaceWhere", f"{table.partition} IN ({values})")
        if self.settings.schema_name:
            writer.saveAsTable(identifier)
        else:
            writer.save((self.files / name).uri)
        # Runs publish in turn, so a later commit can only be upkeep, which changes no row.
        return self.version(name) or 0


def conform(name: str, rows: DataFrame, run_id: str) -> DataFrame:
    """Exactly the declared columns, with their types and comments."""
    rows = rows.withColumn("run_id", F.lit(run_id))
    return rows.select(
        *(
            F.col(column.name).cast(SPARK_TYPES[column.dtype]).alias(column.name, metadata={"comment": column.comment})
            for column in OUTPUTS[name].columns
        )
    )
