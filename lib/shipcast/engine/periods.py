"""Unpack a bucket's blocks into its SKUs and its days."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, groupby, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shipcast.engine.rows import ITEMS, SCORES, STOCK, Block, EventType, Rows, to_rows
from shipcast.engine.skus import SkuTable

DRAW_BITS = 40


class Day(NamedTuple):
    """A day's rows, with the columns as they were staged. Events have `sku_index` in place of `sku`.

    Attributes:
        scores: From an earlier pass, by the index of the slice's first line.
    """

    epoch_day: int
    stock_events: dict[EventType, Rows]
    lines: pa.Table | None
    scores: dict[int, np.ndarray]


def build_score_block(bucket: int, period: int, epoch_day: int, start_index: int, scores: np.ndarray) -> Block:
    metadata = {"day": str(epoch_day), "start_index": str(start_index)}
    return Block(SCORES, bucket, period, pa.table({"score": scores}, metadata=metadata))


def read_bucket(blocks: Iterator[Block]) -> tuple[SkuTable, Iterator[Day]]:
    """Return the bucket's SKUs, and the days that have any rows. One period is in memory at a time."""
    item_tables = []
    for block in blocks:
        if block.label != ITEMS:
            blocks = chain([block], blocks)
            break
        item_tables.append(block.table)
    skus = SkuTable(pa.concat_tables(item_tables) if item_tables else None)
    periods = groupby(blocks, lambda block: block.sequence)
    return skus, (day for _, period_blocks in periods for day in _split_period(list(period_blocks), skus))


def _split_period(blocks: list[Block], skus: SkuTable) -> Iterator[Day]:
    stock_tables = [block.table for block in blocks if block.label == STOCK]
    line_tables = [block.table for block in blocks if block.label not in (STOCK, SCORES)]
    scores_by_day: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for table in (block.table for block in blocks if block.label == SCORES):
        metadata = table.schema.metadata
        scores_by_day[int(metadata[b"day"])][int(metadata[b"start_index"])] = table["score"].to_numpy()
    stock_by_day = _split_events(pa.concat_tables(stock_tables), skus) if stock_tables else {}
    blocks.clear()
    stock_tables.clear()
    lines = pa.concat_tables(line_tables).combine_chunks() if line_tables else None
    indexes_by_day = {} if lines is None else dict(_group_rows(lines["day"].to_numpy()))
    for day in sorted(stock_by_day.keys() | indexes_by_day.keys()):
        day_lines = None
        if lines is not None and day in indexes_by_day:
            day_lines = lines.take(_sort_day(lines, indexes_by_day[day]))
        yield Day(day, stock_by_day.pop(day, {}), day_lines, scores_by_day.pop(day, {}))


def _split_events(events: pa.Table, skus: SkuTable) -> dict[int, dict[EventType, Rows]]:
    keys = events["day"].to_numpy() * len(EventType) + events["event_type"].to_numpy()
    sku_index = skus.add_keys(events["sku"].to_numpy())
    events = events.drop_columns(["day", "event_type", "sku"]).combine_chunks()
    events_by_day: dict[int, dict[EventType, Rows]] = defaultdict(dict)
    for key, row_indexes in _group_rows(keys):
        day, event_type = divmod(key, len(EventType))
        events_by_day[day][EventType(event_type)] = to_rows(events.take(row_indexes)) | {
            "sku_index": sku_index[row_indexes]
        }
    return events_by_day


def _group_rows(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each key, in ascending order, with its row indexes. The keys must span fewer than 65,536 values."""
    lowest = int(keys.min())
    relative_keys = (keys - lowest).astype(np.uint16)
    order = np.argsort(relative_keys, kind="stable")
    offsets = np.append(0, np.bincount(relative_keys).cumsum()).tolist()
    for key, (start, stop) in enumerate(pairwise(offsets), lowest):
        if stop > start:
            yield key, order[start:stop]


def _sort_day(lines: pa.Table, indexes: np.ndarray) -> np.ndarray:
    """Sort by time, and ties by the draw, so that the order does not depend on how the input was divided.

    Lines without a draw do not affect each other. They go by location, which keeps lookups in the CPU's cache.
    """
    if "draw" not in lines.column_names:
        return indexes[np.argsort(lines["location_index"].to_numpy()[indexes].astype(np.uint16), kind="stable")]
    seconds = lines["second_of_day"].to_numpy()[indexes].astype(np.int64)
    draws = (lines["draw"].to_numpy()[indexes] >> (64 - DRAW_BITS)) & (2**DRAW_BITS - 1)
    return indexes[np.argsort(seconds << DRAW_BITS | draws)]
