import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

import shipcast
from planned_warehouse import plan_into
from shipcast.config.settings import SparkSettings
from shipcast.forecast.forecasting import make_forecast, read_log_and_demand
from shipcast.inputs.inputs import Inputs
from shipcast.routing.model import RoutingModel
from shipcast.scenarios.plan import scenarios_of
from shipcast.session import spark_session
from shipcast.training.store import ModelStore
from small_network import FCS, ITEMS, START, ZIPS, order_log

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
LOOKUPS = {"fcs": FCS, "zips": ZIPS, "items": ITEMS}


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    conf = {
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("catalog")),
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": 2,
        "spark.sql.shuffle.partitions": 1,
        # Far from UTC, so that any date worked out in the session's zone shows.
        "spark.sql.session.timeZone": "Asia/Tokyo",
        # These queries are over before optimised code would pay for its compiling.
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m",
    }
    return spark_session(SparkSettings(master="local[2]", conf=conf))


@pytest.fixture(scope="session")
def trained(spark, tmp_path_factory):
    return shipcast.train({"warehouse": tmp_path_factory.mktemp("trained")}, orders=order_log(), **LOOKUPS)


@pytest.fixture(scope="session")
def model(trained):
    return ModelStore.open(trained.run.warehouse, RoutingModel).load()[1]


@pytest.fixture(scope="session")
def planned(spark, tmp_path_factory):
    """The config of a warehouse that holds every table. Tests that change it take a copy."""
    return plan_into(tmp_path_factory.mktemp("planned"))


@pytest.fixture
def warehouse(trained, tmp_path):
    """A warehouse of the test's own, with the trained model in it."""
    return shutil.copytree(trained.run.config.warehouse.files, tmp_path / "warehouse")


@pytest.fixture
def create_inputs(spark, tmp_path):
    def make(settings=None, **inputs):
        return Inputs(spark, shipcast.load_config({"warehouse": tmp_path / "unused"} | (settings or {})), inputs)

    return make


class Tables(dict):
    def units(self, scenario="base", column="expected_units"):
        """Days from START x FCs."""
        return self["node_drain"].query("scenario == @scenario").pivot(index="day", columns="fc", values=column)

    def unfulfilled(self, scenario="base"):
        return self["unfulfilled"].query("scenario == @scenario").groupby("reason").expected_units.sum().to_dict()

    def stock_changes(self, scenario):
        return self["stock_changes"].query("scenario == @scenario").set_index(["change", "fc"]).units.to_dict()


@pytest.fixture
def forecast(create_inputs, model):
    """Score on Spark without publishing, which saves seconds a test."""

    def make(scenarios=None, details=(), settings=None, model=model, delivery=(None, {}), **inputs):
        inputs = create_inputs(
            {"scenarios": scenarios or {}, "forecast": settings or {}, "delivery": delivery[1]}, **LOOKUPS | inputs
        )
        inputs.read_reference_tables()
        log, demand = read_log_and_demand(inputs, model.lags is not None)
        made = make_forecast(inputs, log, demand, model, scenarios_of(inputs.config, None), details, delivery[0])
        tables = Tables(made.small | {name: rows.toPandas() for name, rows in made.large.items()})
        tables["node_drain"]["day"] = (pd.to_datetime(tables["node_drain"].date, unit="D") - START).dt.days
        tables.notes = " ".join(inputs.warnings)
        return tables

    return make


@pytest.fixture
def public_data():
    """Public data sets are not part of the project. Tests that use them run where they lie beside it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not here")
    return folder
