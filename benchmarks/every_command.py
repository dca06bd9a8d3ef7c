"""Time what users call, through the CLI, spark-submit or Python, on a simulated network of any size and shape."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd

import shipcast
from resources import measured
from shipcast.session import spark_session
from synthetic_network import DELIVERY, SCENARIO_SETTINGS, SyntheticNetwork

SHAPES = {
    "usual": {},
    "5-fcs": {"fcs": 5, "candidates": 3},
    "1000-fcs": {"fcs": 1_000, "candidates": None},
    "1m-skus": {"skus": 1_000_000, "candidates": 10},
    "best-seller": {"best_seller": 0.5},
}
BIN = Path(sys.executable).parent
LAUNCHERS = {
    "cli": [BIN / "shipcast"],
    "spark-submit": [BIN / "spark-submit", "--driver-memory", "4g", Path(__file__).parents[1] / "jobs" / "submit.py"],
}
FROZEN, ORDERS, SHIPMENTS = {"forecast.feedback": False}, ("orders", "future_orders"), ("shipments", "future_shipments")
# Each task's command, its inputs beside the lookup tables, and its settings.
TASKS = {
    "check": ("check", ORDERS, {}),
    "train": ("train", ORDERS, {}),
    "score": ("score", ORDERS, FROZEN),
    "feedback": ("score", ORDERS, {}),
    "generated": ("score", ORDERS[:1], FROZEN),
    "ten-scenarios": ("score", ORDERS, FROZEN | SCENARIO_SETTINGS),
    "report": ("report", ORDERS, FROZEN | SCENARIO_SETTINGS),
    "backtest": ("backtest", ORDERS, {}),
    "sql-udf": (None, ORDERS, {}),
    "delivery-train": ("delivery train", SHIPMENTS, DELIVERY),
    "delivery-score": ("delivery score", SHIPMENTS, DELIVERY),
}


def write_inputs(folder, shape, with_shipments):
    if not (folder / "future_orders.parquet").exists():
        shape.write(folder)
    if with_shipments and not (folder / "future_shipments.parquet").exists():
        shape.write_shipments(folder)


def config_for(task, folder, overrides):
    _, inputs, settings = TASKS[task]
    names = [
        path.stem for path in folder.glob("*.parquet") if path.stem in inputs or path.stem not in ORDERS + SHIPMENTS
    ]
    settings = {"warehouse": "warehouse", **{f"inputs.{name}": f"{name}.parquet" for name in names}, **settings}
    lines = [*(f"{key} = {json.dumps(value)}" for key, value in settings.items()), *overrides]
    (path := folder / f"{task}.toml").write_text("\n".join(lines))
    return path


def query_the_udf(config):
    """Each order's probabilities over its SKU's holders, summed to a day's units at one FC."""
    spark, folder = spark_session(), Path(config).parent
    spark.udf.register("fc_probabilities", shipcast.fc_probabilities(config))
    spark.sql(
        f"""WITH holders AS (
            SELECT sku, collect_list(fc) candidates FROM parquet.`{folder}/inventory.parquet`
            WHERE date = '2026-03-30' GROUP BY sku)
        SELECT /*+ BROADCAST(holders) */ date(order_time), sum(units * fc_probabilities(struct(
            zip, order_time, ship_option, units, weight, length, width, height, candidates))['FC0001'])
        FROM parquet.`{folder}/future_orders.parquet`
        JOIN parquet.`{folder}/items.parquet` USING (sku) JOIN holders USING (sku) GROUP BY 1"""
    ).collect()


def do(task, config, through):
    command = TASKS[task][0]
    if through == "python":
        getattr(shipcast, command.replace(" ", "_"))(config) if command else query_the_udf(config)
        return
    # The UDF has no command, so a script stands in.
    script = [*(LAUNCHERS[through][:-1] or [sys.executable]), __file__, "--query", config]
    words = [*LAUNCHERS[through], *command.split(), config] if command else script
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | {"PYSPARK_PYTHON": sys.executable})
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, nargs="+", default=[1_000_000], help="both logged and future")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["usual"])
    parser.add_argument("--through", choices=["python", *LAUNCHERS], default="python")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="more lines of TOML for each config")
    parser.add_argument("--folder", type=Path, help="keep the inputs and the warehouses here, and use them again")
    parser.add_argument("--query", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.query:
        return query_the_udf(arguments.query)
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        for name, orders in ((name, orders) for name in arguments.shapes for orders in arguments.orders):
            folder = (arguments.folder or Path(temporary)).resolve() / f"{name}-{orders}"
            shape = replace(SyntheticNetwork(orders=orders, logged=orders, log_days=91), **SHAPES[name])
            with ProcessPoolExecutor(1) as apart:  # So that its memory is not counted as the driver's.
                apart.submit(write_inputs, folder, shape, any("delivery" in task for task in arguments.tasks)).result()
            for task in arguments.tasks:
                config = config_for(task, folder, arguments.set)
                with measured() as figures:
                    do(task, config, arguments.through)
                rows.append({"shape": name, "orders": orders, "task": task, **figures})
                print(
                    pd.DataFrame(rows[-1:]).to_csv(sep="\t", float_format="%.0f", index=False, header=len(rows) == 1),
                    end="",
                    flush=True,
                )


if __name__ == "__main__":
    main()
