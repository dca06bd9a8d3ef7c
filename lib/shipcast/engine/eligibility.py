"""Which FCs may ship hazmat, and the rows of `eligibility`, as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np


@dataclass(frozen=True)
class EligibilityTable:
    """The rules as arrays of shape (fcs,).

    Attributes:
        columns: The line attributes that some rule names.
        ranks: For each combination of their values, with "" for any, the rank of each FC's most specific rule. A rank
            is higher the more columns the rule fills, and odd if it forbids. No rule is rank 0.
    """

    hazmat_ok: np.ndarray
    columns: list[str]
    ranks: dict[tuple[str, ...], np.ndarray]

    def is_forbidden(self, line_classes: Mapping[str, Any]) -> np.ndarray:
        """Return where a rule forbids, in shape (line classes, fcs). `line_classes` has `hazmat` and `columns`."""
        ranks = np.zeros((len(line_classes["hazmat"]), len(self.hazmat_ok)), np.int8)
        for class_index in range(len(ranks) if self.ranks else 0):
            values = (np.asarray(line_classes[column])[class_index] for column in self.columns)
            for pattern in self.ranks.keys() & product(*((value, "") for value in values)):
                np.maximum(ranks[class_index], self.ranks[pattern], out=ranks[class_index])
        return ranks % 2 == 1
