"""Read the inventory and the receipts."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from shipcast.errors import InputError
from shipcast.inputs.batches import encode_keys, set_columns
from shipcast.inputs.rows import DistributedRows, Rows
from shipcast.inputs.tables import ROW_HASH, InputTable
from shipcast.inputs.validation import reject_rows
from shipcast.inputs.validator import InputValidator
from shipcast.schema.limits import check_limit
from shipcast.warning_log import WarningLog

# If at least this many different rows of a snapshot all repeat equally often, it was exported that many times.
MIN_ROWS_SHOWING_OVERLAP = 3
# Two equal rows may be one that was exported twice. This many are pallets or bins.
MIN_ITEMIZED_REPEATS = 3


@dataclass(frozen=True)
class StockRows:
    # day, key (the FC's), sku and units.
    table: Rows
    # The `row_count` of each `day` and `key`.
    dates: pd.DataFrame

    @property
    def rows(self) -> DataFrame:
        return self.table.frame


@dataclass(frozen=True)
class Stock:
    inventory: StockRows
    receipts: StockRows | None
    # In all snapshots together.
    sku_count: int

    def list_snapshot_days(self, fc_keys: pd.Series) -> np.ndarray:
        dates = self.inventory.dates
        return np.unique(dates.day[dates.key.isin(fc_keys)].to_numpy(int))


def read_stock(
    inventory: InputTable | None, receipts: InputTable | None, fc_keys: Collection[str], validator: InputValidator
) -> Stock | None:
    """Return None without an inventory."""
    if inventory is None:
        if receipts is not None:
            validator.warnings.add("receipts is not used, because there is no inventory: stock is taken as unlimited.")
        return None
    reject_unknown_fcs = partial(_reject_unknown_fcs, fc_keys=sorted(fc_keys))
    rows = validator.validate_table(inventory.transform(reject_unknown_fcs).transform(_mark_negative_stock))
    row_count = validator.counts[inventory.name]
    sku_count = rows.count_distinct("sku", row_count)
    check_limit("SKUs", sku_count)
    groups = rows.aggregate(["date", "fc"], {"negative_count": ("is_negative", "count")})
    if negative_count := int(groups.negative_count.sum()):
        validator.warnings.add(
            f"{inventory.name} has a negative on_hand in {negative_count:,} rows, taken as no stock."
        )
    if repeat_count := int(groups.row_count.sum()) - rows.count_distinct(ROW_HASH, row_count):
        columns = ["date", "fc", "sku", "on_hand"]
        merged = _merge_equal_rows(rows.frame, inventory.name, repeat_count, validator.warnings).select(columns)
        rows = DistributedRows(merged, rows.storage, rows.sample.select(columns)).materialize()
    snapshots = _to_stock_rows(rows, "on_hand", groups)
    if receipts is None:
        return Stock(snapshots, None, sku_count)
    receipt_rows = validator.validate_table(receipts.transform(reject_unknown_fcs))
    receipt_groups = receipt_rows.aggregate(["date", "fc"], {})
    return Stock(snapshots, _to_stock_rows(receipt_rows, "units", receipt_groups), sku_count)


def _reject_unknown_fcs(table: pa.Table, fc_keys: list[str]) -> pa.Table:
    table = reject_rows(table, pc.less(encode_keys(table["fc"], fc_keys), 0), "fc is not in fcs")
    return table.drop_columns([name for name in ("fc_name", "sku_name") if name in table.column_names])


def _mark_negative_stock(table: pa.Table) -> pa.Table:
    """Add `is_negative`, which is true or null."""
    return set_columns(table, {"is_negative": pc.if_else(pc.less(table["on_hand"], 0), True, None)})


def _select_stock_columns(quantity_column: str, table: pa.Table) -> pa.Table:
    units = table[quantity_column]
    if quantity_column == "on_hand":
        units = pc.max_element_wise(units, 0.0)
    return pa.table({"day": table["date"], "key": table["fc"], "sku": table["sku"], "units": units})


def _to_stock_rows(rows: Rows, quantity_column: str, groups: pd.DataFrame) -> StockRows:
    table = rows.transform(partial(_select_stock_columns, quantity_column))
    return StockRows(table, groups.rename(columns={"date": "day", "fc": "key"})[["day", "key", "row_count"]])


def _merge_equal_rows(frame: DataFrame, input_name: str, repeat_count: int, warnings: WarningLog) -> DataFrame:
    """Decide whether rows that are equal in every column are separate pallets, or one row that was exported again.

    Repeats of a whole snapshot count once. Other repeats add up if the input lists pallets, which shows as a row that
    occurs three times or more, or as rows for one SKU, FC and date that differ in their quantity.
    """
    distinct = frame.groupBy("date", "fc", "sku", "on_hand", ROW_HASH).agg(F.count("*").alias("occurrences"))
    snapshot = Window.partitionBy("date", "fc")
    distinct = distinct.withColumn("fewest", F.min("occurrences").over(snapshot))
    is_overlap = F.bool_and(F.col("occurrences") % F.col("fewest") == 0).over(snapshot)
    is_overlap &= F.count("*").over(snapshot) >= MIN_ROWS_SHOWING_OVERLAP
    # Many equal rows of one quantity for every SKU are full pallets, and not many exports.
    is_overlap &= (F.col("fewest") < MIN_ITEMIZED_REPEATS) | (
        F.min("on_hand").over(snapshot) < F.max("on_hand").over(snapshot)
    )
    export_count = F.when(is_overlap, F.col("fewest")).otherwise(1)
    distinct = distinct.withColumn("copies", (F.col("occurrences") / export_count).cast("long"))
    pairs = distinct.groupBy("date", "fc", "sku").agg(
        F.max("copies").alias("copies"),
        (F.min("on_hand") != F.max("on_hand")).alias("has_quantities"),
        F.sum(F.col("copies") - 1).alias("added_count"),
    )
    shows_pallets = (F.col("copies") >= MIN_ITEMIZED_REPEATS) | ((F.col("copies") > 1) & F.col("has_quantities"))
    is_itemized, added_count = pairs.agg(F.bool_or(shows_pallets), F.sum("added_count")).collect()[0]
    added_count = added_count if is_itemized else 0
    warnings.add(
        f"{repeat_count:,} rows of {input_name} equal another row in every column. {added_count:,} are added up as "
        f"separate pallets, and {repeat_count - added_count:,} are left out as exported twice. To add them all up, "
        "include a column that tells them apart, such as the bin."
    )
    return distinct.withColumn("on_hand", F.col("on_hand") * F.col("copies")) if is_itemized else distinct


def require_skus(input_name: str, available_columns: frozenset[str]) -> None:
    if "sku" not in available_columns:
        raise InputError(
            f"{input_name} has no column 'sku' to look up in inventory: add it, give your name for it under "
            f"[columns.{input_name}], or remove inventory from [inputs]."
        )
