"""Refuse features that would not be known when the order is placed."""

import numpy as np
import pandas as pd
import pyarrow as pa

from shipcast.config import Config
from shipcast.dates import SECONDS_PER_DAY
from shipcast.delivery.features import column_of
from shipcast.errors import ConfigError
from shipcast.inputs.time_parsing import TimeFormat, parse_times
from shipcast.schema.keys import normalize_header

_OUTCOMES = {
    "days": "an outcome",
    "delivered_time": "an outcome",
    "cost": "an outcome",
    "mode": "the decision",
    "order_id": "only a label",
}
# The share of the variance, in being late or in the rank of days, that one feature may explain on unseen orders.
_GIVEAWAY = {"whether an order is late": 0.9, "the days that an order takes": 0.95}
_LEVELS, _FEWEST_ORDERS, _DATE_TRIES = 200, 40, 200


def refuse_outcomes(config: Config) -> None:
    roles = {
        normalize_header(name): ours for ours in _OUTCOMES for name in (ours, config.their_name("shipments", ours))
    }
    for _, feature in config.delivery.features.listed:
        if ours := roles.get(normalize_header(feature)):
            raise ConfigError(
                f"The feature '{feature}' is {ours}, {_OUTCOMES[ours]}: remove it from [delivery.features]."
            )


def refuse_giveaways(orders: pa.Table, config: Config) -> None:
    done = orders.filter(orders["days"].is_valid())
    if len(done) < _FEWEST_ORDERS:
        return
    days, accepted = done["days"].to_numpy(), set(map(normalize_header, config.delivery.known_in_advance))
    outcomes = (days > done["promise"].to_numpy()).astype(float), pd.Series(days).rank(pct=True).to_numpy()
    for at, (_, feature) in enumerate(config.delivery.features.listed):
        if normalize_header(feature) in accepted:
            continue
        values = done[column_of(at, done)].to_pandas()
        for reading in (values, *_as_days_after(done[f"text_{at}"], done["day"].to_numpy())):
            for (what, most), outcome in zip(_GIVEAWAY.items(), outcomes, strict=True):
                if (share := _explained(reading, outcome)) > most:
                    raise ConfigError(
                        f"The feature '{feature}' alone tells {what} ({share:.0%} of the variance), so it is probably "
                        "recorded after the order is placed: remove it from [delivery.features]. If it is known "
                        "beforehand, list it in delivery.known_in_advance."
                    )


def _as_days_after(texts: pa.ChunkedArray, day: np.ndarray) -> list[pd.Series]:
    """A date gives nothing away until the order's date is taken from it."""
    tries = texts.drop_null()[:_DATE_TRIES]
    formats = [TimeFormat(None, is_day_first) for is_day_first in (False, True)]
    return [
        pd.Series(parse_times(texts, time_format).seconds // SECONDS_PER_DAY - day)
        for time_format in formats
        if len(tries) and np.isfinite(parse_times(tries, time_format).seconds).mean() > 0.3
    ]


def _explained(values: pd.Series, outcome: np.ndarray) -> float:
    """By a look-up table that is made from one half of the orders and tried on the other."""
    if values.dtype.kind in "fi" and values.nunique() > min(_LEVELS, len(values) // 20):
        values = pd.qcut(values, min(_LEVELS, len(values) // 20), labels=False, duplicates="drop")
    code, half = pd.factorize(values, use_na_sentinel=False)[0], np.arange(len(outcome)) % 2 == 0
    if outcome[~half].var() * len(outcome) < 2:  # Too few exceptions to tell a leak from luck.
        return 0.0
    table = pd.Series(outcome[half]).groupby(code[half]).mean()
    guess = table.reindex(code[~half]).fillna(outcome[half].mean()).to_numpy()
    return float(1 - ((guess - outcome[~half]) ** 2).mean() / outcome[~half].var())
