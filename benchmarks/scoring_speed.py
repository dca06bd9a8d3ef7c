"""Time Shipcast's scoring beside `predict_batch_udf` and a plain `mapInPandas`, in one warm session."""

import argparse
import copy
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
from pyspark import cloudpickle

import plain_scoring
import shipcast
from resources import measured
from shipcast.config.scenarios import Scenario
from shipcast.forecast.forecasting import make_forecast, read_log_and_demand
from shipcast.inputs.inputs import Inputs
from shipcast.routing.model import RoutingModel
from shipcast.session import spark_session
from shipcast.training.store import ModelStore
from shipcast_models.routing.router import Router
from synthetic_network import WHAT_IFS, SyntheticNetwork

WARM_UP_ORDERS = 50_000
PEERS = ("plain mapInPandas", "predict_batch_udf")


def compute_drain(spark, config, model):
    """Do all that `score` does except the lanes and the publishing, which the peers lack too."""
    with Inputs(spark, shipcast.load_config(config), {}) as inputs:
        inputs.read_reference_tables()
        order_log, demand = read_log_and_demand(inputs)
        drain = make_forecast(inputs, order_log, demand, model, {"base": Scenario()}, ()).small["node_drain"]
    return drain.assign(date=pd.to_datetime(drain.date, unit="D").dt.date)


def remove_corrections(model):
    """Return the network alone, which is all that the peers apply."""
    model = copy.deepcopy(replace(model, router=Router.from_network(model.router.network)))
    model.router.network.stock_weights.data.zero_()
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=20_000_000)
    parser.add_argument("--skip", nargs="*", default=[], help="leave out the methods whose names have these words")
    arguments = parser.parse_args()
    cloudpickle.register_pickle_by_value(plain_scoring)
    spark = spark_session()
    with tempfile.TemporaryDirectory() as directory:
        network = SyntheticNetwork(orders=arguments.orders)
        config = network.write(Path(directory, "full"))
        paths = {network.orders: config["inputs"]["future_orders"]}
        for count in (WARM_UP_ORDERS, network.orders // 10):
            paths[count] = replace(network, orders=count).write(Path(directory, str(count)))["inputs"]["future_orders"]
        trained = shipcast.train(config)
        _, model = ModelStore.open(trained.run.warehouse, RoutingModel).load()
        plain = plain_scoring.PlainScoring(spark, config, model, Inputs(spark, trained.run.config, {}).fc_network)

        def configure(orders, has_feedback=False):
            inputs = config["inputs"] | {"future_orders": orders}
            return config | {"inputs": inputs, "forecast": {"feedback": has_feedback}}

        def score_generated(count):
            inputs = {name: path for name, path in config["inputs"].items() if name != "future_orders"}
            forecast = {"feedback": False, "peaks": network.build_peak(count)}
            return shipcast.score(config | {"inputs": inputs, "forecast": forecast})

        def score_table(count):
            return shipcast.score(configure({"table": f"orders_{count}"}))

        for count in (WARM_UP_ORDERS, network.orders):
            spark.catalog.createTable(f"orders_{count}", paths[count], "parquet")
        methods = {
            "plain mapInPandas": lambda count: plain.with_map_in_pandas(paths[count]),
            "predict_batch_udf": lambda count: plain.with_predict_batch_udf(paths[count]),
            "Shipcast, unpublished": lambda count: compute_drain(spark, configure(paths[count]), model),
            "Shipcast": lambda count: shipcast.score(configure(paths[count])),
            "Shipcast, feedback": lambda count: shipcast.score(configure(paths[count], True)),
            "Shipcast, generated": score_generated,
            "Shipcast, catalog table": score_table,
            "Shipcast, feedback, ten scenarios": lambda count: shipcast.score(
                shipcast.load_config(configure(paths[count], True), WHAT_IFS)
            ),
            "report of those ten scenarios": lambda count: shipcast.report(
                shipcast.load_config(configure(paths[count], True), WHAT_IFS)
            ),
        }
        rows = {}
        results = {}
        for name, method in methods.items():
            if any(word in name for word in arguments.skip):
                continue
            if name in (*PEERS, "Shipcast", "Shipcast, feedback"):
                method(WARM_UP_ORDERS)
            # The slowest method gets a tenth of the orders, which still takes it minutes.
            count = network.orders // 10 if name == "predict_batch_udf" else network.orders
            with measured() as figures:
                results[name] = method(count)
            count = getattr(results[name], "counts", {}).get("generated lines", count)
            rows[name] = figures | {"orders/s": count / figures["seconds"]}
            print(f"{name}: {figures['seconds']:.1f} s for {count:,} orders", flush=True)
        if "predict_batch_udf" in results:
            drains = (
                compute_drain(spark, configure(paths[network.orders // 10]), remove_corrections(model)),
                results["predict_batch_udf"],
            )
            actual, expected = (drain.set_index(["date", "fc"]).expected_units for drain in drains)
            gap = actual.sub(expected, fill_value=0).abs().max()
            print(f"The largest gap to predict_batch_udf on any FC-day is {gap:.4f} units.")
    table = pd.DataFrame(rows).T
    for peer in rows.keys() & PEERS:
        table[f"x {peer}"] = table["orders/s"] / rows[peer]["orders/s"]
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
