"""The sample retailer's carriers. What every mode would do for every parcel is known, and the log shows one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shipcast.sample.retailer import PARCEL_RATE, POUND_RATE, Retailer

# In the order of the ship options that they usually serve.
MODES = ("ground", "express", "air")
PROMISED_DAYS = np.array([5, 2, 1])
# By mode and zone: days in transit when nothing goes wrong. By mode: the mean of the further days, which are Poisson.
_TRANSIT_DAYS = np.array([[1, 1, 2, 3, 3, 4, 5, 5], [1, 1, 1, 2, 2, 2, 2, 2], [1, 1, 1, 1, 1, 1, 1, 1]])
_DELAY = np.array([0.5, 0.15, 0.05])
_HEAVY_POUNDS = 15
_MOST_DELAY = 12


@dataclass(frozen=True)
class Parcels:
    """The truth, as parcels x modes."""

    # For each line, its parcel.
    of_line: np.ndarray
    promise: np.ndarray
    transit_days: np.ndarray
    delay: np.ndarray
    cost: np.ndarray
    # The dispatchers' habits. They lean to the ship option's own mode, and to ground for what is near or heavy.
    logged_chance: np.ndarray

    @classmethod
    def of(cls, retailer: Retailer, shipped: pd.DataFrame) -> "Parcels":
        lines = shipped.assign(pounds=retailer.billable_pounds[shipped.sku] * shipped.units)
        groups = lines.groupby(["day", "number", "fc"])
        parcels = groups.agg({"pounds": "sum", "zip": "first", "option": "first", "second": "first"}).reset_index()
        zone, pounds = retailer.zones[parcels.zip, parcels.fc], parcels.pounds.to_numpy()
        weekend = (retailer.today.weekday() + parcels.day.to_numpy()) % 7 >= 4
        trouble = (1 + 0.6 * (pounds > _HEAVY_POUNDS)) * (1 + 0.8 * weekend) * (1 + 0.5 * (parcels.second >= 17 * 3600))
        haste = 0.3 * (zone - 2.0) - 0.4 * np.log(pounds / 3)
        habit = np.exp(2.2 * np.eye(len(MODES))[parcels.option] + 0.5 * haste[:, None] * np.arange(len(MODES)))
        return cls(
            groups.ngroup().to_numpy(),
            PROMISED_DAYS[parcels.option],
            _TRANSIT_DAYS.T[zone],
            trouble.to_numpy()[:, None] * _DELAY,
            PARCEL_RATE.T[zone] + pounds[:, None] * POUND_RATE.T[zone],
            0.91 * habit / habit.sum(axis=1, keepdims=True) + 0.03,
        )

    def on_time(self, promise: np.ndarray | None = None) -> np.ndarray:
        spare, delays = (
            (self.promise if promise is None else promise)[:, None] - self.transit_days,
            np.arange(_MOST_DELAY),
        )
        chances = np.exp(-self.delay[..., None]) * self.delay[..., None] ** delays / delays.clip(1).cumprod()
        return (chances * (delays <= spare[..., None])).sum(axis=2)

    def logged(self, random: np.random.Generator) -> pd.DataFrame:
        """By line. A parcel's cost stands on its first line."""
        mode = (random.random((len(self.cost), 1)) > self.logged_chance.cumsum(axis=1)[:, :-1]).sum(axis=1)
        own = np.arange(len(mode)), mode
        days = self.transit_days[own] + random.poisson(self.delay[own])
        cost = (self.cost[own] * random.lognormal(-0.005, 0.1, len(mode))).round(2)
        parcels = pd.DataFrame(
            {"mode": np.array(MODES)[mode], "promised_days": self.promise, "days": days, "cost": cost}
        )
        lines = parcels.iloc[self.of_line].reset_index(drop=True)
        return lines.assign(cost=lines.cost * ~pd.Series(self.of_line).duplicated())
