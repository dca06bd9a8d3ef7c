"""The sample retailer's production router: each order, as it arrives, is divided into its cheapest parcels."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numba import njit

from shipcast.sample.retailer import PARCEL_RATE, POUND_RATE, Retailer

QUOTE_NOISE = 0.15
_MISSED_CUTOFF_COST = 2.0
_CONGESTION_FROM = 0.75
_CONGESTION_COST = 1.5
_COST_OF_A_DAY_WAITED = 0.1


class Quotes(NamedTuple):
    """Lines x FCs, in dollars: a line's cost in a parcel of its own, and the part of that which is for its weight."""

    alone: np.ndarray
    by_weight: np.ndarray


class Docks(NamedTuple):
    """What each FC can ship today and on the next days."""

    # FCs x days from today, in units.
    capacity: np.ndarray
    booked: np.ndarray
    # Lines x FCs: the first day on which it could ship. By line: the working days that it may wait after that.
    ready: np.ndarray
    patience: np.ndarray
    # Whether a filling FC is made dearer. A retailer whose orders can wait lets them queue instead.
    congestion: bool


def standing_costs(retailer: Retailer, orders: pd.DataFrame) -> Quotes:
    """Before the day's backlog, congestion and carrier quotes."""
    zips, option = orders.zip.to_numpy(), orders.option.to_numpy()[:, None]
    zone = retailer.zones[zips]
    by_weight = (retailer.billable_pounds[orders.sku] * orders.units.to_numpy())[:, None] * POUND_RATE[option, zone]
    late = (option > 0) & retailer.past_cutoff(orders)
    return Quotes(
        PARCEL_RATE[option, zone] + by_weight + retailer.lane_cost[zips] + _MISSED_CUTOFF_COST * late, by_weight
    )


@njit(cache=True)
def route(
    quotes: Quotes, order: np.ndarray, sku: np.ndarray, units: np.ndarray, stock: np.ndarray, docks: Docks
) -> tuple[np.ndarray, np.ndarray]:
    """Each line's FC (-1 when none can ship it) and days until it ships. It takes the stock and books the docks."""
    chosen, lag, first = np.full(len(sku), -1), np.zeros(len(sku), np.int64), 0
    while first < len(sku):
        size = 1
        while first + size < len(sku) and order[first + size] == order[first]:
            size += 1
        # A set of the order's lines is a bit mask. First its best single parcel, then its best division into parcels.
        cost, source, part = np.zeros(1 << size), np.full(1 << size, -1), np.arange(1 << size)
        for lines in range(1, 1 << size):
            cost[lines], source[lines] = _best_parcel(quotes, first, size, lines, sku, units, stock, docks)
        best = cost.copy()
        for lines in range(1, 1 << size):
            some = (lines - 1) & lines
            while some:
                if cost[some] + best[lines ^ some] < best[lines]:
                    best[lines], part[lines] = cost[some] + best[lines ^ some], some
                some = (some - 1) & lines
        left = (1 << size) - 1
        while left:
            parcel, fc = [first + at for at in range(size) if part[left] >> at & 1], source[part[left]]
            day = _slot(docks, first, fc, sum([units[line] for line in parcel]))[0] if fc >= 0 else -1
            for line in parcel:
                if day >= 0 and stock[sku[line], fc] >= units[line]:
                    chosen[line], lag[line] = fc, day
                    stock[sku[line], fc] -= units[line]
                    docks.booked[fc, day] += units[line]
            left ^= part[left]
        first += size
    return chosen, lag


@njit(cache=True)
def _best_parcel(
    quotes: Quotes,
    first: int,
    size: int,
    lines: int,
    sku: np.ndarray,
    units: np.ndarray,
    stock: np.ndarray,
    docks: Docks,
) -> tuple[float, int]:
    # Leaving a line unshipped costs more than any parcel.
    cheapest, source = 1e6 * sum([lines >> at & 1 for at in range(size)]), -1
    for fc in range(len(docks.capacity)):
        total, amount = quotes.alone[first, fc] - quotes.by_weight[first, fc], 0
        for line in range(first, first + size):
            if lines >> (line - first) & 1:
                total += quotes.by_weight[line, fc] if stock[sku[line], fc] >= units[line] else np.inf
                amount += units[line]
        if total >= cheapest:
            continue
        day, waited = _slot(docks, first, fc, amount)
        if day < 0:
            continue
        total += _COST_OF_A_DAY_WAITED * waited
        if docks.congestion:
            total += congestion_cost(docks.booked[fc, day], docks.capacity[fc, day])
        if total < cheapest:
            cheapest, source = total, fc
    return cheapest, source


@njit(cache=True)
def congestion_cost(booked: float, capacity: float) -> float:
    return _CONGESTION_COST * (max(0.0, booked / capacity - _CONGESTION_FROM) / (1 - _CONGESTION_FROM)) ** 2


@njit(cache=True)
def _slot(docks: Docks, line: int, fc: int, units: int) -> tuple[int, int]:
    """The first day with room for a parcel, or -1, and the working days that it waits."""
    waited = 0
    for day in range(docks.ready[line, fc], docks.capacity.shape[1]):
        if docks.capacity[fc, day] > 0 and waited <= docks.patience[line]:
            if docks.booked[fc, day] + units <= docks.capacity[fc, day]:
                return day, waited
            waited += 1
    return -1, 0
