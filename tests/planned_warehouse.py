"""A warehouse with every table and both kinds of model. `python tests/planned_warehouse.py NAME` stores a copy."""

import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd

import shipcast
from small_network import DELIVERY, ITEMS, ZIPS, basket_log, day, fcs_with, inventory, shipment_log

# Names that a page, a chart or a spreadsheet could take for code.
RENAMED = {"CMH": "<script>alert(1)</script>", "Mdw": "=1+1", "LAX": "{=$A$1}"}
STOCK = pd.concat(inventory(-40, sku, EWR=9999, CMH=9999, Mdw=9999, LAX=9999) for sku in ITEMS.sku)
LOG = basket_log()
INPUTS = {
    "orders": pd.concat([LOG, LOG.head(1).assign(units=-1)]),
    "fcs": fcs_with(EWR=400, CMH=400, LAX=30),
    "inventory": STOCK,
    "shipments": shipment_log(2000),
    "future_shipments": shipment_log(20, seed=9).drop(columns=["mode", "days", "cost"]),
}
INPUTS = {name: table.replace({"fc": RENAMED}) for name, table in INPUTS.items()} | {"zips": ZIPS, "items": ITEMS}
SCENARIOS = {
    "shut": {"close": "EWR", "from": day(-7)},
    "modes": {"mode_policy": True},
    "dry": {"block": {"fc": ["EWR", *RENAMED.values()], "sku": "C"}},
}


def config_of(warehouse):
    forecast = {"start": day(-14), "days": 21, "plan": "March", "order_scores": True, "sku_drain": True}
    settings = {
        "forecast": forecast,
        "scenarios": SCENARIOS,
        "delivery": DELIVERY,
        "backtest": {"origins": 1, "days": 7},
    }
    return {"warehouse": warehouse, "train": {"node_lambda": [0, 30]}} | settings


def plan_into(warehouse):
    config = config_of(warehouse)
    shipcast.train(config, **INPUTS)
    shipcast.delivery_train(config, **INPUTS)
    for command in (shipcast.delivery_score, shipcast.score, shipcast.actuals, shipcast.backtest):
        command(config, **INPUTS)
    return config


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        plan_into(folder)
        for checksum in Path(folder).rglob("*.crc"):
            checksum.unlink()
        shutil.make_archive(str(Path(__file__).with_name("stored") / sys.argv[1]), "xztar", folder)
