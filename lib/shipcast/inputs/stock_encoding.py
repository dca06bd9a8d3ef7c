"""The Arrow functions that turn inventory, receipts and logged shipments into stock events."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.engine.hashing import hash_columns
from shipcast.engine.rows import EventType
from shipcast.inputs.batches import encode_keys

DAY = pc.field("day")
UNITS = pc.field("units")


class EventRule(NamedTuple):
    """The rows that meet `condition` become events, with their units times `factor`.

    Attributes:
        is_dated: Whether a row after the first day keeps its date. All others apply on the first day.
        is_counted: Whether the rows are a snapshot's own, and not corrections to it.
    """

    event_type: EventType
    condition: pc.Expression
    factor: float = 1
    is_dated: bool = False
    is_counted: bool = False
    snapshot_index: int = 0


def is_on(days: np.ndarray) -> pc.Expression:
    return DAY.isin(pa.array(days, pa.int32()))


def encode_events(rules: list[EventRule], fc_keys: list[str], first_day: int, table: pa.Table) -> pa.Table:
    """Scenarios may open one name in several locations, and then each of them gets its rows."""
    repeated_fcs = [(index, fc_keys.index(key)) for index, key in enumerate(fc_keys) if key in fc_keys[:index]]
    parts = []
    for rule in rules:
        rows = table.filter(rule.condition)
        first_indexes = encode_keys(rows["key"], fc_keys).to_numpy()
        parts.append(_build_events(rule, rows, first_indexes, first_day).filter(first_indexes >= 0))
        for fc_index, first_index in repeated_fcs:
            copies = _build_events(rule, rows, np.full(len(rows), fc_index, np.int32), first_day)
            parts.append(copies.filter(first_indexes == first_index))
    return pa.concat_tables(parts)


def sum_shipments(rules: list[EventRule], first_day: int, lines: pa.Table) -> pa.Table:
    parts = []
    for rule in rules:
        rows = lines.select(["day", "sku", "fc_index", "units"]).filter(rule.condition)
        sums = rows.group_by(["sku", "fc_index"], use_threads=False).aggregate([("units", "sum")])
        sums = sums.rename_columns({"units_sum": "units"}).append_column("day", [np.full(len(sums), first_day)])
        parts.append(_build_events(rule, sums, sums["fc_index"].to_numpy(), first_day))
    return pa.concat_tables(parts)


def _build_events(rule: EventRule, rows: pa.Table, fc_index: np.ndarray, first_day: int) -> pa.Table:
    days = rows["day"].to_numpy()
    units = days if rule.event_type == EventType.NEAR_RECEIPT else rule.factor * rows["units"].to_numpy()
    return pa.table(
        {
            "day": (np.maximum(days, first_day) if rule.is_dated else np.full(len(rows), first_day)).astype(np.int32),
            "event_type": np.full(len(rows), rule.event_type, np.int8),
            "sku": hash_columns(rows["sku"]),
            "fc_index": fc_index.astype(np.int32),
            "units": units.astype(float),
            "is_counted": np.full(len(rows), rule.is_counted),
            "snapshot_index": np.full(len(rows), rule.snapshot_index, np.int8),
        }
    )
