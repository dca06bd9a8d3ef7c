"""Give each row the attributes of its SKU."""

from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shipcast.inputs.rows import Rows, select_columns
from shipcast.inputs.tables import InputTable
from shipcast.inputs.validator import InputValidator
from shipcast.schema.inputs import ITEM_COLUMNS
from shipcast.schema.limits import check_limit

ITEM_NAMES = [column.name for column in ITEM_COLUMNS]
MAX_BROADCAST_SKUS = 500_000


@dataclass(frozen=True)
class Catalogue:
    # `sku` and ITEM_NAMES. A SKU may have several rows.
    rows: Rows | None = None
    available_columns: frozenset[str] = frozenset()
    categories: frozenset[str] = frozenset()
    sku_count: int = 0
    has_repeats: bool = False

    def add_attributes(self, rows: DataFrame) -> DataFrame:
        """Fill the item columns that `rows` leave empty."""
        if self._items is None:
            return rows
        joined = rows.join(self._items, F.xxhash64("sku") == F.col("item_sku"), "left")
        filled = joined.withColumns({name: F.coalesce(name, f"item_{name}") for name in ITEM_NAMES})
        return filled.drop(*self._items.columns)

    def find_categories(self, skus: pa.ChunkedArray) -> pa.ChunkedArray:
        """Return each SKU's category, or null. Only those SKUs' rows come to the driver."""
        if self.rows is None or not self.categories:
            return pa.chunked_array([pa.nulls(len(skus), pa.string())])
        is_requested = pc.field("sku").isin(skus.unique().drop_null())
        items = self.rows.transform(methodcaller("filter", is_requested)).aggregate(
            ["sku"], {"key": ("category", "max")}
        )
        return pa.array(items.key, pa.string()).take(pc.index_in(skus, pa.array(items.sku, pa.string())))

    @cached_property
    def _items(self) -> DataFrame | None:
        """One row for each SKU's hash, with "item_" before each name."""
        if self.rows is None:
            return None
        items = self.rows.frame
        if self.has_repeats:
            items = items.groupBy("sku").agg(*(F.max(name).alias(name) for name in ITEM_NAMES))
        items = items.withColumn("sku", F.xxhash64("sku")).toDF(*(f"item_{name}" for name in items.columns))
        return F.broadcast(items) if self.sku_count <= MAX_BROADCAST_SKUS else items


def read_catalogue(table: InputTable | None, validator: InputValidator) -> Catalogue:
    if table is None:
        return Catalogue()
    validator.validate_table(table)
    # A row with an invalid weight must not lose its hazmat flag, so the valid values of a rejected row are used.
    rows = validator.tables[table.name].rows.filter_nulls("sku", keep_nulls=False)
    sku_count = rows.count_distinct("sku", validator.counts[table.name])
    check_limit("SKUs", sku_count)
    groups = rows.aggregate(["category"], {})
    if repeat_count := int(groups.row_count.sum()) - sku_count:
        validator.warnings.add(
            f"items repeats a SKU in {repeat_count:,} rows. Where they disagree, the largest size is used, and hazmat "
            "if any says so."
        )
    return Catalogue(
        rows=select_columns(rows, ["sku", *ITEM_NAMES]),
        available_columns=table.available_columns,
        categories=frozenset(groups.category.dropna()),
        sku_count=sku_count,
        has_repeats=repeat_count > 0,
    )
