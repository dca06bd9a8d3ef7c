"""Convert the types in which users store columns to the few that the parsers and Spark both accept."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.inputs.headers import HeaderMatcher

# Past this, a float has lost digits.
MAX_EXACT_INTEGER = 2**53


def normalize_type(data_type: pa.DataType) -> pa.DataType:
    types = pa.types
    if types.is_dictionary(data_type):
        return normalize_type(data_type.value_type)
    if types.is_integer(data_type):
        return pa.string() if data_type == pa.uint64() else pa.int64()
    if types.is_floating(data_type):
        return pa.float64()
    if types.is_timestamp(data_type):
        return pa.timestamp("us", "UTC" if data_type.tz else None)
    if types.is_date(data_type):
        return pa.date32()
    if types.is_boolean(data_type) or types.is_decimal128(data_type) or types.is_nested(data_type):
        return data_type
    return data_type if types.is_null(data_type) else pa.string()


def unify_types(data_types: list[pa.DataType]) -> pa.DataType:
    """Return a type that holds the values of all of these normalized types."""
    distinct_types = set(data_types) - {pa.null()}
    if len(distinct_types) == 1:
        return distinct_types.pop()
    return pa.float64() if distinct_types == {pa.int64(), pa.float64()} else pa.string()


def convert_raw_column(column: pa.ChunkedArray, data_type: pa.DataType) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if isinstance(column.type, pa.BaseExtensionType):
        return pa.chunked_array([[None if value is None else str(value) for value in column.to_pylist()]], data_type)
    if data_type == pa.string():
        return format_as_text(column)
    if column.type == pa.float32():
        return column.cast(pa.string()).cast(data_type)
    return column.cast(data_type, safe=False)


def format_as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Write values of any flat type as text, and whole numbers without a decimal mark or an exponent."""
    if pa.types.is_floating(column.type):
        max_exact_integer = MAX_EXACT_INTEGER if column.type == pa.float64() else 2**24
        numbers = column.cast(pa.float64())
        is_whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), float(max_exact_integer)))
        whole_text = pc.if_else(is_whole, numbers, None).cast(pa.int64()).cast(pa.string())
        return pc.coalesce(whole_text, pc.if_else(pc.is_nan(numbers), None, numbers).cast(pa.string()))
    if pa.types.is_decimal(column.type):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
    try:
        return column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.chunked_array([[None if value is None else repr(value) for value in column.to_pylist()]], pa.string())


def _normalize_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return convert_raw_column(column, unify_types([normalize_type(column.type)]))


def normalize_table(table: pa.Table) -> pa.Table:
    return pa.table([_normalize_column(column) for column in table.columns], table.column_names)


def convert_pandas(frame: pd.DataFrame, matcher: HeaderMatcher) -> tuple[pa.Table, list[str]]:
    """Return the used columns as c0, c1, ..., and the names of all columns. A named index counts as a column."""
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(index_names) if index_names else frame
    names = [str(name).strip() for name in frame.columns]
    indexes = range(len(names)) if matcher.reads_all_columns else matcher.find_used_columns(names)
    return pa.table({f"c{index}": to_raw_column(frame.iloc[:, index]) for index in indexes}), names


def to_raw_column(series: pd.Series) -> pa.ChunkedArray:
    """Convert a pandas column. Objects of mixed types, and times that may differ in their zones, become text."""
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    if series.dtype.kind == "O" and pd.api.types.infer_dtype(series) not in ("string", "boolean", "decimal", "bytes"):
        series = series.astype(object).map(str, na_action="ignore").astype("string")
    return _normalize_column(pa.table({"values": pa.array(series, from_pandas=True)})["values"])
