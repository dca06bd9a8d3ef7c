"""Spark's own processes, started on loopback for the length of a test."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyspark
from deltalake import DeltaTable

from small_network import FCS, ITEMS, inventory, write_inputs

ROOT = Path(__file__).parents[2]
SPARK_HOME = Path(pyspark.__file__).parent
SHIPCAST = Path(sys.executable).with_name("shipcast")
ENVIRONMENT = os.environ | {
    "SPARK_HOME": str(SPARK_HOME),
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
}


SUBMIT, SPARK_CLASS = SPARK_HOME / "bin" / "spark-submit", SPARK_HOME / "bin" / "spark-class"
# These runs are over before optimised code would pay for its compiling.
QUICK_JAVA = "-XX:+UseParallelGC -XX:TieredStopAtLevel=1"


def inputs_in(folder, **tables):
    folder.mkdir(exist_ok=True)
    stock = pd.concat(inventory(-40, sku, **dict.fromkeys(FCS.fc, 900)) for sku in ITEMS.sku)
    config = write_inputs(folder, inventory=stock, **tables)
    more = '[forecast]\ndays = 10\nbuckets = 2\n[scenarios.shut]\nclose = ["EWR"]\n'
    config.write_text(f'{config.read_text()}{more}[spark.conf]\n"spark.driver.extraJavaOptions" = "{QUICK_JAVA}"\n')
    return config


def drain_in(warehouse, **options):
    rows = DeltaTable(f"{warehouse}/node_drain", **options).to_pandas()
    return rows.set_index(["scenario", "date", "fc"]).expected_units.sort_index()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run(*command, check=True, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=900, **{"env": ENVIRONMENT} | options
    )
    assert not check or done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done


@contextmanager
def serving(log, ready, *command, env=ENVIRONMENT):
    """Run a server until the block ends, which starts once its log says `ready`."""
    with log.open("w") as output:
        server = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=output,
            env=env,
            cwd=log.parent,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 120
        while ready not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.3)
        yield server
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
