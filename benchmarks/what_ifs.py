"""Compare Shipcast's what-ifs with the sample network's router, re-run under each of them. All data is simulated."""

import argparse
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

import shipcast
from shipcast.sample.files import CONFIG_NAME, order_table, write_parquet, write_sample
from shipcast.sample.geography import SPARE_SITE
from shipcast.sample.retailer import Retailer

STOCK_LIKE = "MDW2"


def drain_of(days, sites):
    return np.array([np.bincount((sent := day.orders.query("fc >= 0")).fc, sent.units, sites) for day in days])


def what_ifs(retailer, operation, history):
    """Each what-if as Shipcast's config states it, and as a change to the router's state."""
    names = retailer.fcs.fc.tolist()
    busiest = np.argsort(-drain_of(history, len(names)).sum(axis=0))[:5]
    like = names.index(STOCK_LIKE)
    spare = {"fc": SPARE_SITE[0], "zip": SPARE_SITE[1], "stock_like": STOCK_LIKE}
    spare |= {"daily_capacity": operation.capacity[like], "hazmat_ok": bool(retailer.fcs.hazmat_ok.iloc[-1])}
    cut = np.floor(0.4 * operation.capacity[busiest])
    return {
        "base": (None, lambda state: None),
        "close": ({"close": [names[busiest[0]]]}, lambda state: state.close(busiest[0])),
        "cut": (
            {"daily_capacity": {names[fc]: units for fc, units in zip(busiest, cut, strict=True)}},
            lambda state: state.capacity.put(busiest, cut),
        ),
        "open": ({"open": [spare]}, lambda state: state.open_spare(like, spare["daily_capacity"])),
    }


def compare(seed, days, folder, names):
    retailer = Retailer(seed)
    operation, history = write_sample(folder, retailer)
    changes = {name: change for name, change in what_ifs(retailer, operation, history).items() if name in names}
    future = order_table(retailer, pd.concat(map(retailer.orders_on, range(days))))
    write_parquet(future, folder / "future_orders.parquet")
    config = tomllib.loads((folder / CONFIG_NAME).read_text())
    inputs = {name: str(folder / path) for name, path in config["inputs"].items() if "shipments" not in name}
    given = inputs | {"future_orders": str(folder / "future_orders.parquet")}
    scenarios = {name: scenario for name, (scenario, _) in changes.items() if scenario}
    config = {"warehouse": str(folder / "warehouse"), "inputs": inputs, "scenarios": scenarios}
    if not (folder / "warehouse").exists():
        shipcast.train(config)
    ways = {
        "feedback": {"inputs": given},
        "no feedback": {"inputs": given, "forecast": {"feedback": False}},
        "generated": {"forecast": {"days": days}},
    }
    forecasts = {}
    for way, settings in ways.items():
        result = shipcast.score(config | settings)
        forecasts[way] = {
            name: result[name].toPandas() for name in ("node_drain", "node_drain_weekly", "network_drain")
        }

    for name, (_, change) in changes.items():
        truths = []
        for luck in (1, 2):
            change(state := operation.fork(luck))
            truths.append(drain_of(state.run(days), len(retailer.fcs)))
        actual = truths[0]
        row = {"seed": seed, "what-if": name, "noise floor": np.abs(actual - truths[1]).sum() / actual.sum()}
        for way, tables in forecasts.items():
            daily, weekly, network = (table[table.scenario == name] for table in tables.values())
            expected = grid(daily, "date", "expected_units", retailer)
            row[way] = np.abs(expected - actual).sum() / actual.sum()
            if way != "no feedback":
                row[f"{way}: FC-days covered"] = coverage(daily, "date", actual, retailer)
                row[f"{way}: FC-weeks covered"] = coverage(
                    weekly, "week", np.add.reduceat(actual, range(0, days, 7)), retailer
                )
            if way == "generated":
                network = network.sort_values("date")
                row["network days covered"] = (
                    pd.Series(actual.sum(axis=1), network.index).between(network.units_p10, network.units_p90).mean()
                )
            if way == "feedback" and name == "open":
                row["new FC, forecast over actual"] = expected[:, -1].sum() / actual[:, -1].sum()
        yield row


def grid(rows, period, column, retailer):
    return rows.pivot(index=period, columns="fc", values=column).reindex(columns=retailer.fcs.fc).fillna(0).to_numpy()


def coverage(rows, period, actual, retailer):
    """Among the open, unsaturated FC-periods that expect 30 units or more."""
    expected, low, high, used = (
        grid(rows, period, column, retailer) for column in ("expected_units", "units_p10", "units_p90", "utilization")
    )
    return ((low <= actual) & (actual <= high))[(expected >= 30) & (used < 0.98)].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--what-ifs", nargs="+", default=["base", "close", "cut", "open"])
    parser.add_argument("--days", type=int, default=56)
    parser.add_argument("--keep", type=Path, help="keep the networks and models in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = arguments.keep or Path(folder)
        table = pd.DataFrame(
            [
                row
                for seed in arguments.seeds
                for row in compare(seed, arguments.days, root / str(seed), arguments.what_ifs)
            ]
        )
    print("FC x day wMAPE against the router, and the share of outcomes from p10 to p90:")
    print(table.set_index(["what-if", "seed"]).sort_index().T.round(3).to_string())


if __name__ == "__main__":
    main()
