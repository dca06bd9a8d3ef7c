"""The commands as functions.

`config` is the path of a TOML file, or a dict of the same settings. Any input can be passed by name as a path, or
as a Spark or pandas DataFrame, in place of the config's. `spark` defaults to the active session, or to a new one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shipcast.config import ConfigSource, load_config
from shipcast.config.settings import BASE
from shipcast.errors import ConfigError, suggestion
from shipcast.schema.outputs import OUTPUTS
from shipcast.session import spark_session

# Spark and PyTorch take seconds to import, so a command is imported only after the config is checked.
if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import Column, DataFrame, SparkSession

    from shipcast.commands.init import Draft
    from shipcast.commands.result import Result
    from shipcast.inputs.sources import InputSource

    Spark = SparkSession | None
    Out = str | Path | None


def _do(command: str, source: ConfigSource, spark: Spark, inputs: dict[str, InputSource], *arguments: object) -> Any:
    """`command` is a module of shipcast.commands and a function in it, which takes the Inputs and the arguments."""
    config, (module, function) = load_config(source), command.split(".")
    spark = spark or spark_session(config.spark, meanwhile=lambda: import_module(f"shipcast.commands.{module}"))
    from shipcast.inputs.inputs import Inputs

    with Inputs(spark, config, inputs) as opened_inputs:
        return getattr(import_module(f"shipcast.commands.{module}"), function)(opened_inputs, *arguments)


def init(sources: Sequence[str | Path], *, out: str | Path = "shipcast.toml", spark: Spark = None) -> Draft:
    """Write a commented config for your files or tables, with the column mappings that can be guessed."""
    spark = spark or spark_session()
    from shipcast.commands.init import init

    return init(spark, [str(sources)] if isinstance(sources, str | Path) else list(map(str, sources)), Path(out))


def check(config: ConfigSource, *, spark: Spark = None, **inputs: InputSource) -> Result:
    """Validate the config and the inputs, and change nothing."""
    return _do("check.check", config, spark, inputs)


def train(config: ConfigSource, *, spark: Spark = None, **inputs: InputSource) -> Result:
    """Train, evaluate and store a model. It becomes the current one unless that is better or pinned."""
    return _do("train.train", config, spark, inputs)


def score(config: ConfigSource, *, scenario: str | None = None, spark: Spark = None, **inputs: InputSource) -> Result:
    """Score base and every scenario, or the one named, and publish."""
    return _do("score.score", config, spark, inputs, scenario)


def report(config: ConfigSource, *, out: Out = None, spark: Spark = None, **inputs: InputSource) -> Result:
    """Write the published forecast as report.html, beside the config."""
    return _do("report.report", config, spark, inputs, out)


def run(config: ConfigSource, *, out: Out = None, spark: Spark = None, **inputs: InputSource) -> Result:
    """Train, score and report. With shipments, train the delivery model too."""
    return _do("run.run", config, spark, inputs, out)


def export(config: ConfigSource, *, out: Out = None, spark: Spark = None) -> Result:
    """Write the planner's tables as forecast.xlsx, beside the config."""
    return _do("report.export", config, spark, {}, out)


def explain(
    config: ConfigSource,
    order: str | None = None,
    *,
    zip: str | None = None,
    sku: str | None = None,
    ship_option: str | None = None,
    units: int | None = None,
    order_time: str | None = None,
    scenario: str = BASE,
    spark: Spark = None,
    **inputs: InputSource,
) -> Result:
    """Show an order's candidate FCs, their probabilities, and why each other FC is ruled out."""
    line = {"zip": zip, "sku": sku, "ship_option": ship_option, "units": units, "order_time": order_time}
    if order is not None and any(value is not None for value in line.values()):
        raise ConfigError("Give either an order's id, or the zip and other details of a made-up one.")
    return _do("explain.explain", config, spark, inputs, order and str(order), line, scenario)


def delivery_train(config: ConfigSource, *, spark: Spark = None, **inputs: InputSource) -> Result:
    """Train, evaluate and store a model of delivery outcomes, and its mode policy."""
    return _do("delivery.train", config, spark, inputs)


def delivery_score(config: ConfigSource, *, spark: Spark = None, **inputs: InputSource) -> Result:
    """Choose each order's mode with the current delivery model, and publish."""
    return _do("delivery.score", config, spark, inputs)


def backtest(config: ConfigSource, *, spark: Spark = None, **inputs: InputSource) -> Result:
    """Forecast past windows from what was known before them, and compare."""
    return _do("backtest.backtest", config, spark, inputs)


def actuals(config: ConfigSource, *, spark: Spark = None, **inputs: InputSource) -> Result:
    """Publish what shipped, and compare the earlier forecasts with it."""
    return _do("actuals.actuals", config, spark, inputs)


def retire(config: ConfigSource, *, spark: Spark = None) -> Result:
    """Remove the scenarios that have left the config from the current tables."""
    return _do("retire.retire", config, spark, {})


def models(
    config: ConfigSource,
    *,
    delivery: bool = False,
    pin: int | None = None,
    unpin: bool = False,
    roll_back: bool = False,
    spark: Spark = None,
) -> Result:
    """List the stored models, after pinning one, unpinning or rolling back if asked to."""
    if (pin is not None) + unpin + roll_back > 1:
        raise ConfigError("Give only one of pin, unpin and roll_back.")
    return _do("versions.versions", config, spark, {}, delivery, pin, unpin, roll_back)


def demo(folder: str | Path = "demo", *, overrides: Sequence[str] = (), spark: Spark = None) -> Result:
    """Write a simulated network and its config to a folder, unless they are there already, and `run` on it."""
    from shipcast.commands.demo import sample_config

    with ThreadPoolExecutor(1) as pool:
        config = pool.submit(sample_config, Path(folder))
        spark = spark or spark_session(load_config({"warehouse": folder}, overrides).spark)
    return run(load_config(config.result(), overrides), spark=spark)


def read(config: ConfigSource, table: str, *, spark: Spark = None) -> DataFrame:
    """An output table as finished runs left it, without the rows of a run that died or is still publishing."""
    if table not in OUTPUTS:
        raise ConfigError(f"There is no output table '{table}'{suggestion(table, OUTPUTS)}.")
    return _do("read.read", config, spark, {}, table)


def fc_probabilities(config: ConfigSource, *, spark: Spark = None, **inputs: InputSource) -> Callable[..., Column]:
    """A pandas UDF from a struct of an order line's columns to a map of FC to probability, under the current model."""
    return _do("probabilities.fc_probabilities", config, spark, inputs)


def forecast_demand(
    daily: pd.DataFrame | str | Path,
    days: int = 56,
    holidays: str = "US",
    events: pd.DataFrame | str | Path | None = None,
    model: str | None = None,
) -> pd.DataFrame:
    """Forecast total daily units, without Spark. Warnings go to the `shipcast` logger.

    Args:
        daily: A pandas DataFrame or a path, with columns date and units. A date without orders has no row, and
            repeated dates add up.
        days: The number of dates to forecast, from the day after the log.
        holidays: The ISO code of the country whose holidays apply.
        events: Columns name, from, to and optionally factor: promotions and other dated events, past and future.
        model: The hub name or directory of a Chronos-2 model that joins the ensemble. It needs the `chronos` extra.

    Returns:
        One row for each date: date, expected_units (the mean), units_p10 and units_p90.
    """
    from shipcast.commands.forecast_demand import forecast_demand

    return forecast_demand(daily, days, holidays, events, model)
