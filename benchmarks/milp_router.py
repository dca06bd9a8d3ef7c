"""Forecast the sample network beside its router solved as a MILP for each order, with HiGHS. All data is simulated."""

import argparse
import tempfile
import time
import tomllib
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.optimize import Bounds, LinearConstraint, milp

import shipcast
from shipcast.sample import operation as sample_operation
from shipcast.sample.files import CONFIG_NAME, order_table, write_parquet, write_sample
from shipcast.sample.retailer import Retailer
from shipcast.sample.router import congestion_cost
from what_ifs import drain_of

UNSHIPPED_COST = 1e4


def route_by_milp(quotes, order, sku, units, stock, docks):
    """As `router.route`, for a retailer whose orders cannot wait."""
    chosen, capacity, booked = np.full(len(sku), -1), docks.capacity[:, 0], docks.booked[:, 0]
    for lines in np.split(np.arange(len(sku)), np.flatnonzero(np.diff(order)) + 1):
        line, fc = np.nonzero((stock[sku[lines]] >= units[lines, None]) & (capacity - booked >= units[lines, None]))
        if not len(line):
            continue
        line, (fcs, parcel) = lines[line], np.unique(fc, return_inverse=True)
        crowding = [congestion_cost(booked[one], capacity[one]) for one in fcs]
        parcel_cost = quotes.alone[lines[0], fcs] - quotes.by_weight[lines[0], fcs] + crowding
        # A binary for each line and candidate, then one for each FC that sends a parcel.
        in_parcel = parcel[:, None] == np.arange(len(fcs))
        constraints = [
            LinearConstraint(np.hstack([line == lines[:, None], np.zeros((len(lines), len(fcs)))]), ub=1),
            LinearConstraint(np.hstack([np.eye(len(line)), -1.0 * in_parcel]), ub=0),
            LinearConstraint(
                np.hstack([in_parcel.T * units[line], np.zeros((len(fcs),) * 2)]), ub=(capacity - booked)[fcs]
            ),
        ]
        cost = np.append(quotes.by_weight[line, fc] - UNSHIPPED_COST, parcel_cost)
        solved = milp(cost, integrality=1, bounds=Bounds(0, 1), constraints=constraints, options={"mip_rel_gap": 0})
        for one, source in np.column_stack([line, fc])[solved.x[: len(line)] > 0.5]:
            if stock[sku[one], source] >= units[one]:
                chosen[one] = source
                stock[sku[one], source] -= units[one]
                booked[source] += units[one]
    return chosen, np.zeros(len(sku), np.int64)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=401)
    parser.add_argument("--days", type=int, default=5, help="for the MILP; Shipcast forecasts 91")
    arguments = parser.parse_args()
    retailer, days = Retailer(arguments.seed, basket_share=0.4), arguments.days
    with tempfile.TemporaryDirectory() as temporary:
        folder, names = Path(temporary), retailer.fcs.fc.tolist()
        operation, _ = write_sample(folder, retailer)
        future = order_table(retailer, pd.concat(map(retailer.orders_on, range(91))))
        write_parquet(future, folder / "future_orders.parquet")
        inputs = tomllib.loads((folder / CONFIG_NAME).read_text())["inputs"] | {
            "future_orders": "future_orders.parquet"
        }
        inputs = {name: str(folder / path) for name, path in inputs.items() if "shipments" not in name}
        config = {"warehouse": str(folder / "warehouse"), "inputs": inputs}
        shipcast.train(config)
        start = time.perf_counter()
        result = shipcast.score(config)
        print(f"Shipcast, all cores: {future.order_id.nunique() / (time.perf_counter() - start):,.0f} orders a second")
        drain = result.node_drain.toPandas().pivot(index="date", columns="fc", values="expected_units")
    with patch.object(sample_operation, "route", route_by_milp):
        start = time.perf_counter()
        solved = operation.fork(1).run(days)
    orders = sum(day.orders.number.nunique() for day in solved)
    print(f"HiGHS, one core: {orders / (time.perf_counter() - start):,.0f} orders a second, over {orders:,}")
    truth = drain_of(solved, len(names))
    others = {
        "Shipcast": drain.reindex(columns=names, fill_value=0).to_numpy()[:days],
        "The sample router, under the same shocks": drain_of(operation.fork(1).run(days), len(names)),
        "The sample router, under other shocks": drain_of(operation.fork(2).run(days), len(names)),
    }
    for name, other in others.items():
        by_day, by_fc = (np.abs(gap).sum() / truth.sum() for gap in (other - truth, (other - truth).sum(axis=0)))
        print(f"{name}: wMAPE against the MILP {by_day:.3f} by FC and day, {by_fc:.3f} by FC")


if __name__ == "__main__":
    main()
