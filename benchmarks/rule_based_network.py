"""A second family of simulated networks, whose router applies rules in order of priority and minimizes no total cost.

Among the FCs with stock and remaining capacity, the router keeps:

1. for an express order, those whose cut-off time has not passed, if any is within its zone limit;
2. for a standard order under the freight weight, the first FC on the destination state's preference list;
3. otherwise the cheapest by a rate card with steps in zone and weight, with ties going to the FC with the most stock.

A few orders are overridden at random. On one day of the log, some preference lists and cut-off times change.
"""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import zipcodes
from numba import njit

from shipcast.sample.files import write_parquet
from shipcast.sample.geography import customer_zips, miles_between

SHIP_OPTIONS = ("standard", "express")
EXPRESS_FRACTION = 0.3
ZONE_EDGES_MILES = (100, 250, 500, 900, 1500)
WEIGHT_BREAKS = (1, 5, 20, 50)
FREIGHT_WEIGHT = 20
EXPRESS_ZONE_LIMIT = 3
PREFERENCE_LIST_LENGTH = 3
OVERRIDE_FRACTION = 0.03
CHANGED_FRACTION = 0.35
WARM_UP_DAYS = 21
SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class Rules:
    # Shape (states, PREFERENCE_LIST_LENGTH).
    preferred_fcs: np.ndarray
    # Shape (fcs,).
    cutoff_seconds: np.ndarray


class RuleBasedNetwork:
    """One simulated retailer. Day 0 is `today`, the first day after its log."""

    today = date(2026, 3, 30)

    def __init__(self, seed, fc_count=24, sku_count=2_000, lines_per_day=6_000):
        self.random = random = np.random.default_rng([seed, 2])
        self.lines_per_day = lines_per_day
        states = {row["zip_code"]: row["state"] for row in zipcodes.list_all()}
        self.zips = customer_zips().assign(region=lambda zips: zips.zip.map(states))
        self.state_indexes = pd.factorize(self.zips.region)[0]
        fc_weights = np.sqrt(self.zips.share) / np.sqrt(self.zips.share).sum()
        fcs = self.zips.iloc[random.choice(len(self.zips), fc_count, replace=False, p=fc_weights)]
        self.fcs = fcs.drop(columns="share").assign(fc=[f"DC{index:02d}" for index in range(fc_count)])
        self.miles = miles_between(self.zips, self.fcs)
        self.zones = np.searchsorted(ZONE_EDGES_MILES, self.miles)

        sizes = {name: random.lognormal(2.2, 0.5, sku_count).round(1) for name in ("length", "width", "height")}
        skus = [f"P{index:05d}" for index in range(sku_count)]
        self.items = pd.DataFrame({"sku": skus, "weight": random.lognormal(1.2, 1.3, sku_count).round(2), **sizes})
        popularity = random.lognormal(0, 1.5, sku_count)
        self.sku_fractions = popularity / popularity.sum()

        # Each FC has a contract with one of two carriers. Rates have shape (carriers, zones, weight bands).
        zone_steps = random.uniform(0.3, 1.5, (2, len(ZONE_EDGES_MILES) + 1, 1)).cumsum(axis=1)
        weight_steps = random.uniform(0.2, 1.0, (2, 1, len(WEIGHT_BREAKS) + 1)).cumsum(axis=2)
        self.rates = (4 + zone_steps * (1 + weight_steps) + 2 * weight_steps).round(2)
        self.carrier_indexes = random.integers(0, 2, fc_count)
        self.old_rules = self._draw_rules()
        self.new_rules = self._change_rules(self.old_rules)
        self.is_stocked = random.random((sku_count, fc_count)) < random.uniform(0.25, 0.7, (sku_count, 1))
        self.is_stocked[np.arange(sku_count), random.integers(0, fc_count, sku_count)] = True

    def _draw_rules(self):
        """Rank FCs for each state by a distance that is distorted by up to a factor of about two."""
        state_miles = pd.DataFrame(self.miles).groupby(self.state_indexes).mean().to_numpy()
        ranks = (state_miles * self.random.lognormal(0, 0.4, state_miles.shape)).argsort(axis=1)
        return Rules(ranks[:, :PREFERENCE_LIST_LENGTH], 1800 * self.random.integers(22, 38, len(self.fcs)))

    def _change_rules(self, rules):
        redrawn = self._draw_rules()
        is_state_changed = self.random.random((len(rules.preferred_fcs), 1)) < CHANGED_FRACTION
        is_fc_changed = self.random.random(len(self.fcs)) < CHANGED_FRACTION
        return Rules(
            np.where(is_state_changed, redrawn.preferred_fcs, rules.preferred_fcs),
            np.where(is_fc_changed, redrawn.cutoff_seconds, rules.cutoff_seconds),
        )

    def _draw_orders(self, day):
        random = self.random
        count = random.poisson(self.lines_per_day * (0.8 if day % 7 >= 5 else 1.08))
        return pd.DataFrame(
            {
                "day": day,
                "second": np.sort((random.beta(3, 2.2, count) * SECONDS_PER_DAY).astype(int)),
                "zip": random.choice(len(self.zips), count, p=self.zips.share),
                "sku": random.choice(len(self.items), count, p=self.sku_fractions),
                "is_express": random.random(count) < EXPRESS_FRACTION,
                "units": random.geometric(0.85, count),
            }
        )

    def _rank_fcs(self, orders, rules):
        """Return priorities of shape (lines, fcs). The lowest available one wins."""
        weights = self.items.weight.to_numpy()[orders.sku] * orders.units.to_numpy()
        zones = self.zones[orders.zip]
        priorities = self.rates[self.carrier_indexes, zones, np.searchsorted(WEIGHT_BREAKS, weights)[:, None]]
        is_express = orders.is_express.to_numpy()
        is_in_time = (orders.second.to_numpy()[:, None] < rules.cutoff_seconds) & (zones <= EXPRESS_ZONE_LIMIT)
        priorities[is_in_time & is_express[:, None]] -= 1_000
        listed_lines = np.flatnonzero(~is_express & (weights < FREIGHT_WEIGHT))
        preferred_fcs = rules.preferred_fcs[self.state_indexes[orders.zip.to_numpy()[listed_lines]]]
        priorities[listed_lines[:, None], preferred_fcs] = np.arange(PREFERENCE_LIST_LENGTH) - 1_000
        is_overridden = self.random.random(len(orders)) < OVERRIDE_FRACTION
        priorities[is_overridden] = zones[is_overridden] - self.random.gumbel(size=zones[is_overridden].shape)
        return priorities

    def simulate(self, log_days, future_days):
        """Return the routed lines, each day's opening stock by day, and each FC's daily capacity."""
        change_day = -int(log_days * self.random.uniform(0.2, 0.6))
        weekly_use = self.is_stocked * (7 * self.lines_per_day * self.sku_fractions / self.is_stocked.sum(1))[:, None]
        stock = np.ceil(3 * weekly_use + 2) * self.is_stocked
        used_units = np.zeros(stock.shape)
        capacity = np.full(len(self.fcs), np.inf)
        routed_days = []
        snapshots = {}
        for day in range(-log_days - WARM_UP_DAYS, future_days):
            if day == -log_days:
                last_week = pd.concat(routed_days[-7:])
                mean_units = np.bincount(last_week.fc, last_week.units, len(self.fcs)) / 7
                capacity = np.ceil(mean_units * self.random.uniform(1.15, 2.0, len(self.fcs)) + 20)
            # Each FC gets one truck a week, which restores two weeks of cover.
            has_truck = np.arange(len(self.fcs)) % 7 == day % 7
            weekly_use[:, has_truck] += 0.4 * (used_units - weekly_use)[:, has_truck]
            used_units[:, has_truck] = 0
            stock[:, has_truck] = np.maximum(stock, np.ceil(2 * weekly_use + 1) * self.is_stocked)[:, has_truck]
            snapshots[day] = stock.copy()
            orders = self._draw_orders(day)
            priorities = self._rank_fcs(orders, self.new_rules if day >= change_day else self.old_rules)
            orders["fc"] = route(priorities, orders.sku.to_numpy(), orders.units.to_numpy(), stock, capacity.copy())
            used_units += snapshots[day] - stock
            routed_days.append(orders[orders.fc >= 0])
        lines = pd.concat(routed_days, ignore_index=True).query("day >= -@log_days")
        return lines, {day: units for day, units in snapshots.items() if day >= -log_days}, capacity

    def write(self, output_directory: Path, log_days=56, future_days=7):
        """Write the input files, and return the future lines with the FC that the router chose."""
        lines, snapshots, capacity = self.simulate(log_days, future_days)
        orders = pd.DataFrame(
            {
                "order_id": lines.index.astype(str),
                "order_time": np.datetime64(self.today, "s") + (lines.day * SECONDS_PER_DAY + lines.second).to_numpy(),
                "zip": pd.Categorical.from_codes(lines.zip, self.zips.zip),
                "sku": pd.Categorical.from_codes(lines.sku, self.items.sku),
                "ship_option": pd.Categorical.from_codes(lines.is_express.astype(int), SHIP_OPTIONS),
                "units": lines.units.to_numpy(),
                "fc": pd.Categorical.from_codes(lines.fc, self.fcs.fc),
            }
        )
        is_future = lines.day.to_numpy() >= 0
        tables = {
            "orders": orders[~is_future],
            "future_orders": orders[is_future].drop(columns="fc"),
            "fcs": self.fcs.assign(daily_capacity=capacity),
            "zips": self.zips.drop(columns="share"),
            "items": self.items,
            "inventory": pd.concat(self._list_stock(day, units) for day, units in snapshots.items()),
        }
        output_directory.mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            write_parquet(table, output_directory / f"{name}.parquet")
        return orders[is_future]

    def _list_stock(self, day, units):
        sku_indexes, fc_indexes = np.nonzero(units)
        return pd.DataFrame(
            {
                "date": (np.datetime64(self.today) + day).item(),
                "sku": pd.Categorical.from_codes(sku_indexes, self.items.sku),
                "fc": pd.Categorical.from_codes(fc_indexes, self.fcs.fc),
                "on_hand": units[sku_indexes, fc_indexes].astype(int),
            }
        )


@njit
def route(priorities, sku_indexes, units, stock, remaining_capacity):
    """Return each line's FC, or -1. `stock` and `remaining_capacity` are modified in place."""
    fc_indexes = np.full(len(units), -1)
    for line_index in range(len(units)):
        on_hand = stock[sku_indexes[line_index]]
        is_available = np.minimum(on_hand, remaining_capacity) >= units[line_index]
        if is_available.any():
            fc_index = np.argmin(np.where(is_available, priorities[line_index] - 1e-8 * on_hand, np.inf))
            fc_indexes[line_index] = fc_index
            on_hand[fc_index] -= units[line_index]
            remaining_capacity[fc_index] -= units[line_index]
    return fc_indexes
