"""Compare forecasts with the simulated router when it keeps baskets together and lets orders wait."""

import argparse
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

import shipcast
from shipcast.sample.files import CONFIG_NAME, order_table, stock_table, write_sample
from shipcast.sample.retailer import Retailer
from what_ifs import grid

DAYS, PEAK = 21, (8, 9, 10)
# From the day before the peak until its queues have cleared.
THROUGH_THE_PEAK = slice(PEAK[0] - 1, PEAK[-1] + 5)


def compare(seed, folder, with_snapshots):
    retailer = Retailer(seed, basket_share=0.4, backlog=True, peak_days=PEAK)
    operation, history = write_sample(folder, retailer, history_days=42)
    days = operation.run(DAYS)
    lines = pd.concat(day.orders for day in days)
    sent = pd.concat([*(day.orders for day in history), lines]).query("fc >= 0 and 0 <= ship_day < @DAYS")
    actual = np.zeros((DAYS, len(retailer.fcs)))
    np.add.at(actual, (sent.ship_day, sent.fc), sent.units)
    split_rate = (lines.query("fc >= 0").groupby(["day", "number"]).fc.nunique() > 1).mean()
    parcels = len(sent[["day", "number", "fc"]].drop_duplicates())

    given = tomllib.loads((folder / CONFIG_NAME).read_text())
    inputs = {name: str(folder / path) for name, path in given["inputs"].items() if "shipments" not in name}
    future = order_table(retailer, lines.drop(columns="fc"))
    config = {"inputs": inputs, "train": given["train"], "forecast": {"max_wait": given["forecast"]["max_wait"]}}
    ours = config | {"warehouse": folder / "ours"}
    alone = config | {"warehouse": folder / "alone", "train": given["train"] | {"baskets": False}}
    pd.read_parquet(inputs["orders"]).drop(columns="ship_time").to_parquet(folder / "undated.parquet")
    undated = config | {"warehouse": folder / "undated", "inputs": inputs | {"orders": folder / "undated.parquet"}}
    undated["forecast"] = {}

    row = {"seed": seed, "router: split rate": split_rate}
    for name, settings in (("ours", ours), ("lines alone", alone), ("by order", undated)):
        metrics = shipcast.train(settings).metrics.where("model = 'shipcast' AND metric = 'nll'").toPandas()
        for size in ("single-line", "multi-line"):
            row[f"{name}: NLL, {size}"] = metrics.set_index("split").value[f"test/order={size}"]
    ways = {"ours": (ours, {}), "by order": (undated, {})}
    if with_snapshots:
        ways["lines alone"] = alone, {}
        ways["true daily stock"] = (
            ours,
            {"inventory": stock_table(retailer, [(d.number, d.opening_stock) for d in days], "on_hand")},
        )
    for name, (settings, more) in ways.items():
        result = shipcast.score(settings, future_orders=future, **more)
        network = result.network_drain.toPandas().sort_values("date")
        errors = np.abs(grid(result.node_drain.toPandas(), "date", "expected_units", retailer) - actual)
        row[f"{name}: wMAPE through the peak"] = errors[THROUGH_THE_PEAK].sum() / actual[THROUGH_THE_PEAK].sum()
        row[f"{name}: wMAPE"] = errors.sum() / actual.sum()
        row[f"{name}: split rate"] = np.average(network.split_rate, weights=network.expected_orders)
        row[f"{name}: parcels over the router's"] = network.expected_parcels.sum() / parcels
        came = network.opening_backlog_units.iloc[0] + future.units.sum()
        went = network.expected_units.sum() + network.unfulfilled_units.sum() + network.backlog_units.iloc[-1]
        row[f"{name}: units lost"] = came - went
        row[f"{name}: unfulfilled"] = network.unfulfilled_units.sum() / future.units.sum()
    row["router: unfulfilled"] = lines.query("fc < 0").units.sum() / future.units.sum()
    return pd.Series(row)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[301, 302, 303])
    seeds = parser.parse_args().seeds
    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(seed, Path(folder, str(seed)), with_snapshots=seed == seeds[0]) for seed in seeds]
    print(pd.concat(rows, axis=1).round(3).to_string())


if __name__ == "__main__":
    main()
