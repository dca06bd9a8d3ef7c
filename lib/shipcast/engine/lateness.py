"""The late units and the shipping cost of a day's allocation."""

from typing import NamedTuple

import numpy as np

from shipcast.engine.order_batch import OrderBatch
from shipcast_models.inference.compilation import compile_function

# The spacing of the distances in `LaneRates`. They are even in the square root, which is cheap to look up.
KM_STEP = 3.0


class LaneRates(NamedTuple):
    """The last axis is the chance of being late and the cost of a parcel. The last mode is the log's own mix."""

    # Ship options x modes x distances x 2.
    by_distance: np.ndarray
    # Areas x sites: a row of `own`, which is lanes x modes x 2. Row 0 is zero.
    lane: np.ndarray
    own: np.ndarray


@compile_function(error_model="numpy")
def late_and_cost(
    batch: OrderBatch,
    given: np.ndarray,
    km: np.ndarray,
    joins: np.ndarray,
    rates: LaneRates,
    area: np.ndarray,
    option: np.ndarray,
    mode: np.ndarray,
) -> np.ndarray:
    """2 x sites. A line that joins another's parcel adds no cost, since the rates are those of whole parcels."""
    sums, last = np.zeros((2, rates.lane.shape[1])), rates.by_distance.shape[2] - 1
    for line in np.flatnonzero(batch.multiplier > 0):
        curve = rates.by_distance[option[line], mode[line]]
        for pair in range(batch.offsets[line], batch.offsets[line + 1]):
            site, reach = batch.fc_index[pair], min(np.sqrt(km[pair]) / KM_STEP, last - 1e-6)
            step, lane = int(reach), rates.lane[area[line], site]
            late = curve[step, 0] + (reach - step) * (curve[step + 1, 0] - curve[step, 0])
            cost = curve[step, 1] + (reach - step) * (curve[step + 1, 1] - curve[step, 1])
            parcels = given[pair] / batch.units[line] * (1 - joins[pair])
            sums[0, site] += given[pair] * min(max(late + rates.own[lane, mode[line], 0], 0.0), 1.0)
            sums[1, site] += parcels * max(cost + rates.own[lane, mode[line], 1], 0.0)
    return sums
