"""Copy an order's values to its later lines, where an export writes them on the first line only."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.inputs.batches import set_columns, to_mask

# An optional column that is empty on this many later lines, and filled on none, is not so by chance.
MIN_LATER_LINES = 10
# An order-level column is filled on at most this fraction of the later lines.
MAX_FILLED_FRACTION = 0.02


def _find_filled(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_string(column.type):
        return to_mask(pc.not_equal(pc.utf8_trim_whitespace(column), ""))
    return ~to_mask(pc.is_null(column, nan_is_null=True))


def _number_orders(order_ids: pa.ChunkedArray) -> np.ndarray:
    """Return an order index for each row. A row without an id is an order of its own."""
    indexes = pc.fill_null(order_ids.combine_chunks().dictionary_encode().indices, 0).to_numpy()
    return np.where(_find_filled(order_ids), indexes, len(order_ids) + np.arange(len(order_ids)))


def fill_order_ids(raw: pa.Table, order_id: str, order_time: str, sku: str) -> pa.Table:
    """Give a row with a SKU, but neither an id nor a time, the id of the row above it, as merged cells imply."""
    if not (raw[order_id].null_count and raw[order_time].null_count):
        return raw
    is_later_line = ~_find_filled(raw[order_id]) & ~_find_filled(raw[order_time]) & _find_filled(raw[sku])
    source_indexes = np.maximum.accumulate(np.where(is_later_line, 0, np.arange(len(raw))))
    return set_columns(raw, {order_id: raw[order_id].take(source_indexes)})


@dataclass(frozen=True)
class FirstLineLayout:
    """The raw columns that an export fills on one line of each order."""

    order_id: str
    names: list[str]
    # Required columns among `names`. If there are any, only a row that lacks one of them is a later line.
    markers: list[str]

    def fill_later_lines(self, raw: pa.Table) -> pa.Table:
        """Fill the later lines' empty cells from another line of their order. `raw` holds whole orders."""
        order_indexes = _number_orders(raw[self.order_id])
        row_indexes = np.arange(len(raw))
        is_later_line = _find_incomplete(raw, self.markers) if self.markers else True
        columns = {}
        for name in self.names:
            is_filled = _find_filled(raw[name])
            source_by_order = np.zeros(2 * len(raw), np.int64)
            source_by_order[order_indexes] = row_indexes
            source_by_order[order_indexes[is_filled]] = row_indexes[is_filled]
            columns[name] = raw[name].take(
                np.where(~is_filled & is_later_line, source_by_order[order_indexes], row_indexes)
            )
        return set_columns(raw, columns)


def _find_incomplete(raw: pa.Table, names: Sequence[str]) -> np.ndarray:
    return ~np.logical_and.reduce([_find_filled(raw[name]) for name in names])


def find_first_line_layout(
    raw: pa.Table, order_id: str, candidates: Sequence[str], required: Collection[str]
) -> FirstLineLayout | None:
    """Find the `candidates` that are filled on an order's first line and empty on its later ones.

    A column in `required`, such as the zip, is never empty by intent, so it marks the later lines. Without such a
    mark, a column must be filled on at most one line of every order.
    """
    filled_by_name = {name: is_filled for name in candidates if not (is_filled := _find_filled(raw[name])).all()}
    if not filled_by_name:
        return None
    order_indexes = _number_orders(raw[order_id])
    filled_counts = {
        name: np.bincount(order_indexes, is_filled)[order_indexes] for name, is_filled in filled_by_name.items()
    }
    is_fillable = {name: ~is_filled & (filled_counts[name] > 0) for name, is_filled in filled_by_name.items()}
    markers = [name for name in filled_by_name if name in required and is_fillable[name].any()]
    if markers:
        is_later_line = np.logical_or.reduce([is_fillable[name] for name in markers])
        names = [
            name
            for name, is_filled in filled_by_name.items()
            if name in markers or (is_fillable[name].any() and is_filled[is_later_line].mean() <= MAX_FILLED_FRACTION)
        ]
    else:
        names = [
            name
            for name in filled_by_name
            if is_fillable[name].sum() >= MIN_LATER_LINES and filled_counts[name].max() == 1
        ]
    return FirstLineLayout(order_id, names, markers) if names else None
