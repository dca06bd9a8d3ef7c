"""Write the sample retailer's records as the files that a real one would hand to Shipcast."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from shipcast.sample.carriers import Parcels
from shipcast.sample.geography import SPARE_SITE, customer_zips
from shipcast.sample.operation import Day, Operation
from shipcast.sample.retailer import MOST_WAIT, SHIP_OPTIONS, Retailer

# One order in this many has its delivery logged.
_TRACKED = 5
CONFIG_NAME = "shipcast.toml"
HEADLINE = "# A simulated network: real US zips, invented buildings, products and orders."
_CONFIG = """{headline}
warehouse = "warehouse"
title = "A simulated network"

[inputs]
orders = "orders.parquet"
fcs = "fcs.csv"
zips = "zips.parquet"
items = "items.parquet"
inventory = "inventory.parquet"
receipts = "receipts.parquet"
shipments = "shipments.parquet"
future_shipments = "future_shipments.parquet"

[train]
max_lines = 250_000  # Half the default, to keep the demo short.

[forecast]
start = {today}
days = 91
{waits}
[delivery]
late_cost = 15
ship_options = {{ ground = "standard", express = "two_day", air = "next_day" }}

[delivery.features]
product = ["units", "weight", "length", "width", "height"]
shipping = ["ship_option"]

[scenarios.no_ohio]
close = ["CMH1"]

[[scenarios.milwaukee.open]]
fc = "{spare[0]}"
zip = "{spare[1]}"
stock_like = "MDW2"

[scenarios.best_modes]
mode_policy = true
"""


def write_sample(folder: Path, retailer: Retailer, history_days: int = 56) -> tuple[Operation, list[Day]]:
    """Run the retailer up to its `today` and write its files. Returns its state then, and the days behind it."""
    operation = Operation(retailer, -history_days)
    history = operation.run(history_days)
    (today,) = operation.fork(luck=0).run(1)
    stock = [(day.number, day.opening_stock) for day in [*history, today]]
    receipts = [(day.number, day.receipts) for day in history] + sorted(operation.on_order.items())
    shipped = pd.concat(day.orders for day in history).query("fc >= 0")
    fcs = retailer.fcs.assign(daily_capacity=operation.capacity.astype(int)).iloc[:-1]

    folder.mkdir(parents=True, exist_ok=True)
    fcs[["fc", "zip", "region", "hazmat_ok", "daily_capacity"]].to_csv(folder / "fcs.csv", index=False)
    tables = {
        "orders": order_table(retailer, shipped),
        "shipments": shipment_log(retailer, shipped),
        "future_shipments": shipment_log(retailer, today.orders.query("fc >= 0")).drop(
            columns=["mode", "days", "cost"]
        ),
        "zips": customer_zips().drop(columns="share"),
        "items": retailer.items.drop(columns="share"),
        "inventory": stock_table(retailer, stock, "on_hand"),
        "receipts": stock_table(retailer, receipts, "units"),
    }
    for name, table in tables.items():
        write_parquet(table, folder / f"{name}.parquet")
    waits = ", ".join(f"{option} = {days}" for option, days in zip(SHIP_OPTIONS, MOST_WAIT, strict=True))
    waits = f"max_wait = {{ {waits} }}\n" * retailer.backlog
    config = _CONFIG.format(headline=HEADLINE, today=retailer.today, spare=SPARE_SITE, waits=waits)
    (folder / CONFIG_NAME).write_text(config)
    return operation, history


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    table.to_parquet(path, index=False, coerce_timestamps="us", row_group_size=250_000)


def order_table(retailer: Retailer, orders: pd.DataFrame) -> pd.DataFrame:
    seconds = orders.day.to_numpy() * 86_400 + orders.second.to_numpy()
    table = pd.DataFrame(
        {
            "order_id": ((orders.day.to_numpy() + 10_000) * 10_000_000 + orders.number.to_numpy()).astype(str),
            "order_time": np.datetime64(retailer.today, "s") + seconds,
            "zip": pd.Categorical.from_codes(orders.zip, customer_zips().zip),
            "sku": pd.Categorical.from_codes(orders.sku, retailer.items.sku),
            "ship_option": pd.Categorical.from_codes(orders.option, SHIP_OPTIONS),
            "units": orders.units.to_numpy(),
        }
    )
    if "fc" not in orders:
        return table
    if retailer.backlog:
        late_evening = np.datetime64(retailer.today, "s") + orders.ship_day.to_numpy() * 86_400 + 86_399
        table["ship_time"] = pd.Series(late_evening).where(orders.ship_day.to_numpy() < 0)
    return table.assign(fc=pd.Categorical.from_codes(orders.fc, retailer.fcs.fc))


def shipment_table(retailer: Retailer, shipped: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """As if every parcel had arrived."""
    items = retailer.items.iloc[shipped.sku][["weight", "length", "width", "height"]].reset_index(drop=True)
    lines = order_table(retailer, shipped).drop(columns=["sku", "ship_time"], errors="ignore")
    profit = (lines.units * (8 + 3 * items.weight)).round(2).rename("profit")
    return pd.concat([lines, items, profit, Parcels.of(retailer, shipped).logged(random)], axis=1)


def shipment_log(retailer: Retailer, shipped: pd.DataFrame) -> pd.DataFrame:
    """The parcels of some of the orders, as they stand when the log ends."""
    tracked = shipped[pd.util.hash_array((shipped.day * 10**6 + shipped.number).to_numpy()) % _TRACKED == 0]
    table = shipment_table(retailer, tracked, retailer.random("carriers"))
    return table.assign(days=table.days.where(tracked.day.to_numpy() + table.days < 0))


def stock_table(retailer: Retailer, days: Iterable[tuple[int, np.ndarray]], quantity: str) -> pd.DataFrame:
    def rows(day: int, units: np.ndarray) -> pd.DataFrame:
        sku, fc = np.nonzero(units)
        return pd.DataFrame(
            {
                "date": (np.datetime64(retailer.today) + day).item(),
                "sku": pd.Categorical.from_codes(sku, retailer.items.sku),
                "fc": pd.Categorical.from_codes(fc, retailer.fcs.fc),
                quantity: units[sku, fc],
            }
        )

    return pd.concat(rows(day, units) for day, units in days)
