"""Time the scoring of every mode beside the same networks under `predict_batch_udf`, in one warm session."""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import torch
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import Window
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, FloatType

import shipcast
from shipcast.commands.delivery import mode_choices
from shipcast.delivery.model import DeliveryModel
from shipcast.inputs.inputs import Inputs
from shipcast.sample.files import write_parquet
from shipcast.session import spark_session
from shipcast.training.store import ModelStore
from synthetic_network import FEATURES, LATE_COST, MODES, simulated_shipments


def with_predict_batch_udf(spark, path, model):
    """One row for each order and mode, the three networks on each, and a window to pick the best."""
    encoder, outcomes = model.card.encoder, model.outcomes
    listed = {f"{kind}_{at}": name for at, (_, name) in enumerate(encoder.listed.listed) for kind in ("text", "number")}
    orders = spark.read.parquet(path).withColumnRenamed("promised_days", "promise")
    orders = orders.withColumns({"day": F.unix_date(F.to_date("order_time")), "lines": F.lit(1)})
    orders = orders.withColumns(
        {"weekday": F.weekday("order_time").cast("string"), "hour": F.hour("order_time").cast("string")}
    )
    sums = [
        column.alias(f"{kind}_{name}")
        for name in encoder.pooled
        for kind, column in (("sum", F.sum(F.log1p(listed[name]))), ("count", F.count("*")))
    ]
    daily = orders.groupBy("day").agg(F.count("*").alias("row_count"), *sums).toPandas().set_index("day")
    pools, names = model.card.last_pool | encoder.pools(daily), [*(f.column for f in encoder.features), "day"]

    def make_predictor():
        import pyarrow as pa

        torch.set_num_threads(1)

        @torch.inference_mode()
        def predict(mode, *columns):
            table = pa.table(dict(zip(names, columns, strict=True)))
            features, mode = encoder.encode(table, pools), torch.from_numpy(mode.astype(np.int64))[:, None]
            days, promise = outcomes.simulator(features, mode).exp().numpy(), table["promise"].to_numpy()[:, None]
            cost = outcomes.cost(features).gather(1, mode).exp() * outcomes.mean_cost
            chance = outcomes.logged_policy(features).softmax(1).gather(1, mode)
            on_time = (days * outcomes.bins.up_to(promise, promise)).sum(axis=2)
            return np.hstack([on_time, outcomes.bins.mean_days(days, promise), cost, chance], dtype=np.float32)

        # predict_batch_udf counts a function's parameters, and so cannot be given *columns.
        return lambda a, b, c, d, e, f, g, h, i, j: predict(a, b, c, d, e, f, g, h, i, j)

    score = predict_batch_udf(make_predictor, return_type=ArrayType(FloatType()), batch_size=10_000)
    pairs = orders.withColumn("mode", F.explode(F.lit(list(range(len(MODES))))))
    scored = pairs.select("order_id", "mode", "profit", score("mode", *(listed.get(n, n) for n in names)).alias("out"))
    on_time, days, cost, chance = (F.col("out")[at] for at in range(4))
    best = F.max_by("mode", F.when(chance >= 0.02, LATE_COST * on_time - cost)).over(Window.partitionBy("order_id"))
    columns = {"p_on_time": on_time, "expected_days": days, "expected_profit": F.col("profit") - cost}
    return scored.withColumns(columns | {"chosen": best == F.col("mode")}).drop("out")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=1_000_000)
    count, spark = parser.parse_args().orders, spark_session()
    with tempfile.TemporaryDirectory() as folder:
        for name, size in (("log", 30_000), ("full", count)):
            table = simulated_shipments(size, len(name) + size)
            write_parquet(table if name == "log" else table.drop(columns=["mode", "days", "cost"]), Path(folder, name))
        config = {"warehouse": f"{folder}/warehouse", "delivery": {"late_cost": LATE_COST, "features": FEATURES}}
        trained = shipcast.delivery_train(config | {"inputs": {"shipments": f"{folder}/log"}})
        _, model = ModelStore.open(trained.run.warehouse, DeliveryModel).load()

        def ours(path):
            return mode_choices(
                Inputs(spark, shipcast.load_config(config | {"inputs": {"future_shipments": path}}), {}), model
            )

        ways, seconds = (
            {"Shipcast": ours, "predict_batch_udf": lambda path: with_predict_batch_udf(spark, path, model)},
            {},
        )
        # Both run once before either is timed, so that neither pays for compiling the code that they share.
        for turn, (name, way) in product(("warm-up", "timed"), ways.items()):
            start = time.perf_counter()
            way(f"{folder}/full").write.parquet(out := f"{folder}/{name}-{turn}")
            seconds[name] = time.perf_counter() - start
            on_time, profit = (
                spark.read.parquet(out).where("chosen").agg(F.mean("p_on_time"), F.mean("expected_profit")).first()
            )
            print(f"{name}, {turn}: {seconds[name]:.1f} s, on time {on_time:.5f}, profit {profit:.4f}", flush=True)
    print(f"{seconds['predict_batch_udf'] / seconds['Shipcast']:.2f}x")


if __name__ == "__main__":
    main()
