"""Gather, in one task, its part of the tables that are too large for the driver."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from shipcast.engine.allocation import Allocation
from shipcast.engine.lanes import Labels, Lanes
from shipcast.engine.order_batch import OrderBatch
from shipcast.engine.rows import Block, Rows
from shipcast_models.inference.kernel import Scored


def get_output_label(output: str, scenario: str) -> str:
    return f"{output}/{scenario}"


class Details:
    """One scenario's details in one bucket. The group of a weekly table's block is its week."""

    def __init__(self, scenario: str, bucket: int, tables: Iterable[str], labels: Labels) -> None:
        self._scenario = scenario
        self._bucket = bucket
        self._tables = set(tables)
        self._lanes = Lanes(labels)
        self._sku_units: pa.Table | None = None

    def add(self, rows: Rows, batch: OrderBatch, allocation: Allocation, scored: Scored) -> Iterator[Block]:
        if "lane_flow" in self._tables:
            self._lanes.add_pairs(rows, batch, allocation.units, scored.km, scored.in_region)
        if "sku_drain" in self._tables:
            self._add_sku_units(rows, batch, allocation.units)
        if "order_scores" in self._tables:
            yield self._build_block("order_scores", self._bucket, _build_order_scores(rows, batch, allocation))

    def close_week(self, week: int) -> Iterator[Block]:
        if self._sku_units is not None:
            yield self._build_block("sku_drain", week, self._sku_units)
            self._sku_units = None
        if len(lane_sums := self._lanes.take_sums()):
            yield self._build_block("lane_flow", week, lane_sums)

    def _build_block(self, output: str, group: int, table: pa.Table) -> Block:
        return Block(get_output_label(output, self._scenario), group, self._bucket, table)

    def _add_sku_units(self, rows: Rows, batch: OrderBatch, units: np.ndarray) -> None:
        pair_index = np.flatnonzero(units > 0)
        line_index = batch.line_index[pair_index]
        table = pa.table(
            {
                "hash": rows["sku"][line_index],
                "fc_index": batch.fc_index[pair_index],
                "sku": pa.array(rows["sku_name"], pa.string()).take(line_index),
                "expected_units": units[pair_index],
            }
        )
        if self._sku_units is not None:
            table = pa.concat_tables([self._sku_units, table])
        groups = table.group_by(["hash", "fc_index"], use_threads=False)
        summed = groups.aggregate([("sku", "min"), ("expected_units", "sum")])
        summed = summed.rename_columns({"sku_min": "sku", "expected_units_sum": "expected_units"})
        self._sku_units = summed.select(table.column_names)


def _build_order_scores(rows: Rows, batch: OrderBatch, allocation: Allocation) -> pa.Table:
    line_index = batch.line_index
    units = allocation.units
    if allocation.draw_probabilities.any():
        # The draw keeps the ledger in whole lines. It does not make the line's FC certain.
        is_drawn = np.bincount(line_index, allocation.draw_probabilities)[line_index] > 0
        units = np.where(is_drawn, allocation.draw_probabilities * np.bincount(line_index, units)[line_index], units)
    pair_index = np.flatnonzero(units > 0)
    line_index = line_index[pair_index]
    keys = {
        "order_id": pa.array(rows["order_id"], pa.string()).take(line_index),
        "line_id": pa.array(rows["line_id"], pa.string()).take(line_index),
        "line": rows["number"][line_index],
        "fc_index": batch.fc_index[pair_index],
    }
    total_multipliers = np.bincount(rows["number"], batch.multiplier)[rows["number"]]
    table = pa.table(keys | {"p": units[pair_index] / (batch.units * total_multipliers)[line_index]})
    # A line that is moved in part to another ship option is two rows here, whose probabilities add up.
    table = table.group_by(list(keys), use_threads=False).aggregate([("p", "sum")])
    return table.rename_columns({"p_sum": "probability"})
