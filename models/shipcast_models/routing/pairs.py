"""The routing network's inputs: order lines, FCs, and the (line, candidate FC) pairs between them."""

from typing import NamedTuple

import numpy as np
import torch

from shipcast_models.inference.distance import EARTH_RADIUS_KM
from shipcast_models.inference.line_encoder import UNKNOWN


class Lines(NamedTuple):
    """One row for each order line. Points are unit vectors, and the indexes are int32."""

    features: torch.Tensor
    point: torch.Tensor
    zip3_point: torch.Tensor
    # Compared with `Fcs.region_code`. Unlike `region_index`, it also distinguishes regions that training did not see.
    region_code: torch.Tensor
    region_index: torch.Tensor
    zip3_index: torch.Tensor
    ship_option_index: torch.Tensor
    time_slot_index: torch.Tensor
    weight_band_index: torch.Tensor
    item_hashes: torch.Tensor

    def take(self, rows: np.ndarray | torch.Tensor | slice) -> "Lines":
        return Lines._make(take_rows(column, rows) for column in self)

    def to(self, device: torch.device | str) -> "Lines":
        return Lines._make(column.to(device) for column in self)


class Fcs(NamedTuple):
    """One row for each FC."""

    features: torch.Tensor
    point: torch.Tensor
    region_code: torch.Tensor
    embedding_index: torch.Tensor

    def to(self, device: torch.device | str) -> "Fcs":
        return Fcs._make(column.to(device) for column in self)

    def mask_embeddings(self, is_known: np.ndarray | torch.Tensor) -> "Fcs":
        """Return the same FCs, with those where `is_known` is false treated as new."""
        is_known = torch.as_tensor(is_known, device=self.embedding_index.device)
        return self._replace(embedding_index=self.embedding_index * is_known)


class Pairs(NamedTuple):
    """What the network scores. `fc_index`, `km`, `zip3_km` and `is_in_region` have one value for each pair.

    Their shape is (pairs,) with a `line_index`, and (lines, candidates) without one.
    """

    lines: Lines
    fcs: Fcs
    line_index: torch.Tensor | None
    fc_index: torch.Tensor
    km: torch.Tensor
    zip3_km: torch.Tensor
    is_in_region: torch.Tensor

    @classmethod
    def build(cls, lines: Lines, fcs: Fcs, line_index: torch.Tensor | None, fc_index: torch.Tensor) -> "Pairs":
        fc_axes = [look_up(axis, fc_index) for axis in fcs.point.T.contiguous()]

        def compute_km(points: torch.Tensor) -> torch.Tensor:
            # A chord stays exact in float32 at short range, where a dot product does not.
            squared_chords = torch.zeros_like(fc_axes[0])
            for fc_axis, line_axis in zip(fc_axes, points.T.contiguous(), strict=True):
                difference = fc_axis - _expand(line_axis, line_index)
                squared_chords.addcmul_(difference, difference)
            return squared_chords.sqrt_().mul_(0.5).clamp_(max=1).asin_().mul_(2 * EARTH_RADIUS_KM)

        line_regions = lines.region_code.masked_fill(lines.region_code == UNKNOWN, -1)
        return cls(
            lines=lines,
            fcs=fcs,
            line_index=line_index,
            fc_index=fc_index,
            km=compute_km(lines.point),
            zip3_km=compute_km(lines.zip3_point),
            is_in_region=look_up(fcs.region_code, fc_index) == _expand(line_regions, line_index),
        )

    def expand(self, line_values: torch.Tensor) -> torch.Tensor:
        """Return values by line in a form that broadcasts against values by pair."""
        return _expand(line_values, self.line_index)


def _expand(line_values: torch.Tensor, line_index: torch.Tensor | None) -> torch.Tensor:
    return line_values.unsqueeze(1) if line_index is None else line_values.index_select(0, line_index)


def look_up(table: torch.Tensor, flat_index: torch.Tensor) -> torch.Tensor:
    """Return `table.flatten()[flat_index]`, by the operation with the fastest gradient."""
    return table.flatten().index_select(0, flat_index.flatten()).view(flat_index.shape)


def take_rows(values: torch.Tensor, rows: np.ndarray | torch.Tensor | slice) -> torch.Tensor:
    """Select by a slice or by integer indexes."""
    if isinstance(rows, slice):
        return values[rows]
    return values.index_select(0, torch.as_tensor(rows, device=values.device))
