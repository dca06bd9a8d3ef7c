"""How long after the order a line ships, counted in its FC's working days."""

import numpy as np
import pandas as pd

from shipcast.dates import Horizon, get_weekday
from shipcast.engine.lags import Lags
from shipcast.routing.features import Encoder, Featurizer
from shipcast.routing.training_set import TrainingSet
from shipcast_models.inference.line_encoder import UNKNOWN

LONGEST_LAG = 14
# A weekday with only stray shipments is a day off, if a usual day's share would have been this many lines.
_STRAY_SHARE, _TELLING_LINES = 0.02, 20
# A lag behind a full day is mostly queueing, which a forecast adds for itself.
_FULL, _WEIGHT_IF_FULL = 0.97, 0.02


def learn_lags(training_set: TrainingSet, encoder: Encoder) -> Lags | None:
    """None for a log without ship times."""
    shipments, network, rows = training_set.shipments, training_set.inputs.fc_network, training_set.rows
    if shipments is None or not (rows["ship_day"] >= 0).any():
        return None
    shipped = shipments[shipments.ship_day >= 0]
    days = Horizon(int(shipments.day.min()), int(shipments.day.max() - shipments.day.min()) + 1 + 3 * LONGEST_LAG)
    limits = training_set.inputs.capacity.get_capacity(network.fcs, days)
    units = np.zeros(limits.shape)
    np.add.at(units, ((shipped.ship_day - days.first).clip(upper=days.length - 1), shipped.fc_index), shipped.units)
    works = _working_weekdays(shipped, (limits > 0) & (days.days <= shipments.day.max())[:, None], days)
    working = (limits > 0) & works.T[get_weekday(days.days)]
    passed = np.vstack([np.zeros(len(network.fcs), int), working.cumsum(axis=0)])
    full = np.vstack([np.zeros(len(network.fcs), int), (working & (units >= _FULL * limits)).cumsum(axis=0)])

    known = rows["ship_day"] >= 0
    # Of the log's last days, only the quick lines have shipped.
    reach = np.quantile((rows["ship_day"] - rows["day"])[known], 0.995, method="higher")
    settled = known & (rows["day"] < rows["day"].max() - reach)
    used = settled if settled.sum() > known.sum() / 4 else known
    day, site = rows["day"][used] - days.first, rows["fc_index"][used]
    end = np.minimum(rows["ship_day"][used] - days.first, days.length - 1)
    lag = passed[end, site] - passed[day, site]
    featurizer = Featurizer(encoder, network.zips.locations, training_set.ship_options, network.fcs)
    cells = pd.DataFrame(
        {
            "fc": featurizer.embedding_indexes[site],
            "option": featurizer.line_encoder.ship_option_indexes[rows["option"][used]],
            "weekday": get_weekday(rows["day"][used]),
            "hour": rows["second_of_day"][used] // 3600,
            "lag": lag.clip(0, min(LONGEST_LAG, int(np.quantile(lag, 0.999, method="higher")))),
        }
    )
    weight = pd.Series(np.where(full[end, site] > full[day, site], _WEIGHT_IF_FULL, 1))
    counted = weight.groupby([cells[name] for name in cells]).sum()
    by_identity = np.ones((len(encoder.fcs) + 1, 7), bool)
    by_identity[featurizer.embedding_indexes] = works
    by_identity[UNKNOWN] = works[np.unique(site)].mean(axis=0) >= 0.5
    return Lags(by_identity, np.array(counted.index.tolist(), np.int16), counted.to_numpy(np.float32))


def _working_weekdays(shipped: pd.DataFrame, could: np.ndarray, days: Horizon) -> np.ndarray:
    """FCs x weekdays. An FC that ships too little to tell is taken to keep the network's days off."""
    lines, offered = np.zeros((2, could.shape[1], 7))
    np.add.at(lines, (shipped.fc_index, get_weekday(shipped.ship_day.to_numpy())), shipped.line_count)
    np.add.at(offered.T, get_weekday(days.days), could)
    usual = offered * lines.sum(axis=1, keepdims=True) / offered.sum(axis=1, keepdims=True).clip(1)

    def rests(lines: np.ndarray, usual: np.ndarray) -> np.ndarray:
        return (lines <= _STRAY_SHARE * usual) & (usual >= _TELLING_LINES)

    return ~rests(lines, usual) & ~rests(lines.sum(axis=0), usual.sum(axis=0))
