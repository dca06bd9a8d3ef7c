"""Logs to train on, each with later lines whose FC is known, as input files."""

import runpy
import tomllib
from pathlib import Path

import pandas as pd

import shipcast
from rule_based_network import RuleBasedNetwork
from shipcast.inputs.inputs import Inputs
from shipcast.routing.training_set import read_training_set
from shipcast.sample.files import order_table, stock_table, write_parquet, write_sample
from shipcast.sample.retailer import Retailer
from shipcast.session import spark_session

FUTURE_DAYS = 7
OLIST_EXAMPLE = Path(__file__).parents[1] / "examples" / "olist"
OLIST_FUTURE_FRACTION = 0.15
SIMULATED_INPUTS = ("orders", "future_orders", "fcs", "zips", "items", "inventory")


def write_cost_based(directory, seed):
    """Write the sample network, with a snapshot for each future day. Return its config and its future lines."""
    retailer = Retailer(seed)
    operation, _ = write_sample(directory, retailer)
    future_days = operation.fork(luck=0).run(FUTURE_DAYS)
    future_lines = order_table(retailer, pd.concat(day.orders for day in future_days).query("fc >= 0"))
    future_stock = stock_table(retailer, [(day.number, day.opening_stock) for day in future_days[1:]], "on_hand")
    inventory = pd.concat([pd.read_parquet(directory / "inventory.parquet"), future_stock])
    write_parquet(inventory, directory / "inventory.parquet")
    write_parquet(future_lines.drop(columns="fc"), directory / "future_orders.parquet")
    write_parquet(pd.read_csv(directory / "fcs.csv", dtype={"zip": str}), directory / "fcs.parquet")
    return _build_config(directory), future_lines.assign(line_id="1")


def write_rule_based(directory, seed):
    future_lines = RuleBasedNetwork(seed).write(directory, future_days=FUTURE_DAYS)
    return _build_config(directory), future_lines.assign(line_id="1")


def write_olist(directory, source_directory):
    """Write Olist's example with its latest orders as the future ones."""
    runpy.run_path(str(OLIST_EXAMPLE / "prepare.py"))["prepare"](source_directory, directory / "prepared")
    config = tomllib.loads((OLIST_EXAMPLE / "shipcast.toml").read_text())
    columns = config["columns"]["orders"]
    lines = pd.read_csv(directory / config["inputs"]["orders"], parse_dates=[columns["order_time"]])
    times = lines[columns["order_time"]]
    is_future = times >= times.quantile(1 - OLIST_FUTURE_FRACTION).normalize()
    lines[~is_future].to_csv(directory / config["inputs"]["orders"], index=False)
    lines[is_future].drop(columns=columns["fc"]).to_csv(directory / "future_orders.csv", index=False)
    inputs = config["inputs"] | {"future_orders": "future_orders.csv"}
    future_columns = {name: source_name for name, source_name in columns.items() if name != "fc"}
    config = {
        "warehouse": str(directory / "warehouse"),
        "inputs": {name: str(directory / path) for name, path in inputs.items()},
        "columns": config["columns"] | {"future_orders": future_columns},
    }
    future_lines = lines[is_future][["order_id", *columns.values()]].set_axis(["order_id", *columns], axis=1)
    return config, future_lines.astype({"line_id": str}).assign(units=1)


def _build_config(directory):
    inputs = {name: str(directory / f"{name}.parquet") for name in SIMULATED_INPUTS}
    return {"warehouse": str(directory / "warehouse"), "inputs": inputs}


def write_dataset(name, directory, olist_directory):
    """Write the data set `cost-SEED`, `rules-SEED` or `olist`. Return its config and its future lines."""
    family, _, seed = name.partition("-")
    if family == "olist":
        return write_olist(directory, olist_directory)
    return {"cost": write_cost_based, "rules": write_rule_based}[family](directory, int(seed))


def read_lines(config, future_lines):
    """Return the sampled log, and the future lines whose FC was a candidate, as Shipcast's training reads them."""
    config = shipcast.load_config(config)
    future_config = config.model_copy(
        update={
            "columns": {name: columns for name, columns in config.columns.items() if name != "orders"},
            "train": config.train.model_copy(update={"max_lines": 10 * len(future_lines), "baskets": False}),
        }
    )
    all_inputs = (Inputs(spark_session(), config, {}), Inputs(spark_session(), future_config, {"orders": future_lines}))
    return [read_training_set(inputs, inputs.order_log) for inputs in all_inputs]
