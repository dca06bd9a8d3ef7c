"""Parse Arrow columns of text, keys, numbers and flags, however they are written. What fails becomes null."""

import re
import string
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.inputs.raw_types import format_as_text
from shipcast.schema.keys import clean_text, normalize_key

# What exports write for no value. NA and None are real regions and ship options, so text has a shorter list.
NULL_TEXTS = ("", "NULL", "null", "\\N", "#N/A", "nan", "NaN")
NULL_VALUES = ("", "-", "--", "NA", "N/A", "#N/A", "NAN", "NAT", "NONE", "NULL", "\\N", "<NA>", "(BLANK)", "(NULL)")
FLAG_VALUES = dict.fromkeys(["TRUE", "T", "YES", "Y", "1", "1.0", "X"], True) | dict.fromkeys(
    ["FALSE", "F", "NO", "N", "0", "0.0"], False
)
# Matches each text that `_parse_text_value` may change.
UNTIDY_TEXT = r"[^ -~]|^[ '=]| $|  |\.0$|[eE]\+\d+$|^(" + "|".join(map(re.escape, NULL_TEXTS)) + ")$"
IDENTIFIER_CHARACTERS = (string.ascii_letters + string.digits + "-_/#:").encode()
SCIENTIFIC_NOTATION = r"^(\d)(?:[.,](\d+))?[eE]\+(\d\d?)$"
GROUPING_CHARACTERS = " '\u2019"
CURRENCY_SYMBOLS = " $€£¥"
# Such as 1,234, which is a thousand times more under one decimal mark than under the other.
AMBIGUOUS_NUMBER = r"^[-+('\s$€£¥]*[1-9]\d{0,2}[.,]\d{3}[-)\s$€£¥]*$"


def map_distinct(column: pa.ChunkedArray, function: Callable[[Any], Any], result_type: pa.DataType) -> pa.Array:
    """Apply a Python function once to each distinct value that is not null."""
    encoded = column.combine_chunks().dictionary_encode()
    return pa.array([function(value) for value in encoded.dictionary.to_pylist()], result_type).take(encoded.indices)


def _replace_matches(text: pa.ChunkedArray, pattern: str, function: Callable[[str], str | None]) -> pa.ChunkedArray:
    """Apply `function` to the few values that match `pattern`."""
    is_match = pc.fill_null(pc.match_substring_regex(text, pattern), False)
    if not pc.any(is_match).as_py():
        return text
    return pc.if_else(is_match, map_distinct(pc.if_else(is_match, text, None), function, pa.string()), text)


def _has_only_identifier_characters(text: pa.ChunkedArray) -> bool:
    """Scan the column's bytes, which is many times faster than a regular expression on each value."""
    for chunk in text.chunks:
        _, offsets, content = chunk.buffers()
        if len(chunk) and content is not None:
            start, stop = np.frombuffer(offsets, np.int32)[[chunk.offset, chunk.offset + len(chunk)]].tolist()
            if content[start:stop].to_pybytes().translate(None, IDENTIFIER_CHARACTERS):
                return False
    return True


def parse_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    text = format_as_text(column)
    if _has_only_identifier_characters(text) and not pc.any(pc.is_in(text, pa.array(NULL_TEXTS))).as_py():
        return text
    return _replace_matches(text, UNTIDY_TEXT, _parse_text_value)


def _parse_text_value(value: str) -> str | None:
    """Undo what spreadsheets do to identifiers: '07030, ="07030", 7030.0 and 1.2345E+4."""
    text = clean_text(value)
    if protected := re.fullmatch(r"""="(.*)"|'(\d[^']*)""", text):
        text = protected[1] or protected[2] or ""
    if re.fullmatch(r"\d+\.0", text):
        return text.removesuffix(".0")
    scientific = re.match(SCIENTIFIC_NOTATION, text)
    if scientific and len(scientific[2] or "") == int(scientific[3]):
        return str(int(Decimal(text.replace(",", "."))))
    return None if text in NULL_TEXTS else text


def has_lost_digits(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Find the parsed identifiers that were rounded as numbers, such as 8.40123E+11."""
    if _has_only_identifier_characters(text):
        return pa.chunked_array([pa.repeat(False, len(text))])
    return pc.match_substring_regex(text, SCIENTIFIC_NOTATION)


def to_keys(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Apply `normalize_key` to parsed text."""
    upper = pc.ascii_upper(text)
    if _has_only_identifier_characters(upper) and not pc.any(pc.starts_with(upper, "0")).as_py():
        return upper
    return _replace_matches(upper, r"[^ -~]|^0\d+$", normalize_key)


def parse_keys(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return to_keys(parse_text(column))


def is_empty(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Find the cells of a number, flag or date column that hold no value."""
    if not pa.types.is_string(column.type):
        return pc.is_null(column, nan_is_null=True)
    is_null_value = map_distinct(column, lambda value: clean_text(value).upper() in NULL_VALUES, pa.bool_())
    return pc.fill_null(is_null_value, True)


def parse_flags(column: pa.ChunkedArray) -> pa.Array:
    return map_distinct(format_as_text(column), lambda value: FLAG_VALUES.get(clean_text(value).upper()), pa.bool_())


def parse_numbers(column: pa.ChunkedArray, decimal_mark: str | None) -> pa.ChunkedArray:
    """Return finite floats. If `decimal_mark` is None, a value whose meaning depends on it is null."""
    if pa.types.is_string(column.type):
        numbers = map_distinct(column, lambda value: _parse_number(value, decimal_mark), pa.float64())
    elif pa.types.is_temporal(column.type):
        numbers = pa.nulls(len(column), pa.float64())
    else:
        numbers = column.cast(pa.float64(), safe=False)
    return pc.if_else(pc.is_finite(numbers), numbers, None)


def _compile_number_pattern(decimal_mark: str) -> re.Pattern[str]:
    grouping = f"[{',' if decimal_mark == '.' else '.'}{GROUPING_CHARACTERS}]"
    whole = rf"\d{{0,99}}|[1-9]\d{{0,2}}(?:{grouping}\d{{2,3}}){{0,9}}{grouping}\d{{3}}"
    return re.compile(rf"(?=[{decimal_mark}]?\d)({whole})(?:[{decimal_mark}](\d*))?([eE][-+]?\d\d?)?", re.ASCII)


NUMBER_PATTERNS = {decimal_mark: _compile_number_pattern(decimal_mark) for decimal_mark in ".,"}


def _parse_number(value: str, decimal_mark: str | None) -> float | None:
    if value.isascii() and value.isdigit():
        return float(value)
    if decimal_mark is None:
        readings = {_parse_number(value, mark) for mark in ".,"} - {None}
        return readings.pop() if len(readings) == 1 else None
    text = clean_text(value).replace("\u2212", "-").removeprefix("'").strip(CURRENCY_SYMBOLS)
    # Accounts write a negative number as 5- or (5).
    negative = re.fullmatch(r"-(.*)|(.*)-|\((.*)\)", text)
    magnitude = negative[negative.lastindex or 0] if negative else text.removeprefix("+")
    match = NUMBER_PATTERNS[decimal_mark].fullmatch(magnitude.strip(CURRENCY_SYMBOLS))
    if match is None:
        return None
    whole_digits = re.sub(r"\D", "", match[1])
    number = float(f"0{whole_digits}.{match[2] or 0}{match[3] or ''}")
    return -number if negative else number


def find_display_names(groups: pd.DataFrame, key: str, display_column: str) -> dict[str, str]:
    """Return the most frequent spelling of each key, in key order, from groups with a `row_count`."""
    row_counts = groups.groupby([key, display_column]).row_count.sum().sort_values(kind="stable")
    return dict(sorted(dict(row_counts.index.tolist()).items()))
