"""Each order line's candidate FCs."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shipcast_models.inference.compilation import compile_function


class Candidates(NamedTuple):
    """Candidate lists in CSR form: those of line i are `fc_index[offsets[i]:offsets[i + 1]]`."""

    offsets: np.ndarray
    fc_index: np.ndarray

    @classmethod
    def from_mask(cls, is_candidate: np.ndarray) -> "Candidates":
        """Build the lists from a mask of shape (lines, fcs)."""
        return cls(*_list_true_columns(np.ascontiguousarray(is_candidate)))

    @property
    def line_index(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))


def split_into_chunks(sizes: np.ndarray, chunk_size: int) -> list[slice]:
    """Split rows into consecutive slices whose `sizes` add up to about `chunk_size` each."""
    cuts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // chunk_size)) + 1
    edges = [0, *cuts.tolist(), len(sizes)]
    return [slice(start, stop) for start, stop in pairwise(edges) if stop > start]


@compile_function()
def _list_true_columns(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(mask) + 1, np.int64)
    columns = np.empty(np.count_nonzero(mask) + 1, np.int32)
    count = np.uint64(0)
    for row in range(mask.shape[0]):
        for column in range(mask.shape[1]):
            columns[count] = column
            count += np.uint64(mask[row, column])
        offsets[row + 1] = count
    return offsets, columns[:count]
