"""Validate a table of order lines, past or future, and encode its dates, zips and FCs."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from shipcast.dates import SECONDS_PER_DAY
from shipcast.inputs.aggregation import Aggregation, Measures
from shipcast.inputs.batches import encode_keys, set_columns, to_mask
from shipcast.inputs.fcs import FcNetwork
from shipcast.inputs.isolated_days import find_isolated_days
from shipcast.inputs.items import ITEM_NAMES
from shipcast.inputs.parsing import find_display_names
from shipcast.inputs.rows import Rows, select_columns
from shipcast.inputs.tables import InputTable
from shipcast.inputs.validation import OVERFLOW_REASON, REASON, hash_rows, reject_rows
from shipcast.inputs.validator import InputValidator
from shipcast.inputs.zips import UNKNOWN_LOCATION, ZipTable
from shipcast.schema.inputs import ISOLATED_DATE_REASON
from shipcast.schema.limits import check_limit

# The columns of an encoded line. `location_index` is a row of the zip table's locations.
ORDER_COLUMNS = ["day", "second_of_day", "location_index", "ship_option"]
SKU_COLUMNS = ["sku", "sku_name", *ITEM_NAMES]
LINE_COLUMNS = ["order_id", "line_id", *ORDER_COLUMNS, *SKU_COLUMNS, "units"]

NOT_SHIPPED = -1
REPEAT_REASON = "repeats another row with the same line_id"
# A line that is rejected for another reason was still ordered and shipped, if its date, units and FC are valid.
UNCOUNTED_REASONS = [REPEAT_REASON, ISOLATED_DATE_REASON, OVERFLOW_REASON]
MAX_LISTED_COLUMNS = 12
DAILY_MEASURES: Measures = {
    "line_count": ("units", "count"),
    "units": ("units", "sum"),
    "last_second": ("second_of_day", "max"),
}
# These are computed in the pass that parses the rows.
KEYS = Aggregation(
    [REASON, "ship_option", "ship_option_name", "category", "is_at_centroid"], {"hashed_count": ("line_hash", "count")}
)
LOGGED_DAYS = Aggregation([REASON, "day", "fc_index", "ship_day"], DAILY_MEASURES)
FUTURE_DAYS = Aggregation([REASON, "day"], {"units": ("units", "sum")})


@dataclass(frozen=True)
class OrderLines:
    # The valid rows: LINE_COLUMNS, and in a log `fc_index` and `ship_day`, which may be NOT_SHIPPED.
    rows: Rows
    # `line_count` and `units` by `day`. A log has them by `fc_index` too, with the `last_second` of each day.
    daily: pd.DataFrame
    # Each ship option's display name, by its key.
    ship_options: dict[str, str]
    available_columns: frozenset[str]
    # The keys in the lines' own category column.
    categories: frozenset[str] = frozenset()
    # `line_count` and `units` by `day`, `fc_index` and `ship_day`. None without ship times.
    shipments: pd.DataFrame | None = None

    @property
    def lines(self) -> DataFrame:
        """The same rows for a Spark query, which is much slower than a function on `rows`."""
        return self.rows.frame


def read_order_log(table: InputTable, fc_network: FcNetwork, validator: InputValidator) -> OrderLines:
    """Read `orders`. Its totals include the lines that cannot be trained on, such as those with an unknown zip."""
    table = table.transform(partial(_encode_lines, zips=fc_network.zips))
    table = table.transform(partial(_encode_shipments, fc_keys=fc_network.fcs.key.tolist()))
    table = _reject_isolated_days(_reject_repeats(table, LOGGED_DAYS))
    rows = select_columns(validator.validate_table(table), [*LINE_COLUMNS, "fc_index", "ship_day"])
    ship_options, categories = _summarize_keys(table, validator)

    keys = ["day", "fc_index", "ship_day"]
    groups = table.aggregate(LOGGED_DAYS)
    valid_days = groups.day[groups[REASON].isna()]
    is_counted = groups.day.between(valid_days.min(), valid_days.max()) & ~groups[REASON].isin(UNCOUNTED_REASONS)
    groups = groups[is_counted & (groups.fc_index >= 0) & (groups.line_count > 0)]
    if counted_count := int(groups.line_count[groups[REASON].notna()].sum()):
        validator.warnings.add(
            f"{counted_count:,} of the rows set aside from {table.name} have a valid date, FC and units, so they still "
            "count in demand and in actuals."
        )
    daily = groups.groupby(keys[:2], as_index=False).agg({"line_count": "sum", "units": "sum", "last_second": "max"})
    shipments = groups.groupby(keys, as_index=False)[["line_count", "units"]].sum().astype(np.int64)
    has_ship_days = (groups.ship_day[groups[REASON].isna()] != NOT_SHIPPED).any()
    return OrderLines(
        rows=rows,
        daily=daily.astype(np.int64),
        ship_options=ship_options,
        available_columns=table.available_columns,
        categories=categories,
        shipments=shipments if has_ship_days else None,
    )


def read_future_orders(table: InputTable, zips: ZipTable, validator: InputValidator) -> OrderLines:
    """Read `future_orders`. A line with an unknown zip is valid, and goes unfulfilled."""
    table = _reject_repeats(table.transform(partial(_encode_lines, zips=zips)), FUTURE_DAYS)
    rows = validator.validate_table(table)
    ship_options, categories = _summarize_keys(table, validator)
    daily = _select_valid_groups(table, FUTURE_DAYS).rename(columns={"row_count": "line_count"})
    return OrderLines(
        rows=select_columns(rows, LINE_COLUMNS),
        daily=daily.astype(np.int64),
        ship_options=ship_options,
        available_columns=table.available_columns,
        categories=categories,
    )


def rewind_orders(orders: pa.Table, origin: int) -> pa.Table:
    """Return the encoded lines of a log as it stood at the start of the epoch day `origin`."""
    has_shipped = pc.less(orders["ship_time"], origin * SECONDS_PER_DAY)
    orders = set_columns(orders, {"ship_time": pc.if_else(has_shipped, orders["ship_time"], None)})
    return orders.filter(pc.field("day") < origin)


def _to_days(seconds: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.divide(seconds, SECONDS_PER_DAY).cast(pa.int32())


def _encode_lines(table: pa.Table, zips: ZipTable) -> pa.Table:
    days = _to_days(table["order_time"])
    seconds = pc.subtract(table["order_time"], pc.multiply(days.cast(pa.int64()), SECONDS_PER_DAY))
    location_indexes = zips.locate(table["zip"])
    # Exports that overlap repeat lines. Without a line_id, a repeat cannot be told from a second, equal line.
    line_hashes = pa.nulls(len(table), pa.int64())
    if table["line_id"].null_count < len(table):
        identity = [
            name
            for name in ("order_id", "line_id", "order_time", "zip", "sku", "units", "fc")
            if name in table.column_names
        ]
        is_skipped = to_mask(table["line_id"].is_null()) | to_mask(pc.equal(table[REASON], REPEAT_REASON))
        line_hashes = pa.array(hash_rows(table.select(identity)), mask=is_skipped)
    columns = {
        "day": days,
        "second_of_day": seconds.cast(pa.int32()),
        "location_index": location_indexes,
        "is_at_centroid": location_indexes >= len(zips.zips),
        "line_hash": line_hashes,
    }
    return set_columns(table, columns)


def _encode_shipments(table: pa.Table, fc_keys: list[str]) -> pa.Table:
    fc_indexes = encode_keys(table["fc"], fc_keys)
    ship_days = _to_days(table["ship_time"])
    is_early = to_mask(pc.less(ship_days, table["day"]))
    # A line whose ship_time is wrong has shipped, and the day of its order is the nearest date that is known.
    has_wrong_time = is_early | to_mask(pc.starts_with(table[REASON], "ship_time"))
    table = reject_rows(table, pc.less(fc_indexes, 0), "fc is not in fcs")
    table = reject_rows(table, pc.equal(table["location_index"], UNKNOWN_LOCATION), "zip is not in zips")
    table = reject_rows(table, is_early, "shipped before it was ordered")
    ship_days = pc.if_else(has_wrong_time, table["day"], ship_days).fill_null(NOT_SHIPPED)
    return set_columns(table, {"fc_index": fc_indexes, "ship_day": ship_days})


def _select_valid_groups(table: InputTable, aggregation: Aggregation) -> pd.DataFrame:
    groups = table.aggregate(aggregation)
    return groups[groups[REASON].isna()].drop(columns=REASON).reset_index(drop=True)


def _reject_repeats(table: InputTable, by_day: Aggregation) -> InputTable:
    table = table.materialize([KEYS, by_day])
    if "line_id" not in table.available_columns:
        return table
    hashed_count = table.aggregate(KEYS).hashed_count.sum()
    if table.rows.count_distinct("line_hash", hashed_count) == hashed_count:
        return table
    # Of a line's copies, a valid one is kept, and among those the one from the latest export: the one that shipped.
    preference = [F.col(REASON).asc_nulls_first()]
    if "ship_time" in table.available_columns:
        preference.append(F.col("ship_time").desc_nulls_last())
    tie_breakers = sorted(table.available_columns)

    def mark_repeats(frame: DataFrame) -> DataFrame:
        hashed = frame.where(F.col("line_hash").isNotNull())
        copy_number = F.row_number().over(Window.partitionBy("line_hash").orderBy(*preference, *tie_breakers))
        marked = hashed.withColumn(REASON, F.when(copy_number > 1, REPEAT_REASON).otherwise(F.col(REASON)))
        return marked.union(frame.where(F.col("line_hash").isNull()))

    return table.query(mark_repeats).materialize([KEYS, by_day])


def _reject_isolated_days(table: InputTable) -> InputTable:
    line_counts = _select_valid_groups(table, LOGGED_DAYS).astype({"day": int}).groupby("day").row_count.sum()
    isolated_days = pa.array(find_isolated_days(line_counts) if len(line_counts) else [], pa.int32())
    if not len(isolated_days):
        return table

    def reject_days(batch: pa.Table) -> pa.Table:
        return reject_rows(batch, pc.is_in(batch["day"], isolated_days), ISOLATED_DATE_REASON)

    return table.transform(reject_days).materialize([KEYS, LOGGED_DAYS])


def _summarize_keys(table: InputTable, validator: InputValidator) -> tuple[dict[str, str], frozenset[str]]:
    """Return the ship options and the categories, and warn of what is approximated."""
    groups = _select_valid_groups(table, KEYS)
    ship_options = find_display_names(groups, "ship_option", "ship_option_name")
    check_limit("ship options", len(ship_options), f"check that ship_option in {table.name} is a shipping speed")
    if centroid_count := int(groups.row_count[groups.is_at_centroid].sum()):
        validator.counts[f"{table.name} at the centre of their zip3"] = centroid_count
        validator.warnings.add(
            f"{centroid_count:,} lines of {table.name} have a zip that is not listed, and stand at its area's centre."
        )
    if "units" not in table.available_columns:
        unused_names = ", ".join(table.unused_columns[:MAX_LISTED_COLUMNS])
        validator.warnings.add(
            f"{table.name} has no units column, so each line counts as one unit."
            + (f" Its columns {unused_names} are not used." if unused_names else "")
        )
    return ship_options, frozenset(groups.category.dropna())
