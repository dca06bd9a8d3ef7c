"""The sample retailer at work, a day at a time: receive, reorder, route."""

import copy
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shipcast.sample.geography import customer_zips
from shipcast.sample.retailer import MOST_WAIT, UNITS_PER_LINE, Retailer
from shipcast.sample.router import QUOTE_NOISE, Docks, route, standing_costs

_SETTLING_DAYS = 28
_BACKLOG_COST_SPREAD = 0.15
_BACKLOG_PERSISTENCE = 0.7


@dataclass(frozen=True)
class Day:
    """What one day left on record. Stock and receipts are SKU x FC."""

    number: int
    opening_stock: np.ndarray
    receipts: np.ndarray
    orders: pd.DataFrame
    backlog_cost: np.ndarray


class Operation:
    """The retailer's state at the start of `day`."""

    def __init__(self, retailer: Retailer, first_day: int) -> None:
        self.retailer = retailer
        self.day = first_day - _SETTLING_DAYS
        self._luck = 0
        random, sites = retailer.random("buying"), len(retailer.fcs)
        self._weekly_use = _planned_weekly_use(retailer)
        self._weeks_of_cover = random.uniform(2.2, 3.6, retailer.sku_count)[:, None]
        self._review_day = random.integers(0, 7, retailer.sku_count)
        self._stock = self._order_up_to()
        self._used_since_review = self._weekly_use * ((self.day - self._review_day) % 7)[:, None] / 7
        self._backlog_cost = np.zeros(sites)
        self._booked = np.zeros((sites, 7 if retailer.backlog else 1))
        self.on_order: defaultdict[int, np.ndarray] = defaultdict(self._nothing)
        self.capacity = np.append(np.full(sites - 1, np.inf), 0)
        # Buildings are staffed for what they shipped while stock settled.
        shipped = pd.concat(day.orders for day in self.run(_SETTLING_DAYS)).query("fc >= 0")
        usual = np.bincount(shipped.fc, shipped.units, sites) / _SETTLING_DAYS
        usual *= np.where(retailer.fcs.rests_on_sunday, 7 / 6, 1)
        self.capacity = np.ceil(usual * retailer.fcs.headroom.to_numpy() + 3 * np.sqrt(usual))

    def _nothing(self) -> np.ndarray:
        return np.zeros(self._weekly_use.shape, np.int32)

    def fork(self, luck: int) -> "Operation":
        """A copy that meets the same customers under other hidden shocks."""
        twin = copy.deepcopy(self, {id(self.retailer): self.retailer})
        twin._luck = luck
        return twin

    def close(self, fc: int) -> None:
        """Shut an FC for good. Each SKU goes to the next best FC for one of its zips, among any that stock it."""
        retailer = self.retailer
        self.capacity[fc] = 0
        cost = retailer.lane_cost + 0.6 * retailer.zones
        cost_now = np.where(self.capacity > 0, cost, np.inf)
        served = customer_zips().share.to_numpy() * (cost[:, fc] < cost_now.min(axis=1))
        zips = retailer.random("closure", fc).choice(len(served), retailer.sku_count, p=served / served.sum())
        is_allowed = (retailer.fcs.hazmat_ok.to_numpy() | ~retailer.items.hazmat.to_numpy()[:, None]) & (
            self.capacity > 0
        )
        is_stocked = is_allowed & (self._weekly_use > 0)
        is_destination = np.where(is_stocked.any(axis=1, keepdims=True), is_stocked, is_allowed)
        destinations = np.where(is_destination, cost[zips], np.inf).argmin(axis=1)
        for table in self._tables():
            table[np.arange(retailer.sku_count), destinations] += table[:, fc]
            table[:, fc] = 0

    def open_spare(self, like: int, capacity: float) -> None:
        """Open the spare site with a copy of another FC's stock and purchase orders."""
        self.capacity[-1] = capacity
        storable = self.retailer.fcs.hazmat_ok.iloc[-1] | ~self.retailer.items.hazmat.to_numpy()
        for table in self._tables():
            table[:, -1] = table[:, like] * storable

    def _tables(self) -> list[np.ndarray]:
        return [self._stock, self._weekly_use, self._used_since_review, *self.on_order.values()]

    def run(self, days: int) -> list[Day]:
        return [self._work_one_day() for _ in range(days)]

    def _work_one_day(self) -> Day:
        retailer, random = self.retailer, self.retailer.random("shocks", self._luck, self.day)
        receipts = self.on_order.pop(self.day, self._nothing())
        self._stock += receipts
        opening_stock = self._stock.copy()
        self._reorder(retailer.random("suppliers", self._luck, self.day))

        shock = random.normal(0, _BACKLOG_COST_SPREAD * np.sqrt(1 - _BACKLOG_PERSISTENCE**2), len(self.capacity))
        self._backlog_cost = _BACKLOG_PERSISTENCE * self._backlog_cost + shock
        orders = retailer.orders_on(self.day)
        quotes = standing_costs(retailer, orders)
        quotes.alone[:] += self._backlog_cost + random.normal(0, QUOTE_NOISE, quotes.alone.shape)
        lines = (orders[name].to_numpy() for name in ("number", "sku", "units"))
        orders["fc"], lag = route(quotes, *lines, self._stock, self._docks(orders))
        orders["ship_day"] = self.day + lag
        self._booked = np.pad(self._booked[:, 1:], ((0, 0), (0, 1)))
        self._used_since_review += opening_stock - self._stock
        self.day += 1
        return Day(self.day - 1, opening_stock, receipts, orders, self._backlog_cost)

    def _docks(self, orders: pd.DataFrame) -> Docks:
        retailer = self.retailer
        sunday = (retailer.today.weekday() + self.day + np.arange(self._booked.shape[1])) % 7 == 6
        capacity = np.where(retailer.fcs.rests_on_sunday.to_numpy()[:, None] & sunday, 0, self.capacity[:, None])
        ready = (retailer.past_cutoff(orders) & retailer.backlog).astype(np.int8)
        patience = np.array(MOST_WAIT)[orders.option] * retailer.backlog
        return Docks(capacity, self._booked, ready, patience, congestion=not retailer.backlog)

    def _order_up_to(self) -> np.ndarray:
        return (np.ceil(self._weeks_of_cover * self._weekly_use + 1) * (self._weekly_use > 0)).astype(np.int32)

    def _reorder(self, random: np.random.Generator) -> None:
        """Buyers review each SKU weekly. Deliveries take 4 to 9 days, and some suppliers slip by 10 more."""
        due = self._review_day == self.day % 7
        self._weekly_use[due] += 0.25 * (self._used_since_review[due] - self._weekly_use[due])
        self._used_since_review[due] = 0
        wanted = (self._order_up_to() - self._stock - sum(self.on_order.values())).clip(0) * due[:, None]
        lead_time = random.integers(4, 10, wanted.shape) + 10 * (random.random((len(due), 1)) < 0.05)
        for days in np.unique(lead_time[wanted > 0]):
            self.on_order[self.day + int(days)] += wanted * (lead_time == days)


def _planned_weekly_use(retailer: Retailer) -> np.ndarray:
    """Place each SKU: the better it sells, the more FCs hold it, each for the zips that it is nearest to."""
    random, fcs = retailer.random("placement"), retailer.fcs
    weekly_units = retailer.items.share.to_numpy() * retailer.lines_per_day * 7 * UNITS_PER_LINE
    some_zips = random.choice(len(retailer.zones), 1000, p=customer_zips().share)
    cost = retailer.lane_cost[some_zips] + 0.6 * retailer.zones[some_zips]
    use = np.zeros((retailer.sku_count, len(fcs)))
    for sku, hazmat in enumerate(retailer.items.hazmat):
        able = np.flatnonzero(fcs.hazmat_ok.to_numpy()[:-1] | (not hazmat))
        breadth = fcs.breadth.to_numpy()[able]
        count = min(len(able), int(2 + 2.2 * np.sqrt(weekly_units[sku])))
        holders = random.choice(able, count, replace=False, p=breadth / breadth.sum())
        served = np.bincount(cost[:, holders].argmin(axis=1), minlength=count) + 1
        use[sku, holders] = weekly_units[sku] * served / served.sum()
    return use
