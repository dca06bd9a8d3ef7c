"""A week's units by lane: summed in each bucket, then across buckets into the rows of `lane_flow`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shipcast.engine.key_index import KeyIndex, ensure_row_count
from shipcast.engine.order_batch import OrderBatch
from shipcast.engine.rows import Rows
from shipcast_models.inference.compilation import compile_function

MEASURES = ("units", "unit_km", "in_region_units")
# A softmax gives every lane a trace. One with less than this fraction of its FC's units is folded into the others.
MIN_LANE_FRACTION = 1e-6
EPSILON = 1e-12


@dataclass(frozen=True)
class Labels:
    """What the indexes in a task's output stand for."""

    fcs: list[str]
    options: list[str | None]
    areas: list[str]
    area_of_place: np.ndarray


class Lanes:
    """Sums of shape (destinations, fcs, MEASURES). A destination is a zip3 and a ship option."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._destinations = KeyIndex()
        self._sums = np.zeros((0, len(labels.fcs), len(MEASURES)))

    def _find_rows(self, destinations: np.ndarray) -> np.ndarray:
        rows = self._destinations.add_keys(destinations)
        self._sums = ensure_row_count(self._sums, len(self._destinations))
        return rows

    def add_pairs(
        self, rows: Rows, batch: OrderBatch, units: np.ndarray, km: np.ndarray, in_region: np.ndarray
    ) -> None:
        destinations = self._labels.area_of_place[rows["location_index"]] * len(self._labels.options) + rows["option"]
        sum_rows = self._find_rows(destinations)
        _add_pairs(self._sums, sum_rows, batch.offsets, batch.fc_index, units, km, in_region)

    def take_sums(self) -> pa.Table:
        """Empty the sums into a table with one row for each destination, which `add_sums` takes in."""
        is_used = np.zeros(len(self._sums), bool)
        values = _take_used_rows(self._sums, is_used)
        sums = pa.FixedSizeListArray.from_arrays(values.ravel(), len(self._labels.fcs) * len(MEASURES))
        return pa.table({"destination": self._destinations.keys[np.flatnonzero(is_used)], "sums": sums})

    def add_sums(self, table: pa.Table) -> None:
        for batch in table.to_batches():
            sum_rows = self._find_rows(batch["destination"].to_numpy())
            _add_rows(self._sums, sum_rows, batch["sums"].flatten().to_numpy().reshape(-1, *self._sums.shape[1:]))

    def build_rows(self) -> pa.Table:
        """Return the columns of `lane_flow` but the scenario and the week."""
        sum_rows, fc_index, (units, unit_km, in_region_units) = _fold_small_lanes(self._sums)
        zip3_index, option_index = np.divmod(self._destinations.keys[sum_rows], len(self._labels.options))
        return pa.table(
            {
                "fc": pa.array(self._labels.fcs, pa.string()).take(fc_index),
                "zip3": pa.array(self._labels.areas, pa.string()).take(zip3_index),
                "ship_option": pa.array(self._labels.options, pa.string()).take(option_index),
                "expected_units": units,
                "mean_distance_km": unit_km / units,
                "in_region_units": in_region_units,
            }
        )


@compile_function()
def _add_pairs(
    sums: np.ndarray,
    sum_rows: np.ndarray,
    offsets: np.ndarray,
    fc_indexes: np.ndarray,
    units: np.ndarray,
    km: np.ndarray,
    in_region: np.ndarray,
) -> None:
    for line in range(len(sum_rows)):
        row = np.uint64(sum_rows[line])
        for pair in range(np.uint64(offsets[line]), np.uint64(offsets[line + 1])):
            fc_index = np.uint32(fc_indexes[pair])
            pair_units = units[pair]
            sums[row, fc_index, 0] += pair_units
            sums[row, fc_index, 1] += pair_units * km[pair]
            sums[row, fc_index, 2] += pair_units * in_region[pair]


@compile_function()
def _take_used_rows(sums: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """Return the rows with any units as float32, mark them in `is_used`, and zero them."""
    flat_sums = sums.reshape(len(sums), sums.shape[1] * sums.shape[2])
    values = np.empty(flat_sums.shape, np.float32)
    count = 0
    for row in range(len(flat_sums)):
        is_used[row] = flat_sums[row].any()
        if is_used[row]:
            for column in range(flat_sums.shape[1]):
                values[count, column] = flat_sums[row, column]
                flat_sums[row, column] = 0
            count += 1
    return values[:count]


@compile_function()
def _add_rows(sums: np.ndarray, sum_rows: np.ndarray, values: np.ndarray) -> None:
    for index, row in enumerate(sum_rows):
        for fc_index in range(values.shape[1]):
            for measure in range(len(MEASURES)):
                sums[row, fc_index, measure] += values[index, fc_index, measure]


def _fold_small_lanes(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, the FC and the MEASURES of each lane that is kept, scaled so that each FC keeps its totals."""
    units = np.ascontiguousarray(sums[:, :, 0].T)
    fc_units = units.sum(axis=1)
    fc_index, sum_rows = np.nonzero(units > np.maximum(MIN_LANE_FRACTION * fc_units, EPSILON)[:, None])
    kept = sums[sum_rows, fc_index].T
    kept_totals = np.array([np.bincount(fc_index, values, len(fc_units)) for values in kept])
    kept = np.ascontiguousarray(kept * (sums.sum(axis=0).T / np.maximum(kept_totals, EPSILON))[:, fc_index])
    np.minimum(kept[2], kept[0], out=kept[2])
    return sum_rows, fc_index, kept
