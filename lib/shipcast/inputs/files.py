"""List the files of an input, and read them with Arrow into one schema, on the driver or in tasks."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shipcast.errors import InputError, first_line
from shipcast.inputs.batches import MIN_BATCH_ROWS, set_columns
from shipcast.inputs.delimited import OVERFLOW, DelimitedLayout, infer_layout, read_delimited
from shipcast.inputs.headers import HeaderMatcher
from shipcast.inputs.raw_types import convert_raw_column, normalize_type, unify_types
from shipcast.inputs.workbooks import read_workbook
from shipcast.schema.keys import normalize_header
from shipcast.storage.paths import StoragePath

DELIMITED_FILE = re.compile(r"\.(csv|tsv|tab|psv|txt|dat)(\.(gz|bz2))?$", re.IGNORECASE)
WORKBOOK_FILE = re.compile(r"\.(xlsx|xlsm|xls|ods)$", re.IGNORECASE)
COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2"}
TYPICAL_COMPRESSION_RATIO = 6
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class InputFile:
    uri: str
    size: int
    modified_at: str
    # The values of directories such as date=2026-11-02 between the input's path and the file.
    partition_values: dict[str, str | None]
    # The bytes, for a file that Spark has fetched.
    content: bytes | None = None

    def open_file(self) -> pa.NativeFile:
        return StoragePath(self.uri).open_file() if self.content is None else pa.BufferReader(self.content)

    @property
    def compression(self) -> str | None:
        return COMPRESSION_BY_SUFFIX.get(Path(self.uri).suffix.lower())

    def open_stream(self) -> pa.NativeFile:
        return pa.input_stream(self.open_file(), self.compression)


@dataclass(frozen=True)
class FileLayout:
    """What a file's header or footer says."""

    file: InputFile
    # The file's own columns, and then its partition columns.
    names: list[str]
    types: list[pa.DataType]
    # An estimate for delimited text.
    row_count: int
    delimited: DelimitedLayout | None = None
    # A workbook's rows, which had to be read to find its header.
    sheet: pa.Table | None = None
    # Parquet only.
    row_group_sizes: tuple[int, ...] = ()


def list_local_files(root: Path) -> list[InputFile]:
    paths = [root] if root.is_file() else [file for file in root.rglob("*") if _is_data_file(file, root)]
    return create_files(str(root), [(str(file), file.stat().st_size, str(file.stat().st_mtime_ns)) for file in paths])


def create_files(root: str, entries: list[tuple[str, int, str]]) -> list[InputFile]:
    """Return the files that are not empty, in order, from each one's URI, size and modification time."""
    return [
        InputFile(uri, size, modified_at, _parse_partition_values(uri, root))
        for uri, size, modified_at in sorted(entries)
        if size
    ]


def _is_data_file(file: Path, root: Path) -> bool:
    is_hidden = any(part.startswith((".", "_", "~$")) and "=" not in part for part in file.relative_to(root).parts)
    return not is_hidden and file.name.lower() not in ("thumbs.db", "desktop.ini") and file.is_file()


def _parse_partition_values(uri: str, root: str) -> dict[str, str | None]:
    directories = [directory for directory in uri.split("/")[:-1] if directory not in root.split("/")]
    pairs = [unquote(directory).split("=", 1) for directory in directories if "=" in directory]
    return {name: None if value == NULL_PARTITION else value for name, value in pairs}


@contextmanager
def describe_read_errors(input_name: str, location: str) -> Iterator[None]:
    """Turn any failure to read `location` into an InputError that names the input."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{input_name} ({location}): {str(error).rstrip('.')}.") from error
    except BaseException as error:
        # The workbook reader raises PanicException, which is not an Exception and cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        if isinstance(error, FileNotFoundError) or "_NOT_FOUND" in first_line(error):
            raise InputError(f"{input_name} was not found at {location}: correct inputs.{input_name}.") from error
        raise InputError(
            f"{input_name} at {location} cannot be read as Delta, Parquet, CSV or xlsx ({first_line(error)})."
        ) from error


def inspect_file(file: InputFile, matcher: HeaderMatcher) -> FileLayout | None:
    """Return None for a file that is blank."""
    with describe_read_errors(matcher.declaration.name, file.uri):
        layout = _inspect_content(file, matcher)
    if layout is None:
        return None
    partition_names = [name for name in file.partition_values if name not in layout.names]
    return replace(
        layout, names=layout.names + partition_names, types=layout.types + [pa.string()] * len(partition_names)
    )


def _inspect_content(file: InputFile, matcher: HeaderMatcher) -> FileLayout | None:
    if WORKBOOK_FILE.search(file.uri):
        worksheet = read_workbook(file.open_file().read(), matcher)
        if worksheet is None:
            return None
        names, sheet = worksheet
        return FileLayout(file, names, [pa.string()] * len(names), row_count=len(sheet), sheet=sheet)
    if DELIMITED_FILE.search(file.uri):
        delimited = infer_layout(file.open_stream(), matcher)
        if delimited is None:
            return None
        text_size = file.size * (TYPICAL_COMPRESSION_RATIO if file.compression else 1)
        row_count = int(text_size / delimited.bytes_per_line)
        types = [pa.string()] * len(delimited.names)
        return FileLayout(file, delimited.names, types, row_count=row_count, delimited=delimited)
    parquet = _open_parquet(file)
    row_group_sizes = tuple(parquet.metadata.row_group(index).num_rows for index in range(parquet.num_row_groups))
    names = [name.strip() for name in parquet.schema_arrow.names]
    types = [normalize_type(data_type) for data_type in parquet.schema_arrow.types]
    return FileLayout(file, names, types, row_count=sum(row_group_sizes), row_group_sizes=row_group_sizes)


def _open_parquet(file: InputFile) -> pq.ParquetFile:
    return pq.ParquetFile(file.open_file(), coerce_int96_timestamp_unit="us")


@dataclass(frozen=True)
class FileReader:
    """Reads one file, or some row groups of it, into the schema that all files of its input share."""

    input_name: str
    layout: FileLayout
    schema: pa.Schema
    # For each column of `schema` that the file has, its index there.
    indexes: dict[str, int]
    row_groups: list[int] | None = None

    def read_tables(self) -> Iterator[pa.Table]:
        with describe_read_errors(self.input_name, self.layout.file.uri):
            for table in self._read_source_tables():
                yield self._conform(table)

    def _read_source_tables(self) -> Iterator[pa.Table]:
        """Yield the file's own columns, named c0, c1, ... by their index in it."""
        layout = self.layout
        if layout.sheet is not None:
            yield layout.sheet
        elif layout.delimited is not None:
            indexes = [index for index in self.indexes.values() if index < len(layout.delimited.names)]
            yield from read_delimited(layout.file.open_stream(), layout.delimited, indexes)
        else:
            parquet = _open_parquet(layout.file)
            indexes = [index for index in self.indexes.values() if index < len(parquet.schema_arrow)]
            names = [parquet.schema_arrow.names[index] for index in indexes]
            for batch in parquet.iter_batches(MIN_BATCH_ROWS, self.row_groups, names, use_threads=False):
                yield pa.table(batch.select(names).rename_columns([f"c{index}" for index in indexes]))

    def _conform(self, table: pa.Table) -> pa.Table:
        is_parquet = self.layout.sheet is None and self.layout.delimited is None
        if not is_parquet:
            table = _drop_blank_rows(table, [f"c{index}" for index in self.indexes.values()])
        columns = {}
        for field in self.schema:
            index = self.indexes.get(field.name)
            source_name = field.name if index is None else f"c{index}"
            if source_name in table.column_names and (index is not None or field.name == OVERFLOW):
                columns[field.name] = convert_raw_column(table[source_name], field.type)
            else:
                value = None if index is None else self.layout.file.partition_values[self.layout.names[index]]
                columns[field.name] = pa.repeat(pa.scalar(value, pa.string()).cast(field.type), len(table))
        return pa.table(columns, self.schema)


def _drop_blank_rows(table: pa.Table, names: list[str]) -> pa.Table:
    """Trim the columns in `names`, make their empty cells null, and drop the rows in which all of them are."""
    columns = {}
    has_value = pa.repeat(False, len(table))
    for name in set(names) & set(table.column_names):
        text = pc.utf8_trim_whitespace(table[name].cast(pa.string()))
        is_filled = pc.fill_null(pc.not_equal(text, ""), False)
        columns[name] = pc.if_else(is_filled, text, None)
        has_value = pc.or_(has_value, is_filled)
    return set_columns(table, columns).filter(has_value)


def read_files(readers: list[FileReader]) -> pa.Table:
    tables = [table for reader in readers for table in reader.read_tables()]
    return pa.concat_tables([readers[0].schema.empty_table(), *tables])


def find_implied_decimal(readers: list[FileReader]) -> str | None:
    """Return None for text that is not separated by commas, which is common where the comma is the decimal mark."""
    separators = {reader.layout.delimited.separator for reader in readers if reader.layout.delimited}
    return "." if separators <= {","} else None


def align_files(path: str, inspected: list[FileLayout | None], matcher: HeaderMatcher) -> list[FileReader]:
    """Match each file's columns to those of the first by name. A used column must be in all files or in none."""
    layouts = [layout for layout in inspected if layout is not None]
    if not layouts:
        raise InputError(f"{matcher.declaration.name} ({path}) is empty: give it a header and rows.")
    first = layouts[0]
    first_headers = _number_headers(first.names)
    used_indexes = matcher.find_used_columns(first.names)
    read_indexes = used_indexes
    if matcher.reads_all_columns:
        read_indexes = [
            index
            for index, data_type in enumerate(first.types)
            if index in used_indexes or not pa.types.is_nested(data_type)
        ]
    used_headers = {first_headers[index] for index in used_indexes}
    indexes_by_file = []
    for layout in layouts:
        headers = _number_headers(layout.names)
        differences = used_headers ^ {headers[index] for index in matcher.find_used_columns(layout.names)}
        if differences:
            raise _describe_difference(matcher.declaration.name, first, layout, min(differences))
        indexes_by_file.append(
            {
                f"c{index}": headers.index(first_headers[index])
                for index in read_indexes
                if first_headers[index] in headers
            }
        )
    fields = {
        name: unify_types(
            [
                layout.types[indexes[name]]
                for layout, indexes in zip(layouts, indexes_by_file, strict=True)
                if name in indexes
            ]
        )
        for name in indexes_by_file[0]
    }
    schema = pa.schema(fields | {OVERFLOW: pa.bool_()})
    return [
        FileReader(matcher.declaration.name, layout, schema, indexes)
        for layout, indexes in zip(layouts, indexes_by_file, strict=True)
    ]


def _number_headers(names: list[str]) -> list[tuple[str, int]]:
    """Pair each normalized name with the number of equal ones before it."""
    headers = [normalize_header(name) for name in names]
    return [(header, headers[:index].count(header)) for index, header in enumerate(headers)]


def _describe_difference(input_name: str, first: FileLayout, other: FileLayout, header: tuple[str, int]) -> InputError:
    having, lacking = (first, other) if header in _number_headers(first.names) else (other, first)
    name = having.names[_number_headers(having.names).index(header)]
    return InputError(
        f"The files of {input_name} differ in their columns: {having.file.uri} has '{name}', and "
        f"{lacking.file.uri} does not (its columns are {', '.join(lacking.names[:40])}). Give them the same columns."
    )
