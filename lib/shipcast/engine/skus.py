"""A bucket's SKUs, with their attributes from `items`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.engine.hashing import SEED, to_unit_interval
from shipcast.engine.key_index import KeyIndex, ensure_row_count
from shipcast.engine.rows import Rows
from shipcast_models.inference.line_encoder import SIZES

# What stands for a missing value of each attribute. `hazmat` is an int8.
MISSING_VALUES = {"hazmat": -1, "category": -1, "category_hash": SEED} | dict.fromkeys(SIZES, np.nan)


class SkuTable(KeyIndex):
    def __init__(self, items: pa.Table | None = None) -> None:
        """`items` has `sku`, and some of MISSING_VALUES. Of a SKU's repeated rows, the largest values count."""
        super().__init__()
        self._attributes = {"hazmat": np.zeros(0, np.int8)}
        self.item_count = 0
        # Whether each SKU is hazmat, by `items` or by any of its lines so far.
        self.hazmat = np.zeros(0, bool)
        if items is not None:
            self._add_items(items)

    def _add_items(self, items: pa.Table) -> None:
        if "category_name" in items.column_names:
            # The greatest category name comes last, and so is the one that stays.
            items = items.take(pc.array_sort_indices(items["category_name"].fill_null("")))
        sku_index = self.add_keys(items["sku"].to_numpy())
        self.item_count = len(self)
        for name in MISSING_VALUES.keys() & set(items.column_names):
            values = items[name].to_numpy()
            self._attributes[name] = np.full(len(self), MISSING_VALUES[name], values.dtype)
            if name.startswith("category"):
                self._attributes[name][sku_index] = values
            else:
                np.fmax.at(self._attributes[name], sku_index, values)
        self.hazmat = ensure_row_count(self._attributes["hazmat"], len(self))[: len(self)] > 0

    def add_keys(self, keys: np.ndarray) -> np.ndarray:
        sku_index = super().add_keys(keys)
        if len(self) > len(self.hazmat):
            self.hazmat = np.append(self.hazmat, np.zeros(len(self) - len(self.hazmat), bool))
        return sku_index

    def add_attributes(self, lines: Rows) -> Rows:
        """Return `lines` with `sku_index`, `in_catalogue`, and the attributes that they lack filled in from `items`."""
        sku_index = self.add_keys(lines["sku"])
        lines = lines | {"sku_index": sku_index, "in_catalogue": sku_index < self.item_count}
        for name, table in self._attributes.items():
            missing = MISSING_VALUES[name]
            item_values = ensure_row_count(table, len(self), missing).take(sku_index)
            if name in lines:
                is_missing = np.isnan(lines[name]) if np.isnan(missing) else lines[name] == missing
                item_values = np.where(is_missing, item_values, lines[name])
            lines[name] = item_values
        lines["hazmat"] = lines["hazmat"] > 0
        lines["category"] = lines["category"].clip(0) if "category" in lines else np.zeros(len(sku_index), np.int32)
        if "category_hash" not in lines:
            lines["category_hash"] = np.full(len(sku_index), SEED)
        self.hazmat[sku_index[lines["hazmat"]]] = True
        return lines

    @property
    def uniform(self) -> np.ndarray:
        """Each SKU's random value in [0, 1)."""
        return to_unit_interval(self.keys)
