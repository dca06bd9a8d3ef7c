"""Open an input wherever it is, at one version, with only the columns that are used."""

import hashlib
import pickle
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import AtomicType, VariantType

from shipcast.config.base import Source
from shipcast.errors import ConfigError, InputError
from shipcast.inputs import rows
from shipcast.inputs.files import (
    DELIMITED_FILE,
    WORKBOOK_FILE,
    FileLayout,
    FileReader,
    InputFile,
    align_files,
    create_files,
    describe_read_errors,
    find_implied_decimal,
    inspect_file,
    list_local_files,
    read_files,
)
from shipcast.inputs.headers import HeaderMatcher, generate_column_names
from shipcast.inputs.raw_types import convert_pandas, normalize_table
from shipcast.inputs.rows import SAMPLE_ROWS, DistributedRows, LocalRows, Rows, unwrap_input_errors
from shipcast.storage.paths import StoragePath, escape_glob
from shipcast.storage.temporary import TemporaryStorage

InputSource: TypeAlias = Source | DataFrame | pd.DataFrame | str | Path

# Spark fetches a remote file in one piece. Arrow streams a larger one, if it has access.
MAX_FETCHED_BYTES = 2**28
# Remote files of this total size are fetched to the driver.
MAX_DOWNLOADED_BYTES = 2**25
ROWS_PER_TASK = 2_000_000


@dataclass(frozen=True)
class RawInput:
    """An input as the user has it. `rows` has the used columns, named c0, c1, ... by their index in `names`."""

    rows: Rows
    names: list[str]
    # A Delta version or a digest of the file listing. None if a change cannot be detected, as in a DataFrame.
    version: int | str | None = None
    # The decimal mark that the file format suggests.
    implied_decimal: str | None = "."


def quote_identifier(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


@dataclass(frozen=True)
class SourceOpener:
    spark: SparkSession
    storage: TemporaryStorage
    matcher: HeaderMatcher

    @property
    def _input_name(self) -> str:
        return self.matcher.declaration.name

    def open_source(self, source: InputSource) -> RawInput:
        if isinstance(source, str | Path):
            source = Source.model_validate(source)
        if isinstance(source, pd.DataFrame):
            table, names = convert_pandas(source, self.matcher)
            return RawInput(LocalRows(self.spark, self.storage, table), names)
        if isinstance(source, DataFrame):
            return self._open_frame(source, None)
        if not isinstance(source, Source):
            raise ConfigError(
                f"{self._input_name} is a {type(source).__name__}: pass a path, or a pandas or Spark DataFrame."
            )
        with describe_read_errors(self._input_name, source.path or source.table or ""):
            if source.table:
                return self._open_table(source.table)
            path = source.path or ""
            version = self._find_delta_version(path)
            if version is not None:
                frame = self.spark.read.format("delta").option("versionAsOf", version).load(path)
                return self._open_frame(frame, version)
            files = self._list_files(path)
        return self._open_files(path, files)

    def _list_files(self, path: str) -> list[InputFile]:
        """Let Spark list what is not on this machine, since only it may have access."""
        if StoragePath(path).is_local and Path(path).exists():
            return list_local_files(Path(path))
        listing = self.spark.read.format("binaryFile").option("recursiveFileLookup", True).load(path)
        entries = listing.selectExpr("path", "length", "string(unix_micros(modificationTime))").collect()
        return create_files(path, [(_to_file_uri(uri), size, modified_at) for uri, size, modified_at in entries])

    def _open_table(self, table: str) -> RawInput:
        frame = self.spark.table(table)
        names = frame.columns  # Fails here unless `table` is a name and nothing more.
        version = self._get_latest_version(table)
        pinned = frame if version is None else self.spark.read.option("versionAsOf", version).table(table)
        return self._open_frame(pinned.toDF(*names), version)

    def _find_delta_version(self, path: str) -> int | None:
        if DELIMITED_FILE.search(path) or WORKBOOK_FILE.search(path):
            return None
        local_path = Path(path)
        if local_path.exists() and not (local_path / "_delta_log").is_dir():
            for parent in local_path.parents:
                if (parent / "_delta_log").is_dir():
                    raise InputError(f"it is part of the Delta table {parent}: give that path, and a filter")
            return None
        return self._get_latest_version(f"delta.{quote_identifier(path)}")

    def _get_latest_version(self, identifier: str) -> int | None:
        """Return None for what is not a Delta table."""
        try:
            return int(self.spark.sql(f"DESCRIBE HISTORY {identifier} LIMIT 1").collect()[0].version)
        except PySparkException:
            return None

    def _open_frame(self, frame: DataFrame, version: int | None) -> RawInput:
        names = [name.strip() for name in frame.columns]
        indexes = set(self.matcher.find_used_columns(names))
        if self.matcher.reads_all_columns:
            types = enumerate(field.dataType for field in frame.schema)
            indexes |= {index for index, dtype in types if isinstance(dtype, AtomicType) and dtype != VariantType()}
        selected = frame.toDF(*generate_column_names(len(names))).select([f"c{index}" for index in sorted(indexes)])
        sample_size = min(SAMPLE_ROWS, rows.MAX_LOCAL_ROWS)
        sample = selected.limit(sample_size + 1).toArrow() if indexes else pa.table({})
        if len(sample) <= sample_size:
            return RawInput(LocalRows(self.spark, self.storage, normalize_table(sample)), names, version)
        distributed = DistributedRows(selected, self.storage, sample)
        if normalize_table(sample).schema != sample.schema and not self.matcher.sql:
            distributed = distributed.transform(normalize_table)
        return RawInput(distributed, names, version)

    def _open_files(self, path: str, files: list[InputFile]) -> RawInput:
        listing = [(file.uri, file.size, file.modified_at) for file in files]
        version = hashlib.sha256(repr(listing).encode()).hexdigest()[:16]
        is_fetched = _needs_fetching(files)
        if is_fetched and sum(file.size for file in files) <= MAX_DOWNLOADED_BYTES:
            files = self._download(files)
            is_fetched = False
        layouts = self._inspect_in_tasks(files) if is_fetched else [inspect_file(file, self.matcher) for file in files]
        readers = align_files(path, layouts, self.matcher)
        is_small = sum(reader.layout.row_count for reader in readers) <= rows.MAX_LOCAL_ROWS
        file_rows: Rows
        if any(reader.layout.sheet for reader in readers) or (is_small and not is_fetched):
            file_rows = LocalRows(self.spark, self.storage, read_files(readers))
        else:
            file_rows = self._distribute(readers, is_fetched)
        return RawInput(file_rows, readers[0].layout.names, version, find_implied_decimal(readers))

    def _fetch(self, files: list[InputFile]) -> DataFrame:
        paths = [escape_glob(file.uri) for file in files]
        return self.spark.read.format("binaryFile").load(paths).select("path", "content")

    def _download(self, files: list[InputFile]) -> list[InputFile]:
        contents = dict(_iterate_contents(self._fetch(files).toArrow().to_batches()))
        return [replace(file, content=contents[file.uri]) for file in files]

    def _inspect_in_tasks(self, files: list[InputFile]) -> list[FileLayout | None]:
        files_by_uri = {file.uri: file for file in files}
        matcher = self.matcher

        def inspect_files(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for uri, content in _iterate_contents(batches):
                layout = inspect_file(replace(files_by_uri[uri], content=content), matcher)
                pickled_layout = pickle.dumps(layout and replace(layout, file=files_by_uri[uri]))
                yield pa.record_batch({"uri": [uri], "layout": [pickled_layout]})

        with unwrap_input_errors():
            results = self._fetch(files).mapInArrow(inspect_files, "uri string, layout binary").toArrow()
        return [pickle.loads(layout) for layout in results.sort_by("uri")["layout"].to_pylist()]

    def _distribute(self, readers: list[FileReader], is_fetched: bool) -> DistributedRows:
        """Give each task whole files, or row groups of a Parquet file."""
        first_reader = next((reader for reader in readers if reader.layout.row_count), readers[0])
        if is_fetched:
            readers_by_uri = {reader.layout.file.uri: reader for reader in readers}
            first_reader = _with_content(first_reader, self._download([first_reader.layout.file])[0].content)
            source = self._fetch([reader.layout.file for reader in readers])

            def select_readers(batches: Iterable[pa.RecordBatch]) -> Iterator[FileReader]:
                return (_with_content(readers_by_uri[uri], content) for uri, content in _iterate_contents(batches))
        else:
            splits = [split for reader in readers for split in _split_by_row_groups(reader)]
            task_count = min(len(splits), 2 + 2 * sum(reader.layout.row_count for reader in readers) // ROWS_PER_TASK)
            source = self.spark.range(len(splits), numPartitions=task_count)

            def select_readers(batches: Iterable[pa.RecordBatch]) -> Iterator[FileReader]:
                return (splits[index] for batch in batches for index in batch["id"].to_pylist())

        def read_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
            return (table for reader in select_readers(batches) for table in reader.read_tables())

        sample = next(first_reader.read_tables(), first_reader.schema.empty_table()).slice(0, SAMPLE_ROWS)
        return DistributedRows(source, self.storage, sample, read_partition)


def _needs_fetching(files: list[InputFile]) -> bool:
    """Return whether Spark must fetch the files' bytes, which it does for remote files that are not too large."""
    remote_files = [file for file in files if not StoragePath(file.uri).is_local]
    if not remote_files:
        return False
    if max(file.size for file in remote_files) <= MAX_FETCHED_BYTES:
        return True
    try:
        remote_files[0].open_file().close()
    except (OSError, pa.ArrowException):
        return True
    return False


def _to_file_uri(spark_path: str) -> str:
    """Convert a path that Spark reports to a plain URI, or to a local path if the file is on this machine."""
    uri = unquote(spark_path)
    local_path = re.sub("^file:/+", "/", uri)
    return local_path if Path(local_path).is_file() else uri


def _iterate_contents(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, bytes]]:
    for batch in batches:
        for path, content in zip(batch["path"], batch["content"], strict=True):
            yield _to_file_uri(path.as_py()), content.as_py()


def _with_content(reader: FileReader, content: bytes | None) -> FileReader:
    return replace(reader, layout=replace(reader.layout, file=replace(reader.layout.file, content=content)))


def _split_by_row_groups(reader: FileReader) -> Iterator[FileReader]:
    row_group_count = len(reader.layout.row_group_sizes)
    if not row_group_count:
        yield reader
        return
    step = max(1, row_group_count * ROWS_PER_TASK // max(1, 2 * reader.layout.row_count))
    for start_index in range(0, row_group_count, step):
        yield replace(reader, row_groups=list(range(start_index, min(start_index + step, row_group_count))))
