"""Time `score` on one and on two single-core workers, each pinned to a core of its own. Linux only."""

import argparse
import os
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import pyspark

import shipcast
from shipcast.config.settings import SparkSettings
from shipcast.session import spark_session
from synthetic_network import SyntheticNetwork


def executors():
    java = (process for process in psutil.Process().children(recursive=True) if process.name() == "java")
    return [process for process in java if any("CoarseGrainedExecutorBackend" in word for word in process.cmdline())]


def seconds_on(workers, config, warm_up):
    os.environ |= {"SPARK_HOME": str(Path(pyspark.__file__).parent), "SPARK_LOCAL_IP": "127.0.0.1"}
    conf = {"spark.executor.memory": "3g", "spark.executor.extraJavaOptions": "-XX:+UseSerialGC"}
    spark = spark_session(SparkSettings(master=f"local-cluster[{workers},1,3072]", conf=conf))
    while len(executors()) < workers:
        time.sleep(0.5)
    # Unpinned, a lone worker would run its JVM on one core and its Python on another.
    for core, executor in enumerate(executors()):
        subprocess.run(
            ["taskset", "--all-tasks", "--pid", "--cpu-list", str(core), str(executor.pid)],
            check=True,
            capture_output=True,
        )
    shipcast.score(config | {"inputs": config["inputs"] | {"future_orders": warm_up}})
    start = time.perf_counter()
    shipcast.score(config)
    seconds = time.perf_counter() - start
    spark.stop()
    return seconds


def train(config):
    shipcast.train(config)


def apart(function, *arguments):
    """Each in a Spark session of its own."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=5_000_000)
    shape = SyntheticNetwork(orders=parser.parse_args().orders)
    with tempfile.TemporaryDirectory() as folder:
        config = shape.write(Path(folder, "full")) | {"forecast": {"feedback": False}}
        warm_up = replace(shape, orders=100_000).write(Path(folder, "small"))["inputs"]["future_orders"]
        apart(train, config)
        one, two = (apart(seconds_on, workers, config, warm_up) for workers in (1, 2))
    print(f"One worker: {one:.0f} s. Two: {two:.0f} s, which is {one / two:.2f}x.")


if __name__ == "__main__":
    main()
