"""Where the other SKUs of each line's basket are in stock, from the notes that `order_grouping.py` writes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shipcast.engine.hashing import to_unit_interval
from shipcast.engine.order_grouping import NOTE_HEADER_WORDS, count_note_words
from shipcast.engine.scenario import CompiledScenario
from shipcast_models.inference.basket_terms import MATES


@dataclass(frozen=True)
class BasketLines:
    """One day's baskets.

    Attributes:
        sku_rows: Shape (lines, MATES). For each line of the basket, its row of `is_in_stock`, or -1.
        is_in_stock: Shape (scenarios, SKUs, fcs). It is false where the FC cannot ship the SKU that day.
    """

    sku_rows: np.ndarray
    is_in_stock: np.ndarray

    @classmethod
    def from_notes(
        cls,
        note_lists: pa.ListArray,
        scenarios: Sequence[CompiledScenario],
        epoch_day: int,
        can_ship: np.ndarray,
        hazmat_ok: np.ndarray,
    ) -> "BasketLines | None":
        """Return None if no line has a basket. `can_ship` has shape (scenarios, fcs)."""
        fc_count = len(hazmat_ok)
        notes = note_lists.flatten().to_numpy().reshape(-1, count_note_words(fc_count))
        if not len(notes):
            return None
        sku_hashes, examples, note_rows = np.unique(notes[:, 0], return_index=True, return_inverse=True)
        sku_rows = np.full((len(note_lists), MATES), -1)
        note_counts = note_lists.value_lengths().to_numpy() // notes.shape[1]
        sku_rows[np.arange(MATES) < note_counts[:, None]] = note_rows
        words = notes[examples, NOTE_HEADER_WORDS:].copy()
        bits = np.unpackbits(words.view(np.uint8), axis=1, count=fc_count, bitorder="little")
        is_hazmat = notes[examples, 1] > 0
        is_in_stock = np.repeat(bits[None] > 0, len(scenarios), axis=0)
        for scenario, is_stocked in zip(scenarios, is_in_stock, strict=True):
            for transfer in scenario.stock_transfers:
                if transfer.is_active(epoch_day):
                    transfer.update_assortment(is_stocked, is_hazmat, to_unit_interval(sku_hashes))
        return cls(sku_rows, is_in_stock & can_ship[:, None] & (hazmat_ok | ~is_hazmat[:, None]))

    def find_earlier_fcs(self, lines: slice, line_positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return those of `lines` that follow another, and the FCs that have an earlier one in some scenario."""
        later_lines = np.flatnonzero(line_positions > 0)
        is_ever_in_stock = self.is_in_stock.max(axis=0)
        sku_rows = self.sku_rows[lines][later_lines]
        has_earlier_line = np.zeros((len(later_lines), is_ever_in_stock.shape[1]), bool)
        for position in range(min(MATES, line_positions.max(initial=0))):
            is_later = line_positions[later_lines] > position
            has_earlier_line[is_later] |= is_ever_in_stock[sku_rows[is_later, position]]
        return later_lines, has_earlier_line

    def count_earlier_fcs(self, line_positions: np.ndarray) -> np.ndarray:
        """Return an upper bound for each line."""
        fc_counts = self.is_in_stock.any(axis=0).sum(axis=1)
        return (fc_counts[self.sku_rows] * (np.arange(MATES) < line_positions[:, None])).sum(axis=1)
