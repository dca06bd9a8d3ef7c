"""Orders as the delivery networks read them, and what the log says became of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

GROUPS = ("product", "customer", "shipping", "order")
# A number is given as its place among this many of the log's quantiles.
KNOTS = 16


class Features(NamedTuple):
    # Orders x features: a row of the embedding table. 0 is a value that training did not see.
    codes: torch.Tensor
    # Orders x numeric features, from 0 to KNOTS.
    numbers: torch.Tensor
    # Orders x summaries of the previous day's orders. All zero when that day is not known.
    pool: torch.Tensor

    def take(self, rows: np.ndarray | torch.Tensor | slice) -> "Features":
        return Features(*(part[rows] for part in self))

    def to(self, device: torch.device | str) -> "Features":
        return Features(*(part.to(device) for part in self))


@dataclass(frozen=True)
class Shipments:
    features: Features
    mode: np.ndarray
    promise: np.ndarray
    # For an order still on its way, the days that it has taken so far.
    days: np.ndarray
    delivered: np.ndarray
    # Days from the order to the end of the log.
    age: np.ndarray
    # NaN where the log has none.
    cost: np.ndarray
    profit: np.ndarray

    def __len__(self) -> int:
        return len(self.mode)

    def take(self, rows: np.ndarray | slice) -> "Shipments":
        columns = {name: column[rows] for name, column in vars(self).items() if name != "features"}
        return replace(self, features=self.features.take(rows), **columns)

    def met(self, promise: np.ndarray) -> np.ndarray:
        return self.delivered & (self.days <= promise)

    def due(self, promise: np.ndarray | float) -> np.ndarray:
        """Whether the promise has run out. Of younger orders, only the quick ones have an outcome."""
        return (self.age > promise) | self.delivered.all()
