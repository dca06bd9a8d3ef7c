"""Infer from an input's own values whether its day or its month comes first, and which mark is its decimal."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from shipcast.errors import InputError
from shipcast.inputs.parsing import AMBIGUOUS_NUMBER
from shipcast.inputs.time_parsing import DAY_AND_MONTH
from shipcast.schema.declarations import Column, Table

EVIDENCE_SCHEMA = pa.schema({"evidence": pa.string(), "value_count": pa.int64(), "example": pa.string()})


@dataclass(frozen=True)
class ParseOptions:
    """None means that the input does not show it. A value that depends on it is then rejected."""

    # None keeps each time as it is written.
    timezone: str | None
    decimal_mark: str | None = None
    is_day_first: bool | None = None


@dataclass(frozen=True)
class Evidence:
    """For each kind of evidence that was found, the number of values that show it, and one of them."""

    counts: dict[str, int]
    examples: dict[str, str]

    @classmethod
    def from_table(cls, table: pa.Table) -> "Evidence":
        totals = table.group_by("evidence").aggregate([("value_count", "sum"), ("example", "min")]).to_pydict()
        return cls(
            dict(zip(totals["evidence"], totals["value_count_sum"], strict=True)),
            dict(zip(totals["evidence"], totals["example_min"], strict=True)),
        )

    def needs_all_rows(self, date_order: str | None, decimal_mark: str | None) -> bool:
        """Return whether the other rows could overturn this sample's evidence for an option that is not set."""
        has_open_date_order = not date_order and self.counts.keys() & {"day first", "month first", "either first"}
        return bool(has_open_date_order or (not decimal_mark and "either mark" in self.counts))


def find_evidence(raw: pa.Table, declaration: Table, raw_names: Mapping[str, str]) -> pa.Table:
    """Return rows of EVIDENCE_SCHEMA. `raw_names` gives each declared column's name in `raw`."""
    rows = []
    for column in declaration.columns:
        raw_name = raw_names.get(column.name)
        if raw_name is None or not pa.types.is_string(raw[raw_name].type) or column.dtype in ("text", "flag"):
            continue
        is_date = column.dtype in ("date", "time")
        values = pc.utf8_trim_whitespace(raw[raw_name])
        if is_date:
            values = values.filter(pc.match_substring_regex(values, DAY_AND_MONTH))
        distinct = pc.value_counts(values.drop_null())
        text = distinct.field("values")
        for evidence, mask in _test_dates(text) if is_date else _test_numbers(text, column):
            if pc.any(mask).as_py():
                value_count = pc.sum(distinct.field("counts").filter(mask)).as_py()
                rows.append(
                    {"evidence": evidence, "value_count": value_count, "example": pc.min(text.filter(mask)).as_py()}
                )
    return pa.Table.from_pylist(rows, EVIDENCE_SCHEMA)


def _test_dates(text: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    parts = pc.extract_regex(text, DAY_AND_MONTH)
    first, second = (parts.field(name).cast(pa.int32()).to_numpy() for name in ("first", "second"))
    # A placeholder such as 12/31/9999 or 01.01.1900 may be in another form than the real dates.
    is_real = ~pc.match_substring_regex(text, r"[-/. ](9999|1899|1900|0000)").to_numpy(zero_copy_only=False)
    yield "day first", pa.array(is_real & (first > 12) & (first <= 31) & (second <= 12))
    yield "month first", pa.array(is_real & (second > 12) & (second <= 31) & (first <= 12))
    yield "either first", pa.array(is_real & (first != second) & (first <= 12) & (second <= 12))
    yield "dotted", pc.match_substring_regex(text, r"^\d\d?\. ?\d\d?\.")


def _test_numbers(text: pa.Array, column: Column) -> Iterator[tuple[str, pa.Array]]:
    is_ambiguous = pc.match_substring_regex(text, AMBIGUOUS_NUMBER)
    digits = pc.utf8_trim(text, "-+()' $€£¥\u00a0")
    for mark, other_mark in (".,", ",."):
        is_fraction = pc.and_not(pc.match_substring_regex(digits, rf"^[\d{other_mark} ]*[{mark}]\d+$"), is_ambiguous)
        is_grouped = pc.match_substring_regex(digits, rf"^\d{{1,3}}([{other_mark}]\d{{3}}){{2,}}$")
        yield mark, pc.or_(is_fraction, is_grouped)
    yield "either mark", is_ambiguous
    yield "thousands or decimal comma", pc.and_(is_ambiguous, pc.match_substring(text, ","))
    if column.dtype == "whole number":
        ends_in_zeros = pc.and_(is_ambiguous, pc.ends_with(digits, "000"))
        yield "thousands in a count", pc.and_not(is_ambiguous, ends_in_zeros)
        yield "count without zeros", pc.and_not(pc.match_substring_regex(text, r"[1-9]"), ends_in_zeros)
        yield "count with zeros", ends_in_zeros


def infer_day_order(input_name: str, evidence: Evidence, fix: str) -> bool | None:
    """Return whether the day comes first."""
    examples = evidence.examples
    if "day first" in examples and "month first" in examples:
        raise InputError(
            f"{input_name} has dates both ways ({examples['day first']}, {examples['month first']}): {fix}."
        )
    if "month first" in examples:
        return False
    if "day first" in examples or "dotted" in examples:
        return True
    if "either first" in examples:
        raise InputError(f"{input_name} has dates such as {examples['either first']}, which read two ways: {fix}.")
    return None


def infer_decimal_mark(input_name: str, evidence: Evidence, implied_mark: str | None, fix: str) -> str | None:
    """`implied_mark` is what the file format suggests."""
    counts = evidence.counts
    examples = evidence.examples
    if "." in counts and "," in counts:
        if "either mark" in counts:
            raise InputError(f"{input_name} has both decimal marks ({examples['.']} and {examples[',']}): {fix}.")
        return None
    if "." in counts or "," in counts:
        return "." if "." in counts else ","
    if "thousands in a count" in counts:
        return "." if "," in examples["thousands in a count"] else ","
    # European ERP systems write a quantity of 2 as 2,000, even in a comma-separated file.
    is_padded = "count with zeros" in counts and "count without zeros" not in counts
    is_doubtful = "thousands or decimal comma" in counts and (is_padded or "dotted" in counts)
    if "either mark" in counts and (implied_mark is None or is_doubtful):
        raise InputError(f"{input_name} has numbers such as {examples['either mark']}, which read two ways: {fix}.")
    return implied_mark
