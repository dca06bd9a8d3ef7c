"""Read one input into its declared columns, with a reason on each row that cannot be used."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shipcast.errors import ConfigError, InputError, first_line
from shipcast.inputs.aggregation import Aggregation
from shipcast.inputs.batches import set_columns
from shipcast.inputs.delimited import OVERFLOW
from shipcast.inputs.headers import HeaderMatcher
from shipcast.inputs.order_values import fill_order_ids, find_first_line_layout
from shipcast.inputs.parse_options import Evidence, ParseOptions, find_evidence, infer_day_order, infer_decimal_mark
from shipcast.inputs.raw_types import normalize_table
from shipcast.inputs.rows import DistributedRows, LocalRows, Rows, Transform
from shipcast.inputs.time_parsing import has_instants
from shipcast.inputs.validation import REASON, ROW_JSON, BatchParser, describe_rejected_rows, hash_rows
from shipcast.schema.declarations import Table
from shipcast.warning_log import WarningLog

# Tasks import this module, and these would load pydantic.
if TYPE_CHECKING:
    from shipcast.config.settings import ReadSettings
    from shipcast.inputs.sources import RawInput

REJECTIONS = Aggregation([REASON], {"example": (ROW_JSON, "min")})
# A hash of all of the user's columns, for an input that is read with `reads_all_columns`.
ROW_HASH = "row_hash"
FILTER_RESULT = "filter_result"


@dataclass(frozen=True)
class InputTable:
    """Every declared column, then REASON and ROW_JSON."""

    name: str
    declaration: Table
    rows: Rows
    available_columns: frozenset[str]
    unused_columns: tuple[str, ...]
    version: int | str | None
    # Whether the dates of order_time depend on the configured time zone.
    has_instants: bool = False
    # The user's name for each raw column that `rows` still has, to describe the rows that are rejected.
    source_names: Mapping[str, str] = field(default_factory=dict)

    def transform(self, function: Transform) -> InputTable:
        return replace(self, rows=self.rows.transform(function))

    def query(self, step: Callable[[DataFrame], DataFrame]) -> InputTable:
        return replace(self, rows=self.rows.query(step))

    def materialize(self, aggregations: Sequence[Aggregation] = ()) -> InputTable:
        """Run the pending transforms of a distributed input, so that later passes do not parse it again."""
        if self.rows.is_materialized and (isinstance(self.rows, LocalRows) or not self.source_names):
            return self
        table = self.describe_rejected_rows()
        return replace(table, rows=table.rows.materialize([REJECTIONS, *aggregations]))

    def describe_rejected_rows(self) -> InputTable:
        """Fill ROW_JSON, and drop the raw columns. Once they are gone, a row is described by its parsed values."""
        raw_names = list(self.source_names)
        names = dict(self.source_names) or {name: name for name in sorted(self.available_columns)}
        described = self.transform(lambda table: describe_rejected_rows(table, names).drop_columns(raw_names))
        return replace(described, source_names={})

    def aggregate(self, aggregation: Aggregation) -> pd.DataFrame:
        return self.rows.aggregate(aggregation.keys, aggregation.measures)

    @property
    def valid_rows(self) -> Rows:
        return self.rows.filter_nulls(REASON, keep_nulls=True)

    @property
    def rejected_rows(self) -> DataFrame:
        """The rows of the output table `rejected_rows`."""
        frame = self.rows.filter_nulls(REASON, keep_nulls=False).frame
        return frame.select(
            F.lit(self.name).alias("input"), F.col(REASON).alias("reason"), F.col(ROW_JSON).alias("row")
        )


def parse_input(
    raw: RawInput, matcher: HeaderMatcher, settings: ReadSettings, timezone: str, warnings: WarningLog
) -> InputTable:
    """Fill in order-level values, apply the user's SQL, infer the parse options, and parse."""
    declaration = matcher.declaration
    all_names = raw.names + [name for name in settings.computed if _find_name(raw.names, name) is None]
    indexes = matcher.require_columns(all_names)
    raw_names = {name: f"c{index}" for name, index in indexes.items()}
    raw = _fill_later_lines(raw, matcher, warnings)
    rows = _apply_sql(raw, all_names, settings, declaration.name, warnings) if matcher.sql else raw.rows
    for name, raw_name in raw_names.items():
        data_type = rows.sample.schema.field(raw_name).type
        if pa.types.is_nested(data_type):
            raise InputError(
                f"{declaration.name} holds {data_type} in '{all_names[indexes[name]]}': give it one value a row."
            )
    rows, options = _infer_options(replace(raw, rows=rows), declaration, raw_names, settings, timezone)
    parser = BatchParser(declaration, raw_names, options)
    return InputTable(
        name=declaration.name,
        declaration=declaration,
        rows=rows.transform(partial(_parse_batch, parser, matcher.reads_all_columns)),
        available_columns=frozenset(indexes),
        unused_columns=tuple(name for index, name in enumerate(all_names) if index not in indexes.values()),
        version=raw.version,
        has_instants="order_time" in raw_names and has_instants(rows.sample[raw_names["order_time"]].slice(0, 1000)),
        source_names={f"c{index}": all_names[index] for index in indexes.values()},
    )


def _parse_batch(parser: BatchParser, has_row_hash: bool, raw: pa.Table) -> pa.Table:
    kept_names = {*parser.raw_names.values(), OVERFLOW}
    table = parser(raw.select([name for name in raw.column_names if name in kept_names]))
    if not has_row_hash:
        return table
    hashed_names = [name for name in raw.column_names if not pa.types.is_nested(raw[name].type)]
    return set_columns(table, {ROW_HASH: hash_rows(raw.select(hashed_names))})


def _find_name(names: list[str], name: str) -> int | None:
    return next((index for index, other in enumerate(names) if other.casefold() == name.casefold()), None)


def _fill_later_lines(raw: RawInput, matcher: HeaderMatcher, warnings: WarningLog) -> RawInput:
    """Fill order-level columns, and those that only the user's SQL reads, before a filter can drop their lines."""
    raw_names = {name: f"c{index}" for name, index in matcher.match_columns(raw.names).items()}
    if "order_id" not in raw_names:
        return raw
    order_id = raw_names["order_id"]
    rows = raw.rows
    if {"order_time", "sku"} <= raw_names.keys():
        fill_ids = partial(fill_order_ids, order_id=order_id, order_time=raw_names["order_time"], sku=raw_names["sku"])
        if fill_ids(rows.sample) is not rows.sample:
            rows = rows.transform(fill_ids)
    columns = [column for column in matcher.declaration.columns if column.name in raw_names]
    line_level = {raw_names[column.name] for column in columns if not column.is_order_level}
    line_level -= {raw_names[column.name] for column in columns if column.is_order_level}
    candidates = [name for name in rows.sample.column_names if name not in line_level and name != OVERFLOW]
    required = [raw_names[name] for name in ("zip", "order_time") if name in raw_names]
    layout = find_first_line_layout(rows.sample, order_id, candidates, required)
    if layout is None:
        return replace(raw, rows=rows)
    listed_names = ", ".join(raw.names[int(name[1:])] for name in layout.names)
    warnings.add(
        f"{matcher.declaration.name} has {listed_names} on one line of each order, so its other lines take them too."
    )
    return replace(raw, rows=rows.transform_groups(order_id, layout.fill_later_lines))


def _apply_sql(
    raw: RawInput, all_names: list[str], settings: ReadSettings, input_name: str, warnings: WarningLog
) -> Rows:
    """Add the computed columns, and keep the rows that pass the filter."""
    names_in_sql = {name: raw.names[int(name[1:])] or name for name in raw.rows.sample.column_names if name != OVERFLOW}
    extra_names = [OVERFLOW] if OVERFLOW in raw.rows.sample.column_names else []

    def evaluate(frame: DataFrame, setting_count: int) -> DataFrame:
        """Evaluate the first `setting_count` of the computed columns and the filter."""
        raw_names = [*names_in_sql, *extra_names]
        frame = frame.select(raw_names).toDF(*names_in_sql.values(), *(f"_{name}" for name in extra_names))
        for name, expression in list(settings.computed.items())[:setting_count]:
            frame = frame.withColumn(name, F.expr(expression))
            if len(frame.columns) > len(raw_names):
                raw_names.append(f"c{_find_name(all_names, name)}")
        condition = settings.filter if settings.filter and setting_count > len(settings.computed) else "true"
        frame = frame.select("*", F.expr(condition).eqNullSafe(False).alias("_excluded"), F.expr(condition))
        return frame.toDF(*raw_names, "is_excluded", FILTER_RESULT).where(~F.col("is_excluded")).drop("is_excluded")

    setting_names = [*(f"computed.{name}" for name in settings.computed), "filter"]
    try:
        rows = raw.rows.query(partial(evaluate, setting_count=len(setting_names))).materialize()
    except PySparkException as error:
        setting_name = _find_failing_setting(raw.rows, evaluate, setting_names)
        raise ConfigError(
            f"read.{input_name}.{setting_name} is not valid SQL on its columns: {first_line(error)}"
        ) from error
    groups = rows.aggregate([FILTER_RESULT], {})
    if undecided_count := int(groups.row_count[groups[FILTER_RESULT].isna()].sum()):
        warnings.add(
            f"read.{input_name}.filter leaves out {undecided_count:,} rows because a column that it tests is empty "
            "there. To keep them, test coalesce(COLUMN, '') in its place."
        )
    kept_rows = rows.filter_nulls(FILTER_RESULT, keep_nulls=False)
    return kept_rows.transform(lambda table: normalize_table(table.drop_columns(FILTER_RESULT)))


def _find_failing_setting(rows: Rows, evaluate: Callable[[DataFrame, int], DataFrame], setting_names: list[str]) -> str:
    for setting_count, setting_name in enumerate(setting_names[:-1], 1):
        try:
            evaluate(rows.frame, setting_count).write.format("noop").mode("append").save()
        except PySparkException:
            return setting_name
    return setting_names[-1]


def _infer_options(
    raw: RawInput, declaration: Table, raw_names: dict[str, str], settings: ReadSettings, timezone: str
) -> tuple[Rows, ParseOptions]:
    """Return the options, and the rows, which are materialized if all of them had to be read."""
    name = declaration.name
    rows = raw.rows
    find_batch_evidence = partial(find_evidence, declaration=declaration, raw_names=raw_names)
    evidence = Evidence.from_table(find_batch_evidence(rows.sample))
    if isinstance(rows, DistributedRows) and evidence.needs_all_rows(settings.date_order, settings.decimal):
        rows = rows.materialize()
        evidence = Evidence.from_table(rows.transform(find_batch_evidence).collect())
    is_day_first: bool | None = settings.date_order == "dmy"
    if not settings.date_order:
        is_day_first = infer_day_order(name, evidence, f'set date_order = "dmy" or "mdy" under [read.{name}]')
    decimal_fix = f'set decimal = "." or "," under [read.{name}]'
    decimal_mark = settings.decimal or infer_decimal_mark(name, evidence, raw.implied_decimal, decimal_fix)
    return rows, ParseOptions(timezone, decimal_mark, is_day_first)
