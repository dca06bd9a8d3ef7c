"""Encode logged lines, and replay a bucket of them against its stock. Tasks run this, without torch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shipcast.engine.candidates import get_required_stock
from shipcast.engine.hashing import hash_columns
from shipcast.engine.key_index import ensure_row_count
from shipcast.engine.periods import read_bucket
from shipcast.engine.positions import NO_POSITION, PositionLists, StockPositions
from shipcast.engine.rows import Block, EventType, Rows, take, to_rows
from shipcast.inputs.batches import merge_batches, set_columns
from shipcast.inputs.encoding import LineStager
from shipcast_models.inference.compilation import compile_function
from shipcast_models.inference.line_encoder import SIZES
from shipcast_models.inference.stock_levels import IN_STOCK, RAN_OUT, get_stock_level

# A replayed cell is one byte: the state in its low bits, and the stock level in the others.
STATE_BIT_COUNT = 2
SAMPLING_MODULUS = 2**30
SAMPLE_SCHEMA = pa.schema(
    [(name, pa.int64()) for name in ("order", "draw", "sku", "category_hash")]
    + [
        (name, pa.int32())
        for name in ("day", "second_of_day", "location_index", "option", "category", "fc_index", "hazmat", "ship_day")
    ]
    + [(name, pa.float32()) for name in ("units", *SIZES)]
)


@dataclass(frozen=True)
class LoggedLineStager:
    """Samples whole orders from `first_day`. The other lines are kept from `first_counted_day`, to use up stock."""

    stager: LineStager
    fraction: float
    first_day: int
    first_counted_day: float

    def encode_lines(self, lines: pa.Table) -> pa.Table:
        orders = hash_columns(lines["order_id"])
        seeds = np.full(len(lines), self.stager.seed).astype(np.int32)
        is_sampled = hash_columns(orders, seeds) % SAMPLING_MODULUS < self.fraction * SAMPLING_MODULUS
        days = lines["day"].to_numpy()
        is_kept = (days >= self.first_day) & (is_sampled | (days >= self.first_counted_day))
        lines = set_columns(lines, {"order": orders, "is_sampled": is_sampled})
        if not is_kept.all():
            lines = lines.filter(is_kept)
        columns = {name: lines[name] for name in ("order", "is_sampled", "fc_index", "ship_day")}
        columns["draw"] = hash_columns(*lines.select(["order_id", "line_id", "sku", "units", "fc_index"]).columns)
        return set_columns(self.stager.encode_lines(lines), columns)


@dataclass(frozen=True)
class ReplayTask:
    """Returns the sampled lines in SAMPLE_SCHEMA, with `cells`. Without `snapshot_days`, every FC is in stock."""

    fc_count: int
    snapshot_days: np.ndarray | None

    def __call__(self, bucket: int, blocks: Iterator[Block]) -> Iterator[Block]:
        for sequence, table in enumerate(merge_batches(self._replay_days(blocks))):
            yield Block("", bucket, sequence, table.combine_chunks())

    def _replay_days(self, blocks: Iterator[Block]) -> Iterator[pa.Table]:
        skus, days = read_bucket(blocks)
        stock = _ReplayedStock(self.fc_count)
        for day in days:
            if self.snapshot_days is not None:
                stock.apply_events(int(np.searchsorted(self.snapshot_days, day.epoch_day, "right")), day.stock_events)
            if day.lines is None:
                continue
            rows = skus.add_attributes(to_rows(day.lines))
            if self.snapshot_days is None:
                cells = np.full((rows["is_sampled"].sum(), self.fc_count), IN_STOCK, np.uint8)
            else:
                cells = stock.replay_lines(rows, len(skus))
            rows = take(rows, rows["is_sampled"])
            columns = {name: rows.get(name, np.full(len(cells), np.nan)) for name in SAMPLE_SCHEMA.names}
            columns = {field.name: columns[field.name].astype(field.type.to_pandas_dtype()) for field in SAMPLE_SCHEMA}
            yield pa.table(columns | {"cells": pa.FixedSizeListArray.from_arrays(cells.ravel(), self.fc_count)})


class _ReplayedStock:
    def __init__(self, fc_count: int) -> None:
        self._positions = StockPositions(fc_count)
        self._lists: PositionLists | None = None
        self._snapshot_index = -1
        # By position: the snapshot in force plus receipts since, and that less what the log shipped.
        self._units = np.zeros((1, 2))

    def apply_events(self, snapshot_index: int, events: dict[EventType, Rows]) -> None:
        if snapshot_index != self._snapshot_index:
            self._snapshot_index = snapshot_index
            self._units[:] = 0
        for rows in events.values():
            position_index = self._positions.add(rows["sku_index"], rows["fc_index"])
            self._units = ensure_row_count(self._units, len(self._positions)).clip(0)
            self._units += np.bincount(position_index, rows["units"], len(self._units))[:, None]
            self._lists = None

    def replay_lines(self, rows: Rows, sku_count: int) -> np.ndarray:
        """Return the sampled lines' cells, in shape (lines, fcs), and subtract every line from the stock."""
        positions = self._positions
        if self._lists is None or len(self._lists.offsets) <= sku_count:
            self._lists = positions.list_by_sku(np.arange(len(positions)) != NO_POSITION, sku_count)
        cells = np.zeros((rows["is_sampled"].sum(), positions.fc_count), np.uint8)
        shipping_positions = positions.find(rows["sku_index"], rows["fc_index"])
        columns = (rows[name] for name in ("sku_index", "units", "second_of_day", "is_sampled"))
        _replay_lines(self._units, self._lists, shipping_positions, cells, *columns)
        return cells


@compile_function()
def _replay_lines(
    stock: np.ndarray,
    lists: PositionLists,
    shipping_positions: np.ndarray,
    cells: np.ndarray,
    sku_index: np.ndarray,
    units: np.ndarray,
    second_of_day: np.ndarray,
    is_sampled: np.ndarray,
) -> None:
    shipped_count = 0
    for row, line in enumerate(np.flatnonzero(is_sampled)):
        # Lines of the same second may be one order, whose other choices would reveal this one.
        while second_of_day[shipped_count] < second_of_day[line]:
            stock[shipping_positions[shipped_count], 1] -= units[shipped_count]
            shipped_count += 1
        required_units = get_required_stock(units[line], False)
        for entry in range(lists.offsets[sku_index[line]], lists.offsets[sku_index[line] + 1]):
            on_hand, remaining_units = stock[lists.position_index[entry]]
            if on_hand >= required_units:
                state = IN_STOCK if remaining_units >= required_units else RAN_OUT
                cells[row, lists.fc_index[entry]] = state | get_stock_level(on_hand, units[line]) << STATE_BIT_COUNT
    for index in range(shipped_count, len(sku_index)):
        stock[shipping_positions[index], 1] -= units[index]
