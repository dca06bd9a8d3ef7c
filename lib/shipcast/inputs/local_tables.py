"""Read a small table without Spark, from a pandas DataFrame or from files on this machine."""

from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa

from shipcast.errors import InputError
from shipcast.inputs.files import (
    align_files,
    describe_read_errors,
    find_implied_decimal,
    inspect_file,
    list_local_files,
    read_files,
)
from shipcast.inputs.headers import HeaderMatcher
from shipcast.inputs.parse_options import Evidence, ParseOptions, find_evidence, infer_day_order, infer_decimal_mark
from shipcast.inputs.raw_types import convert_pandas
from shipcast.inputs.validation import REASON, ROW_JSON, BatchParser, describe_rejected_rows
from shipcast.schema.declarations import Table

LocalSource: TypeAlias = pd.DataFrame | str | Path
FIX = "write dates as 2026-01-31, and numbers as 1234.5"


def read_local_table(source: LocalSource, declaration: Table) -> pd.DataFrame:
    """Return the declared columns. A time keeps the date that it shows, and any invalid row is an InputError."""
    name = declaration.name
    matcher = HeaderMatcher(declaration)
    raw, source_names, implied_decimal = _read_raw(source, matcher)
    if len(raw) == 0 and declaration.may_be_empty:
        return pd.DataFrame(columns=declaration.names)
    indexes = matcher.require_columns(source_names)
    raw_names = {column: f"c{index}" for column, index in indexes.items()}
    evidence = Evidence.from_table(find_evidence(raw, declaration, raw_names))
    options = ParseOptions(
        None, infer_decimal_mark(name, evidence, implied_decimal, FIX), infer_day_order(name, evidence, FIX)
    )
    table = BatchParser(declaration, raw_names, options)(raw)
    rejected = table.filter(table[REASON].is_valid())
    if len(rejected):
        first_row = describe_rejected_rows(
            rejected[:1], {f"c{index}": source_names[index] for index in indexes.values()}
        )
        raise InputError(
            f"{len(rejected):,} of {len(table):,} rows of {name} are unusable, such as {first_row[ROW_JSON][0]} "
            f"({rejected[REASON][0]}): correct or remove them."
        )
    return table.select(declaration.names).to_pandas()


def _read_raw(source: LocalSource, matcher: HeaderMatcher) -> tuple[pa.Table, list[str], str | None]:
    name = matcher.declaration.name
    if isinstance(source, pd.DataFrame):
        zoned = source.select_dtypes("datetimetz")
        source = source.assign(**{column: zoned[column].dt.tz_localize(None) for column in zoned})
        return *convert_pandas(source, matcher), "."
    if not isinstance(source, str | Path):
        raise InputError(f"{name} is a {type(source).__name__}: pass a pandas DataFrame or a path.")
    with describe_read_errors(name, str(source)):
        files = list_local_files(Path(source).expanduser().resolve(strict=True))
    layouts = [inspect_file(file, matcher) for file in files]
    readers = align_files(str(source), layouts, matcher)
    return read_files(readers), readers[0].layout.names, find_implied_decimal(readers)
