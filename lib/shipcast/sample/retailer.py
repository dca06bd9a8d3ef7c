"""The sample retailer's fixed facts: its catalogue, its buildings, its tariffs and its customers' orders."""

import zlib
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from shipcast.sample.geography import buildings, customer_zips, miles_between

SHIP_OPTIONS = ("standard", "two_day", "next_day")
_OPTION_SHARES = (0.55, 0.33, 0.12)
_CATEGORIES = ("apparel", "beauty", "books", "electronics", "grocery", "home", "sports", "toys")
_WEEKDAY_DEMAND = (1.14, 1.08, 1.03, 0.99, 0.93, 0.86, 0.97)
_HOURLY_DEMAND = np.array([3, 2, 1, 1, 1, 2, 3, 5, 7, 9, 10, 10, 10, 10, 10, 9, 9, 9, 9, 10, 10, 9, 7, 5])
_ZONE_EDGES_MILES = (50, 150, 300, 600, 1000, 1400, 1800)
_LINE_SIZES = {1: 0.86, 2: 0.09, 3: 0.03, 4: 0.02}
_BASKET_SIZES = {2: 0.55, 3: 0.25, 4: 0.12, 5: 0.08}
_RELATED_SHARE = 0.6
PEAK_FACTOR = 2.5
# By ship option, in working days.
MOST_WAIT = (2, 1, 0)
UNITS_PER_LINE = sum(units * share for units, share in _LINE_SIZES.items())

# Dollars a parcel and dollars a billable pound, by ship option and zone. Fast options fly beyond the near zones.
PARCEL_RATE = np.array(
    [
        [5.2, 5.7, 6.2, 6.8, 7.4, 8.1, 8.7, 9.4],
        [5.6, 6.1, 6.7, 7.6, 12.5, 13.4, 14.2, 15.0],
        [6.5, 7.4, 9.8, 19.0, 21.0, 22.5, 24.0, 25.5],
    ]
)
POUND_RATE = np.array(
    [
        [0.10, 0.13, 0.17, 0.23, 0.31, 0.40, 0.49, 0.60],
        [0.11, 0.15, 0.20, 0.27, 0.80, 0.95, 1.10, 1.25],
        [0.14, 0.19, 0.30, 1.30, 1.55, 1.80, 2.05, 2.30],
    ]
)


@dataclass(frozen=True)
class Retailer:
    """One simulated retailer. Day 0 is `today`, the first day that its log does not hold."""

    seed: int = 0
    lines_per_day: int = 12_000
    sku_count: int = 3_000
    today: date = date(2026, 3, 30)
    # The share of orders that have several lines.
    basket_share: float = 0.0
    # Whether FCs ship on calendars of their own, and orders wait for them.
    backlog: bool = False
    # Days on which demand is PEAK_FACTOR times the usual.
    peak_days: tuple[int, ...] = ()

    def random(self, purpose: str, *keys: int) -> np.random.Generator:
        """A stream of its own for each purpose, so that drawing more for one changes no other."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), *(key % 2**32 for key in keys)])

    @cached_property
    def items(self) -> pd.DataFrame:
        random, count = self.random("items"), self.sku_count
        weight = random.lognormal(0.3, 1.0, count).clip(0.05, 60)
        side = (weight * random.lognormal(4.9, 0.6, count)) ** (1 / 3)
        sides = np.sort(side[:, None] * random.lognormal(0, 0.35, (count, 3)), axis=1).round(1).clip(0.2)
        popularity = 1 / (np.arange(count) + 4.0)
        return pd.DataFrame(
            {
                "sku": [f"SKU{number:06d}" for number in random.permutation(count)],
                "weight": weight.round(2),
                "length": sides[:, 2],
                "width": sides[:, 1],
                "height": sides[:, 0],
                "hazmat": random.random(count) < 0.04,
                "category": random.choice(_CATEGORIES, count),
                "share": popularity / popularity.sum(),
            }
        )

    @cached_property
    def billable_pounds(self) -> np.ndarray:
        items = self.items
        return np.ceil(np.maximum(items.weight, items.length * items.width * items.height / 139)).to_numpy()

    @cached_property
    def fcs(self) -> pd.DataFrame:
        random, sites = self.random("fcs"), buildings()
        return sites.assign(
            hazmat_ok=random.random(len(sites)) < 0.45,
            breadth=random.lognormal(0, 0.6, len(sites)),
            handling_cost=random.uniform(0, 1.2, len(sites)),
            cutoff_hour=random.integers(12, 20, len(sites)),
            headroom=random.uniform(1.2, 1.7, len(sites)),
            rests_on_sunday=self.backlog & (self.random("calendars").random(len(sites)) < 0.25),
        )

    def past_cutoff(self, orders: pd.DataFrame) -> np.ndarray:
        """Lines x FCs."""
        return orders.second.to_numpy()[:, None] >= 3600 * self.fcs.cutoff_hour.to_numpy()

    @cached_property
    def _area_of_zip(self) -> np.ndarray:
        return pd.factorize(customer_zips().zip.str[:3])[0]

    @cached_property
    def zones(self) -> np.ndarray:
        """The tariff zone of each zip and FC. Carriers set it by the centre of the zip's first three digits."""
        centres = customer_zips().groupby(self._area_of_zip)[["lat", "lon"]].mean()
        return np.searchsorted(_ZONE_EDGES_MILES, miles_between(centres, self.fcs)).astype(np.int8)[self._area_of_zip]

    @cached_property
    def lane_cost(self) -> np.ndarray:
        """Dollars beside the tariff, for each zip and FC: handling and fuel, less any lane contract."""
        random = self.random("contracts")
        shape = (self._area_of_zip.max() + 1, len(self.fcs))
        discount = (random.random(shape) < 0.15) * random.uniform(0.5, 2.0, shape)
        fuel = 0.0006 * miles_between(customer_zips(), self.fcs)
        return self.fcs.handling_cost.to_numpy() + fuel - discount[self._area_of_zip]

    def orders_on(self, day: int) -> pd.DataFrame:
        """One day's order lines in time order, with zips, SKUs and ship options as row numbers."""
        random, zips = self.random("orders", day), customer_zips()
        weekday = (self.today + timedelta(day)).weekday()
        usual = self.lines_per_day * (PEAK_FACTOR if day in self.peak_days else 1)
        count = random.poisson(usual * _WEEKDAY_DEMAND[weekday] * random.lognormal(0, 0.03))
        hour = random.choice(24, count, p=_HOURLY_DEMAND / _HOURLY_DEMAND.sum())
        lines = pd.DataFrame(
            {
                "day": day,
                "number": np.arange(count),
                "second": np.sort(hour * 3600 + random.integers(0, 3600, count)),
                "zip": random.choice(len(zips), count, p=zips.share),
                "sku": random.choice(self.sku_count, count, p=self.items.share),
                "option": random.choice(len(SHIP_OPTIONS), count, p=_OPTION_SHARES),
                "units": random.choice(list(_LINE_SIZES), count, p=list(_LINE_SIZES.values())),
            }
        )
        return self._in_baskets(lines, self.random("baskets", day)) if self.basket_share else lines

    def _in_baskets(self, lines: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
        """Runs of lines become one order, and most of its further lines come from its first line's category."""
        chances = [1 - self.basket_share, *(self.basket_share * share for share in _BASKET_SIZES.values())]
        number = np.repeat(lines.number.to_numpy(), random.choice([1, *_BASKET_SIZES], len(lines), p=chances))
        first = np.searchsorted(number, number[: len(lines)])
        sku, category = lines.sku.to_numpy().copy(), self.items.category.to_numpy()
        related = (first != lines.number.to_numpy()) & (random.random(len(lines)) < _RELATED_SHARE)
        for name in _CATEGORIES:
            chosen, shares = related & (category[sku[first]] == name), self.items.share.to_numpy() * (category == name)
            sku[chosen] = random.choice(self.sku_count, chosen.sum(), p=shares / shares.sum()) if chosen.any() else 0
        return lines.iloc[first].reset_index(drop=True).assign(sku=sku, units=lines.units)
