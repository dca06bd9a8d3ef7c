"""Every way to run it gives the drain that spark-submit gives on one machine."""

import shutil
import site
import subprocess
import sys
import time
from contextlib import ExitStack

import pandas as pd
import psutil
import pytest
import torch
from deltalake import DeltaTable
from processes import (
    ENVIRONMENT,
    QUICK_JAVA,
    ROOT,
    SHIPCAST,
    SPARK_CLASS,
    SUBMIT,
    drain_in,
    free_port,
    inputs_in,
    run,
    serving,
)

from small_network import basket_log, shipment_log

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("where it runs")]
SCRIPT = ROOT / "jobs" / "submit.py"


def as_options(conf):
    return [part for name, value in conf.items() for part in ("--conf", f"{name}={value}")]


QUICK = as_options(
    {"spark.sql.shuffle.partitions": 2, "spark.ui.enabled": "false"}
    | {f"spark.{process}.extraJavaOptions": QUICK_JAVA for process in ("driver", "executor")}
)


@pytest.fixture(scope="module")
def submitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("submitted")
    run(SUBMIT, "--master", "local[2]", *QUICK, SCRIPT, "run", inputs_in(folder, orders=basket_log()), cwd=folder)
    return folder


def test_spark_submit_needs_no_packages_option(submitted):
    drain = drain_in(submitted / "warehouse")
    assert len(drain) == 80
    assert drain["shut", :, "EWR"].sum() == 0 < drain["base", :, "EWR"].sum()
    assert "EWR gives up" in (submitted / "report.html").read_text()


def test_every_command_on_spark_connect(submitted, spark, tmp_path):
    port = free_port()
    names = ("spark.sql.extensions", "spark.sql.catalog.spark_catalog", "spark.jars")
    conf = {name: spark.conf.get(name) for name in names} | {"spark.databricks.delta.snapshotPartitions": 1}
    conf |= {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": port}
    server = ["--master", "local[2]", *as_options(conf), *QUICK]
    config = str(inputs_in(tmp_path, orders=basket_log(), shipments=shipment_log(1000)))
    policy = [
        "--set",
        "scenarios.modes.mode_policy=true",
        "--set",
        'delivery.ship_options={Truck="Ground",Plane="Air"}',
    ]
    commands = [
        ["init", str(tmp_path), "--out", "guessed.toml"],
        ["check", config],
        ["run", config, *policy],
        ["retire", config],
        ["delivery", "score", config],
        ["models", config, "--pin", "1"],
        ["explain", config, "--zip", "10001", "--sku", "A"],
        ["actuals", config],
        ["backtest", config, "--set", "backtest.origins=1", "--set", "backtest.days=7"],
        ["export", config],
    ]
    client = f"from shipcast_jobs.cli import main\nfor command in {commands}: main(command)"
    service = "org.apache.spark.sql.connect.service.SparkConnectServer"
    with serving(tmp_path / "server.log", "Spark Connect server started", SUBMIT, *server, "--class", service):
        run(sys.executable, "-c", client, cwd=tmp_path, env=ENVIRONMENT | {"SPARK_REMOTE": f"sc://127.0.0.1:{port}"})
    pd.testing.assert_series_equal(drain_in(tmp_path / "warehouse"), drain_in(submitted / "warehouse"), rtol=1e-3)
    assert DeltaTable(tmp_path / "warehouse" / "mode_choices").to_pandas().chosen.sum() == 1000
    assert (tmp_path / "forecast.xlsx").exists()


@pytest.fixture
def cluster(tmp_path):
    """A master and two workers. Their Python has Shipcast's dependencies, and gets Shipcast from --py-files."""
    run(SHIPCAST.with_name("uv"), "build", "--wheel", "--out-dir", tmp_path, ROOT)
    shutil.copy(next(tmp_path.glob("*.whl")), tmp_path / "shipcast.zip")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    (next((tmp_path / "venv").rglob("site-packages")) / "dependencies.pth").write_text(site.getsitepackages()[0])
    python, master = tmp_path / "venv" / "bin" / "python", f"spark://127.0.0.1:{(port := free_port())}"
    bare = {name: value for name, value in ENVIRONMENT.items() if name != "PYTHONPATH"} | {
        "PYSPARK_PYTHON": str(python)
    }
    assert run(python, "-c", "import shipcast", check=False, env=bare, cwd=tmp_path).returncode
    with ExitStack() as stack:

        def start(role, name, ready, *options):
            command = (
                SPARK_CLASS,
                f"org.apache.spark.deploy.{role}",
                "-h",
                "127.0.0.1",
                "--webui-port",
                free_port(),
                *options,
            )
            return stack.enter_context(serving(tmp_path / f"{name}.log", ready, *command, env=bare))

        start("master.Master", "master", "ALIVE", "-p", port)
        workers = [
            start("worker.Worker", name, "Successfully registered", "-c", 1, "-m", "2g", "-d", tmp_path / name, master)
            for name in ("work-1", "work-2")
        ]
        submit = [SUBMIT, "--master", master, *QUICK, "--py-files", tmp_path / "shipcast.zip", SCRIPT]
        yield submit, {"env": bare, "cwd": tmp_path}, workers


def test_a_standalone_cluster_trains_on_a_worker_and_outlives_an_executor(submitted, cluster, tmp_path):
    (submit, options, workers), expected = cluster, drain_in(submitted / "warehouse")
    config = shutil.copytree(submitted, tmp_path / "copy") / "shipcast.toml"
    with (log := tmp_path / "driver.log").open("w") as output:
        driver = subprocess.Popen([*map(str, submit), "score", config], stdout=output, stderr=output, **options)
    killed = False
    while not killed and driver.poll() is None:
        time.sleep(0.2)
        for worker in workers if "Scoring base" in log.read_text() else ():
            (executor,) = (child for child in psutil.Process(worker.pid).children() if child.name() == "java")
            # A grandchild is a Python worker, and the first one is the one that scores.
            if any(child.ppid() != executor.pid for child in executor.children(recursive=True)) and not killed:
                executor.kill()
                killed = True
    assert driver.wait(600) == 0, log.read_text()[-3000:]
    assert killed and "Lost executor" in log.read_text() and "Lost task" in log.read_text()
    pd.testing.assert_series_equal(drain_in(config.parent / "warehouse"), expected, rtol=1e-9)

    on_worker = ["train", config, "--set", "train.on=worker", "--set", f"warehouse={tmp_path / 'new'}"]
    run(*submit, *on_worker, "--set", f"train.device={'cuda' if torch.cuda.is_available() else 'cpu'}", **options)
    assert any("barrier" in log.read_text().lower() for log in tmp_path.glob("work-*/*/*/stderr"))
    ours, theirs = (
        DeltaTable(folder / "metrics").to_pandas().query("model == 'shipcast' and split == 'test' and metric == 'nll'")
        for folder in (tmp_path / "new", submitted / "warehouse")
    )
    assert ours.value.item() == pytest.approx(theirs.value.item(), rel=0.02)


def test_inputs_tables_and_models_in_an_object_store(submitted, tmp_path):
    import boto3

    endpoint, secret = f"http://127.0.0.1:{(port := free_port())}", "not-a-real-secret"
    keys = {"AWS_ACCESS_KEY_ID": "local", "AWS_SECRET_ACCESS_KEY": secret, "AWS_REGION": "us-east-1"}
    keys |= {"AWS_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_DISABLED": "true"}
    hadoop = next(SUBMIT.parents[1].glob("jars/hadoop-client-api-*.jar")).stem.rpartition("-")[2]
    s3a = {"endpoint": endpoint, "endpoint.region": "us-east-1", "path.style.access": "true", "access.key": "local"}
    s3a |= {"secret.key": secret, "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"}
    conf = as_options({f"spark.hadoop.fs.s3a.{name}": value for name, value in s3a.items()})
    submit = [
        SUBMIT,
        "--master",
        "local[2]",
        "--packages",
        f"org.apache.hadoop:hadoop-aws:{hadoop}",
        *conf,
        *QUICK,
        SCRIPT,
    ]
    config = inputs_in(tmp_path, orders=basket_log())
    with serving(tmp_path / "s3.log", "Running on", SHIPCAST.with_name("moto_server"), "-H", "127.0.0.1", "-p", port):
        store = boto3.client(
            "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="local", aws_secret_access_key=secret
        )
        store.create_bucket(Bucket="plans")
        store.upload_file(tmp_path / "orders.csv", "plans", "in/orders.csv")
        places = ["--set", "warehouse=s3a://plans/shipcast", "--set", "inputs.orders=s3a://plans/in/orders.csv"]
        done = run(*submit, "run", config, *places, cwd=tmp_path, env=ENVIRONMENT | keys)
        drain = drain_in("s3://plans/shipcast", storage_options=keys | {"AWS_ALLOW_HTTP": "true"})
        stored = [item["Key"] for item in store.list_objects_v2(Bucket="plans", Prefix="shipcast/models")["Contents"]]
    pd.testing.assert_series_equal(drain, drain_in(submitted / "warehouse"), rtol=1e-3)
    assert any(key.endswith("model.safetensors") for key in stored)
    assert secret not in done.stdout + done.stderr + (tmp_path / "report.html").read_text()
