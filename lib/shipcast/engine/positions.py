"""Number a bucket's stock positions: the pairs of a SKU and an FC that have stock, or may get some."""

from typing import NamedTuple

import numpy as np

# A position that never has stock. It stands for any pair that is not listed.
NO_POSITION = 0


class PositionLists(NamedTuple):
    """Each SKU's positions in CSR form, by ascending FC."""

    offsets: np.ndarray
    fc_index: np.ndarray
    position_index: np.ndarray


class StockPositions:
    """A position keeps its index as others are added. `sku_index` and `fc_index` have shape (positions,)."""

    def __init__(self, fc_count: int) -> None:
        self.fc_count = fc_count
        self.sku_index = np.zeros(1, np.int32)
        self.fc_index = np.zeros(1, np.int32)
        self._sorted_keys = np.array([-1])
        self._sorted_positions = np.array([NO_POSITION], np.int32)

    def __len__(self) -> int:
        return len(self.sku_index)

    def find(self, sku_index: np.ndarray, fc_index: np.ndarray) -> np.ndarray:
        """Return each pair's position, or NO_POSITION."""
        keys = sku_index.astype(np.int64) * self.fc_count + fc_index
        ranks = np.searchsorted(self._sorted_keys, keys, "right") - 1
        return np.where(self._sorted_keys[ranks] == keys, self._sorted_positions[ranks], NO_POSITION)

    def add(self, sku_index: np.ndarray, fc_index: np.ndarray) -> np.ndarray:
        """Return each pair's position, which is added if it is new."""
        position_index = self.find(sku_index, fc_index)
        is_new = position_index == NO_POSITION
        if is_new.any():
            keys = sku_index[is_new].astype(np.int64) * self.fc_count + fc_index[is_new]
            keys, key_index = np.unique(keys, return_inverse=True)
            new_positions = np.arange(len(self), len(self) + len(keys), dtype=np.int32)
            position_index[is_new] = new_positions[key_index]
            ranks = np.searchsorted(self._sorted_keys, keys)
            self._sorted_keys = np.insert(self._sorted_keys, ranks, keys)
            self._sorted_positions = np.insert(self._sorted_positions, ranks, new_positions)
            self.sku_index = np.append(self.sku_index, (keys // self.fc_count).astype(np.int32))
            self.fc_index = np.append(self.fc_index, (keys % self.fc_count).astype(np.int32))
        return position_index

    def list_by_sku(self, is_selected: np.ndarray, sku_count: int) -> PositionLists:
        """List the positions that `is_selected`, shape (positions,), marks."""
        position_index = self._sorted_positions[is_selected[self._sorted_positions]]
        counts = np.bincount(self.sku_index[position_index], minlength=sku_count)
        return PositionLists(np.append(0, counts.cumsum()), self.fc_index[position_index], position_index)

    def build_mask(self, lists: PositionLists, sku_index: np.ndarray) -> np.ndarray:
        """Return whether `lists` has each of these SKUs at each FC, in shape (len(sku_index), fcs)."""
        starts = lists.offsets[sku_index]
        counts = lists.offsets[sku_index + 1] - starts
        entries = np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        mask = np.zeros((len(sku_index), self.fc_count), bool)
        mask[np.repeat(np.arange(len(sku_index)), counts), lists.fc_index[entries]] = True
        return mask
