"""Parse and validate a batch of rows. These functions run unchanged on the driver and inside a task."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.dates import SECONDS_PER_DAY
from shipcast.inputs import parsing
from shipcast.inputs.batches import Values, set_columns, to_mask
from shipcast.inputs.delimited import OVERFLOW
from shipcast.inputs.parse_options import ParseOptions
from shipcast.inputs.raw_types import format_as_text
from shipcast.inputs.time_parsing import FIRST_SECOND, LAST_SECOND, TimeFormat, parse_times
from shipcast.schema.declarations import Column, Table

# Why a row is rejected, or null. Then the row as it was read, in JSON, for rejected rows only.
REASON = "rejection_reason"
ROW_JSON = "row_json"
OVERFLOW_REASON = "more fields than the header has"
# A date is an epoch day, and a time is seconds since 1970.
ARROW_TYPES = {
    "text": pa.string(),
    "number": pa.float64(),
    "whole number": pa.int32(),
    "flag": pa.bool_(),
    "date": pa.int32(),
    "time": pa.int64(),
}


def reject_rows(table: pa.Table, condition: Values, reason: str, overwrite: bool = False) -> pa.Table:
    """Give `reason` to the rows that meet `condition`. An earlier reason stays, unless `overwrite` is set."""
    mask = to_mask(condition)
    if not mask.any():
        return table
    if not overwrite:
        mask = mask & to_mask(table[REASON].is_null())
    return set_columns(table, {REASON: pc.if_else(mask, reason, table[REASON])})


def hash_rows(table: pa.Table) -> np.ndarray:
    """Return a 64-bit hash of each row's values."""
    hashes = np.zeros(len(table), np.uint64)
    for column in table.columns:
        encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
        distinct_text = format_as_text(pa.chunked_array([encoded.dictionary])).fill_null("")
        distinct_hashes = pd.util.hash_array(distinct_text.to_numpy(), categorize=False)
        hashes = pd.util.hash_array(hashes ^ distinct_hashes[encoded.indices.to_numpy()])
    return hashes.view(np.int64)


@dataclass(frozen=True)
class BatchParser:
    """Turns raw columns into the declared ones, with REASON and ROW_JSON. The raw columns stay beside them."""

    declaration: Table
    # Canonical name to the name of its raw column.
    raw_names: Mapping[str, str]
    options: ParseOptions

    def __call__(self, raw: pa.Table) -> pa.Table:
        no_text = pa.nulls(len(raw), pa.string())
        table = set_columns(raw, {REASON: no_text, ROW_JSON: no_text})
        if OVERFLOW in raw.column_names:
            table = reject_rows(table, raw[OVERFLOW], OVERFLOW_REASON).drop_columns(OVERFLOW)
        for column in self.declaration.columns:
            values = pa.chunked_array([pa.repeat(pa.scalar(column.default, ARROW_TYPES[column.dtype]), len(raw))])
            if column.name in self.raw_names:
                values, failures = self._parse_column(column, raw[self.raw_names[column.name]])
                for reason, mask in {} if column.is_feature else failures.items():
                    table = reject_rows(table, mask, f"{column.name} {reason}")
            if column.is_key:
                table = set_columns(table, {column.display_column: values})
                values = parsing.to_keys(values)
            table = set_columns(table, {column.name: values})
        return table

    def _parse_column(self, column: Column, raw: pa.ChunkedArray) -> tuple[pa.ChunkedArray, dict[str, np.ndarray]]:
        """Return the values, which are null where they are invalid, and a mask for each way of being invalid."""
        if column.dtype == "text":
            values = parsing.parse_text(raw)
            failures = {"is empty": to_mask(values.is_null()) & column.required}
            if not column.is_feature:
                failures["has lost digits to scientific notation"] = to_mask(parsing.has_lost_digits(values))
            return values, failures
        values, failures = self._parse_values(column, raw)
        is_placeholder = failures.get("is a placeholder date", np.zeros(len(raw), bool))
        is_unparsed = to_mask(values.is_null()) & ~is_placeholder
        is_empty = np.zeros(len(raw), bool)
        is_empty[is_unparsed] = to_mask(parsing.is_empty(raw.filter(is_unparsed)))
        wrong_type = f"is not a {column.dtype}"
        failures[wrong_type] = (is_unparsed & ~is_empty) | failures.get(wrong_type, False)
        failures["is empty"] = is_empty & column.required
        failures["is a placeholder date"] = is_placeholder & column.required
        is_invalid = np.logical_or.reduce(list(failures.values()))
        if column.default is not None:
            values = values.fill_null(column.default)
        return pc.if_else(is_invalid, None, values).cast(ARROW_TYPES[column.dtype]), failures

    def _parse_values(self, column: Column, raw: pa.ChunkedArray) -> tuple[pa.ChunkedArray, dict[str, np.ndarray]]:
        if column.dtype == "flag":
            return parsing.parse_flags(raw), {}
        if column.dtype in ("date", "time"):
            time_format = TimeFormat(self.options.timezone, self.options.is_day_first, column.period)
            times = parse_times(raw, time_format, is_date=column.dtype == "date")
            failures = {"is a placeholder date": times.is_placeholder}
            if column.dtype == "date":
                return pa.array(times.seconds // SECONDS_PER_DAY, from_pandas=True), failures
            failures["is not between 1990 and 2100"] = (times.seconds < FIRST_SECOND) | (times.seconds > LAST_SECOND)
            return pa.array(times.seconds, from_pandas=True), failures
        values = parsing.parse_numbers(raw, self.options.decimal_mark)
        numbers = values.to_numpy(zero_copy_only=False)
        failures = {}
        if column.low is not None:
            failures[f"is below {column.low:g}"] = numbers < column.low
        if column.high is not None:
            failures[f"is above {column.high:,.0f}"] = numbers > column.high
        if column.dtype == "whole number":
            failures["is not a whole number"] = numbers > np.floor(numbers)
        return values, failures


def describe_rejected_rows(table: pa.Table, source_names: Mapping[str, str]) -> pa.Table:
    """Fill ROW_JSON for the rejected rows that lack it. `source_names` maps columns of `table` to names in the JSON."""
    mask = to_mask(pc.and_(table[REASON].is_valid(), table[ROW_JSON].is_null()))
    if not mask.any():
        return table
    columns = {name: format_as_text(table[column].filter(mask)) for column, name in source_names.items()}
    rows = [
        json.dumps(
            {name: value for name, value in row.items() if value is not None}, ensure_ascii=False, separators=(",", ":")
        )
        for row in pa.table(columns).to_pylist()
    ]
    return set_columns(table, {ROW_JSON: pc.replace_with_mask(table[ROW_JSON].combine_chunks(), mask, pa.array(rows))})
