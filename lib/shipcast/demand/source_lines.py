"""Bring a bounded sample of the log's lines to the driver, for generated orders to be drawn from."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.engine.hashing import hash_columns, to_unit_interval
from shipcast.inputs.batches import set_columns
from shipcast.inputs.items import Catalogue
from shipcast.inputs.orders import LINE_COLUMNS, OrderLines

POOL_DAYS = 56
MAX_POOL_LINES = 2_000_000
# A sparse log's pool goes further back, up to a year, until it has this many lines.
MIN_POOL_LINES = 200
MAX_POOL_DAYS = 364


def select_pool_days(order_log: OrderLines, ordinary_days: np.ndarray) -> np.ndarray:
    """Return the latest of `ordinary_days`, which are complete and hold no event or spike."""
    line_counts = order_log.daily.groupby("day").line_count.sum().reindex(ordinary_days, fill_value=0).to_numpy()
    later_line_counts = line_counts[::-1].cumsum()[::-1] - line_counts
    ages = ordinary_days[-1] - ordinary_days
    is_needed = (later_line_counts < MIN_POOL_LINES) & (ages < MAX_POOL_DAYS)
    return ordinary_days[(ages < POOL_DAYS) | is_needed | (later_line_counts == 0)]


def sample_lines(
    order_log: OrderLines, catalogue: Catalogue, days: np.ndarray, max_lines: int, seed: int
) -> pd.DataFrame:
    """Return whole orders from `days`, with `order_hash`, and with `item_category` from the line or from `items`."""
    line_count = order_log.daily.line_count[order_log.daily.day.isin(days)].sum()
    sample_orders = partial(_sample_orders, days, max_lines / max(line_count, 1), seed)
    table = order_log.rows.transform(sample_orders).collect()
    categories = pc.coalesce(table["category"], catalogue.find_categories(table["sku"]))
    table = table.append_column("item_category", categories)
    return table.to_pandas(types_mapper={pa.string(): pd.StringDtype("pyarrow"), pa.bool_(): pd.BooleanDtype()}.get)


def _sample_orders(days: np.ndarray, fraction: float, seed: int, lines: pa.Table) -> pa.Table:
    is_sampled = np.isin(lines["day"].to_numpy(), days)
    if fraction < 1 and is_sampled.any():
        is_sampled &= to_unit_interval(hash_columns(lines["order_id"])) < fraction
    lines = lines.select(LINE_COLUMNS).filter(is_sampled)
    hashes = {
        "order_hash": hash_columns(np.full(len(lines), seed).astype(np.int32), lines["order_id"], lines["day"]),
        "line_hash": hash_columns(*lines.select(["line_id", "sku", "second_of_day", "units"]).columns),
    }
    return set_columns(lines.drop_columns(["order_id", "line_id"]), hashes)
