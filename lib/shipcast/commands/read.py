"""Read an output table."""

from pyspark.sql import DataFrame

from shipcast.errors import ConfigError
from shipcast.inputs.inputs import Inputs
from shipcast.warehouse.delta import Warehouse
from shipcast.warehouse.published import Published


def read(inputs: Inputs, table: str) -> DataFrame:
    warehouse = Warehouse(inputs.spark, inputs.config.warehouse)
    rows = Published.now(warehouse).table(table)
    if rows is None:
        raise ConfigError(f"No run has published {table} to {warehouse} yet.")
    return rows
