"""Turn orders into what the delivery networks read. Training and scoring both come through here."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from pydantic import BaseModel, model_validator

from shipcast.config.delivery import DeliveryFeatures
from shipcast.dates import SECONDS_PER_DAY, get_weekday
from shipcast.inputs.fcs import FcNetwork
from shipcast.schema.keys import normalize_header
from shipcast.training.stored_keys import migrate_keys
from shipcast.training.vocabulary import commonest
from shipcast_models.delivery.networks import Shape
from shipcast_models.delivery.shipments import GROUPS, KNOTS, Features
from shipcast_models.inference.distance import km_between, unit_vectors

_MOST_VALUES, _FEWEST_ORDERS = 1_000, 10
_WEEKDAYS, _HOURS = (pa.array(map(str, range(count))) for count in (7, 24))


@dataclass(frozen=True)
class Places:
    """Finds how far each order goes."""

    network: FcNetwork | None

    @cached_property
    def _points(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.network
        places, fcs = self.network.zips.locations, self.network.fcs
        return unit_vectors(places.lat, places.lon), unit_vectors(fcs.lat, fcs.lon)

    def described(self, orders: pa.Table) -> pa.Table:
        """With the columns that every model may use beside the listed features."""
        day, second = np.divmod(orders["time"].to_numpy(), SECONDS_PER_DAY)
        km, area = np.full(len(orders), np.nan), pa.nulls(len(orders), pa.string())
        if self.network and orders["zip"].null_count < len(orders):
            place = self.network.zips.locate(orders["zip"])
            site = pc.index_in(orders["fc"], pa.array(self.network.fcs.key)).fill_null(-1).to_numpy()
            km = np.where((place >= 0) & (site >= 0), km_between(self._points[0][place], self._points[1][site]), np.nan)
            area = pa.array(self.network.zips.locations.zip3).take(pa.array(place, mask=place < 0))
        added = {"day": day, "weekday": _WEEKDAYS.take(get_weekday(day)), "hour": _HOURS.take(second // 3600)}
        columns = dict(zip(orders.column_names, orders.columns, strict=True))
        return pa.table(columns | added | {"km": pa.array(km, from_pandas=True), "zip3": area})


class Feature(BaseModel):
    group: str
    column: str
    # A category's values, or a number's quantiles in signed logs.
    values: list[str] = []
    knots: list[float] = []

    @model_validator(mode="after")
    def _migrate_values(self) -> Self:
        if self.column == "fc" or self.column.startswith("text_"):
            self.values = migrate_keys(self.values)
        return self

    @classmethod
    def fit(cls, group: str, column: str, orders: pa.Table) -> "Feature":
        known = orders[column].drop_null()
        if pa.types.is_string(known.type):
            return cls(group=group, column=column, values=commonest(known.to_pandas(), _FEWEST_ORDERS, _MOST_VALUES))
        knots = np.unique(np.quantile(_logs(known), np.linspace(0, 1, KNOTS + 1))) if len(known) else np.zeros(1)
        return cls(group=group, column=column, knots=list(knots) if len(knots) > 1 else [])

    def position(self, logs: np.ndarray) -> np.ndarray:
        positions = np.interp(logs, self.knots, np.linspace(0, KNOTS, len(self.knots)))
        return np.where(np.isnan(logs), KNOTS / 2, positions)


class Encoder(BaseModel):
    """What training fixed."""

    listed: DeliveryFeatures
    features: list[Feature]
    # The numbers that are pooled over a day beside its count of lines, and each one's middle and spread.
    pooled: list[str]
    middle: list[float]
    spread: list[float]

    @classmethod
    def fit(
        cls, orders: pa.Table, daily: pd.DataFrame, listed: DeliveryFeatures, with_promise: bool, promises: set[str]
    ) -> "Encoder":
        """`promises` are the names of the promise's own columns, which `with_promise` alone decides on."""
        columns = [
            (group, column_of(at, orders))
            for at, (group, name) in enumerate(listed.listed)
            if normalize_header(name) not in promises
        ]
        pooled = [column for _, column in columns if column.startswith("number_")]
        columns += [
            ("customer", "zip3"),
            ("shipping", "fc"),
            ("shipping", "km"),
            *[("shipping", "promise")] * with_promise,
        ]
        columns += [("order", "weekday"), ("order", "hour"), ("order", "lines")]
        features = [Feature.fit(group, column, orders) for group, column in columns]
        useful = [one for one in features if len(one.values) > 1 or one.knots or one.column == "weekday"]
        days = _day_summaries(daily[daily.index <= pc.max(orders["day"]).as_py()], pooled)
        return cls(
            listed=listed,
            features=sorted(useful, key=lambda feature: GROUPS.index(feature.group)),
            pooled=pooled,
            middle=days.mean().fillna(0).tolist(),
            spread=days.std().fillna(0).tolist(),
        )

    @cached_property
    def _firsts(self) -> np.ndarray:
        """Where each feature's rows of the embedding table start. A number has one, for when it is missing."""
        return np.cumsum([1, *(len(feature.values) or 1 for feature in self.features)])

    @cached_property
    def _values(self) -> list[pa.Array]:
        return [pa.array(feature.values, pa.string()) for feature in self.features]

    def shape(self, modes: int) -> Shape:
        codes = [sum(feature.group == group for feature in self.features) for group in GROUPS]
        numbers = [sum(feature.group == group and bool(feature.knots) for feature in self.features) for group in GROUPS]
        return Shape(int(self._firsts[-1]), codes, numbers, len(self.middle), modes)

    def uses(self, column: str) -> bool:
        return any(feature.column == column for feature in self.features)

    def pools(self, daily: pd.DataFrame) -> dict[int, list[float]]:
        """For each day, the summary of the day before. No order is pooled with its own day's, or with later ones."""
        spread = np.array(self.spread)
        scaled = (_day_summaries(daily, self.pooled) - self.middle) / np.where(spread > 1e-6, spread, np.inf)
        # Rounded, because the last digits of a sum depend on the order of its rows.
        return {int(day) + 1: row.tolist() for day, row in scaled.fillna(0).clip(-3, 3).round(4).iterrows()}

    def encode(self, orders: pa.Table, pools: Mapping[int, list[float]]) -> Features:
        codes, numbers = np.zeros((len(orders), len(self.features)), np.int64), []
        for at, feature in enumerate(self.features):
            if feature.knots:
                logs = _logs(orders[feature.column])
                codes[:, at] = self._firsts[at] * np.isnan(logs)
                numbers.append(feature.position(logs))
            else:
                code = pc.index_in(orders[feature.column], self._values[at]).fill_null(-1).to_numpy()
                codes[:, at] = np.where(code < 0, 0, self._firsts[at] + code)
        day, days = pd.factorize(orders["day"].to_numpy())
        pool = np.array([pools.get(one, [0.0] * len(self.middle)) for one in days], np.float32)
        table = np.array(numbers, np.float32).reshape(len(numbers), len(orders)).T.copy()
        return Features(*map(torch.from_numpy, (codes, table, pool.reshape(-1, len(self.middle))[day])))

    def unrouted(self, features: Features, km: float | None = None) -> Features:
        """The same orders from no FC in particular, and if `km` is given over that distance."""
        codes, numbers, at_number = features.codes.clone(), features.numbers.clone(), 0
        for at, feature in enumerate(self.features):
            if feature.column == "fc" or (feature.column == "km" and km is not None):
                codes[:, at] = 0
            if feature.column == "km" and km is not None:
                numbers[:, at_number] = float(feature.position(np.log1p(km)))
            at_number += bool(feature.knots)
        return Features(codes, numbers, features.pool)


def column_of(at: int, orders: pa.Table) -> str:
    """A listed feature is a number if most of its values read as one, however the file stores it."""
    numbers, texts = (len(orders) - orders[f"{kind}_{at}"].null_count for kind in ("number", "text"))
    return f"number_{at}" if 2 * numbers > texts else f"text_{at}"


def _logs(column: pa.ChunkedArray) -> np.ndarray:
    values = column.cast(pa.float64()).to_numpy()
    # Single precision, so that a sum over an order's lines does not depend on their order.
    return (np.sign(values) * np.log1p(np.abs(values))).astype(np.float32).astype(float)


def _day_summaries(daily: pd.DataFrame, pooled: list[str]) -> pd.DataFrame:
    means = {name: daily[f"sum_{name}"] / daily[f"count_{name}"].replace(0, np.nan) for name in pooled}
    return pd.DataFrame({"lines": np.log(daily.row_count), **means}, dtype=float)
