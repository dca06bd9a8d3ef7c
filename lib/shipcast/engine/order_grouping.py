"""Give each line what it needs to know of its order's other lines, which are simulated in other buckets.

A bucket's ledger knows only its own SKUs, so the holders of a basket's other SKUs come from the snapshot in force.
Lines first pass through their SKU's bucket, which adds those holders, and then through their order's group.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.engine.hashing import hash_columns
from shipcast.engine.key_index import ensure_row_count
from shipcast.engine.periods import read_bucket
from shipcast.engine.rows import Block, EventType, to_rows
from shipcast_models.inference.basket_terms import MATES

# The label of blocks with `order_hash` and `policy_mode`.
MODES = "modes"
BITS_PER_WORD = 64
# A line's note is its SKU's hash, its hazmat flag, and then one bit for each FC that holds the SKU.
NOTE_HEADER_WORDS = 2


def count_note_words(fc_count: int) -> int:
    return NOTE_HEADER_WORDS + -(-fc_count // BITS_PER_WORD)


def add_holder_notes(
    blocks: Iterator[Block], resets: np.ndarray | None, first_day: int, fc_count: int
) -> Iterator[pa.Table]:
    """Yield a bucket's lines with their `note`. `resets`, shape (days, fcs), is None if stock is unlimited."""
    skus, days = read_bucket(blocks)
    is_held = np.zeros((0, BITS_PER_WORD * (count_note_words(fc_count) - NOTE_HEADER_WORDS)), bool)
    next_day_index = 0
    for day in days:
        rows = {}
        if day.lines is not None:
            rows = skus.add_attributes(to_rows(day.lines.select({"sku", "hazmat"} & set(day.lines.column_names))))
        is_held = ensure_row_count(is_held, len(skus), resets is None)
        if resets is not None:
            is_held[:, np.flatnonzero(resets[next_day_index : day.epoch_day - first_day + 1].any(axis=0))] = False
            next_day_index = day.epoch_day - first_day + 1
        if snapshot := day.stock_events.get(EventType.SNAPSHOT):
            has_stock = snapshot["is_counted"] & (snapshot["units"] >= 1)
            is_held[snapshot["sku_index"][has_stock], snapshot["fc_index"][has_stock]] = True
        if day.lines is not None:
            words = np.packbits(is_held[rows["sku_index"]], axis=1, bitorder="little").view(np.int64)
            notes = np.column_stack([rows["sku"], rows["hazmat"], words])
            yield day.lines.append_column("note", pa.FixedSizeListArray.from_arrays(notes.ravel(), notes.shape[1]))


def complete_orders(blocks: Iterator[Block]) -> pa.Table | None:
    """Return a group of whole orders with `policy_mode`, `line_id`, `position` and `mates`, as far as they apply."""
    tables_by_label: dict[bool, list[pa.Table]] = {True: [], False: []}
    for block in blocks:
        tables_by_label[block.label == MODES].append(block.table)
    if not tables_by_label[False]:
        return None
    lines = pa.concat_tables(tables_by_label[False]).combine_chunks()
    if tables_by_label[True]:
        modes = pa.concat_tables(tables_by_label[True])
        mode_rows = pc.index_in(lines["order_hash"], modes["order_hash"].combine_chunks())
        lines = lines.append_column("policy_mode", modes["policy_mode"].take(mode_rows))
    if "line_id" in lines.column_names:
        lines = _number_lines(lines)
    if "note" in lines.column_names:
        lines = _add_mates(lines)
    return lines.drop_columns("order_hash")


def _rank_within_groups(groups: np.ndarray, *keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the order of the rows by group and `keys`, and in that order each one's position and group size."""
    order = np.lexsort((*reversed(keys), groups))
    starts = np.flatnonzero(np.append(True, np.diff(groups[order]) != 0))
    sizes = np.diff(starts, append=len(order))
    return order, np.arange(len(order)) - np.repeat(starts, sizes), np.repeat(sizes, sizes)


def _number_lines(lines: pa.Table) -> pa.Table:
    """Give a line without `line_id` its number within its order."""
    names = ("order_hash", "day", "second_of_day", "sku_rank", "location_index", "units", "option")
    columns = to_rows(lines.select([name for name in names if name != "sku_rank"]))
    columns["sku_rank"] = pc.rank(lines["sku_name"].fill_null(""), tiebreaker="min").to_numpy()
    order, positions, _ = _rank_within_groups(*(columns[name] for name in names))
    lines = lines.take(order)
    line_ids = pc.coalesce(lines["line_id"], pa.array(positions + 1).cast(pa.string()))
    return lines.drop_columns("line_id").append_column("line_id", line_ids)


def _add_mates(lines: pa.Table) -> pa.Table:
    """Replace `note` by the line's `position` in its basket, and `mates`: the notes of the basket's first lines."""
    notes = lines["note"].combine_chunks().flatten().to_numpy().reshape(len(lines), -1)
    baskets = hash_columns(lines["order_hash"], lines["day"], lines["location_index"])
    holder_counts = np.bitwise_count(notes[:, NOTE_HEADER_WORDS:].view(np.uint64)).sum(axis=1)
    order, positions, sizes = _rank_within_groups(baskets, holder_counts, notes[:, 0], lines["draw"].to_numpy())
    mate_counts = np.where(sizes > 1, sizes.clip(max=MATES), 0)
    offsets = np.append(0, mate_counts.cumsum())
    mate_rows = np.repeat(np.arange(len(order)) - positions - offsets[:-1], mate_counts) + np.arange(offsets[-1])
    mates = pa.ListArray.from_arrays((offsets * notes.shape[1]).astype(np.int32), notes[order[mate_rows]].ravel())
    lines = lines.drop_columns("note").take(order)
    return lines.append_column("position", pa.array(positions, pa.int32())).append_column("mates", mates)
