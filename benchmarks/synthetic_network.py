"""A simulated network of any size, for timing. Its router is simple: distance, a lane effect and noise."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from shipcast.sample.files import write_parquet
from shipcast.sample.geography import customer_zips, miles_between

START = np.datetime64("2026-03-30", "s")
MODES, LATE_COST = ("ground", "economy", "express", "air"), 15
FEATURES = {"product": ["weight", "category"], "customer": ["state"], "shipping": ["priority"], "order": ["value"]}
DELIVERY = {"delivery.late_cost": LATE_COST} | {
    f"delivery.features.{group}": names for group, names in FEATURES.items()
}
# With base, ten.
SCENARIO_SETTINGS = {
    **{f"scenarios.close_{number}.close": [f"FC000{number}"] for number in range(3)},
    **{
        f"scenarios.open_{zip}.open.{key}": value
        for zip in ("53209", "80216")
        for key, value in {"fc": "NEW", "zip": zip, "stock_like": "FC0001"}.items()
    },
    "scenarios.growth.scale_demand.factor": 1.2,
    "scenarios.rush.scale_demand.ship_option": "rush",
    "scenarios.rush.scale_demand.factor": 2,
    "scenarios.faster.move_orders.ship_option": "slow",
    "scenarios.faster.move_orders.to_ship_option": "fast",
    "scenarios.no_rush.block.ship_option": "rush",
    "scenarios.no_rush.block.fc": "FC0002",
}
WHAT_IFS = [f"{key}={json.dumps(value)}" for key, value in SCENARIO_SETTINGS.items()]


@dataclass(frozen=True)
class SyntheticNetwork:
    orders: int = 5_000_000
    fcs: int = 200
    # FCs that hold each SKU. None leaves the inventory out, so that every FC is a candidate.
    candidates: int | None = 40
    skus: int = 20_000
    days: int = 91
    logged: int = 100_000
    log_days: int = 28
    # The share of orders that the best seller has, beyond its place in the long tail.
    best_seller: float = 0.0
    seed: int = 0

    def write(self, folder: Path) -> dict:
        """Write the inputs, and return their config."""
        folder.mkdir(parents=True, exist_ok=True)
        random, zips = np.random.default_rng(self.seed), customer_zips()
        fcs = zips.iloc[random.choice(len(zips), self.fcs, replace=False, p=zips.share)].drop(columns="share")
        fcs = fcs.assign(fc=[f"FC{number:04d}" for number in range(self.fcs)]).reset_index(drop=True)
        sizes = {name: random.lognormal(1, 0.7, self.skus).round(2) for name in ("weight", "length", "width", "height")}
        items = pd.DataFrame({"sku": [f"SKU{number:07d}" for number in range(self.skus)], **sizes})
        popularity = 1 / (np.arange(self.skus) + 20.0)
        popularity *= (1 - self.best_seller) / popularity.sum()
        popularity[0] += self.best_seller
        holders = random.random((self.skus, self.fcs)).argsort(axis=1)[:, : self.candidates or self.fcs]

        def lines(count: int, first_day: int, days: int) -> pd.DataFrame:
            return pd.DataFrame(
                {
                    "order_id": _numbered(count),
                    "order_time": START + np.sort(random.integers(0, days * 86_400, count)) + first_day * 86_400,
                    "zip": pd.Categorical.from_codes(random.choice(len(zips), count, p=zips.share), zips.zip),
                    "sku": pd.Categorical.from_codes(random.choice(self.skus, count, p=popularity), items.sku),
                    "ship_option": pd.Categorical.from_codes(random.integers(0, 3, count), ["slow", "fast", "rush"]),
                    "units": random.choice([1, 2, 3], count, p=[0.86, 0.1, 0.04]),
                }
            )

        log = lines(self.logged, -self.log_days, self.log_days)
        area = pd.factorize(zips.zip.str[:3])[0]
        cost = 3 * np.log(miles_between(zips, fcs) + 100) + random.normal(0, 0.7, (area.max() + 1, self.fcs))[area]
        cost, chosen = cost.astype(np.float32), []
        for part in np.array_split(np.arange(self.logged), 1 + self.logged // 20_000):
            held = holders[log.sku.cat.codes.to_numpy()[part]]
            quotes = cost[log.zip.cat.codes.to_numpy()[part, None], held] - random.gumbel(size=held.shape)
            chosen.append(held[np.arange(len(part)), quotes.argmin(axis=1)])
        log["fc"] = pd.Categorical.from_codes(np.concatenate(chosen), fcs.fc)
        # One FC in ten has too little capacity, so that with feedback it binds every day.
        usual = log.groupby("fc", observed=False).units.sum().to_numpy() / self.logged * self.orders / self.days
        fcs["daily_capacity"] = np.ceil(usual * np.where(np.arange(self.fcs) % 10 == 0, 0.8, 1.5) + 5)
        tables = {"orders": log, "future_orders": lines(self.orders, 0, self.days), "fcs": fcs, "items": items}
        tables["zips"] = zips.drop(columns="share")
        if self.candidates:
            # About three weeks of cover, and never so little that a line has fewer than all its candidates.
            cover = np.ceil(3 + popularity * self.orders / self.days * 21 / self.candidates).astype(int)
            snapshot = pd.DataFrame(
                {
                    "sku": pd.Categorical.from_codes(np.repeat(np.arange(self.skus), self.candidates), items.sku),
                    "fc": pd.Categorical.from_codes(holders.ravel(), fcs.fc),
                    "on_hand": np.repeat(cover, self.candidates),
                }
            )
            dates = [(START + day * 86_400).item().date() for day in (-self.log_days, 0)]
            tables["inventory"] = pd.concat(snapshot.assign(date=date) for date in dates)
        for name, table in tables.items():
            write_parquet(table, folder / f"{name}.parquet")
        return config_of(folder)

    def build_peak(self, line_count: int) -> dict:
        """Return the `forecast.peaks` under which about `line_count` lines are generated from the log."""
        factor = line_count / self.days / (self.logged / self.log_days)
        return {"from": START.item().date(), "to": (START + (self.days - 1) * 86_400).item().date(), "factor": factor}

    def write_shipments(self, folder: Path) -> None:
        write_parquet(simulated_shipments(self.logged, self.seed), folder / "shipments.parquet")
        future = simulated_shipments(self.orders, self.seed + 1).drop(columns=["mode", "days", "cost"])
        write_parquet(future, folder / "future_shipments.parquet")


def _numbered(count):
    return pd.array(pa.array(np.arange(count)).cast(pa.string()), pd.ArrowDtype(pa.string()))


def simulated_shipments(count, seed):
    random = np.random.default_rng(seed)
    mode, weight, state = random.integers(0, 4, count), random.lognormal(1, 1, count), random.integers(0, 50, count)
    return pd.DataFrame(
        {
            "order_id": _numbered(count),
            "order_time": np.datetime64("2026-01-01", "s") + np.sort(random.integers(0, 91 * 86_400, count)),
            "mode": pd.Categorical.from_codes(mode, MODES),
            "promised_days": random.choice([2, 3, 5], count),
            "days": 1 + random.poisson((3.2 - mode) * (0.4 + state / 50)),
            "cost": (4 + 0.3 * weight) * (1 + mode),
            "profit": 30.0,
            "weight": weight,
            "value": random.lognormal(3, 1, count),
            "category": pd.Categorical.from_codes(random.integers(0, 30, count), [f"C{code}" for code in range(30)]),
            "state": pd.Categorical.from_codes(state, [f"S{code}" for code in range(50)]),
            "priority": pd.Categorical.from_codes(random.integers(0, 2, count), ["LOW", "HIGH"]),
        }
    )


def config_of(folder: Path) -> dict:
    inputs = {path.stem: str(path) for path in folder.glob("*.parquet")}
    return {"warehouse": str(folder / "warehouse"), "inputs": inputs}
