"""Make the SQL function that gives an order's FC probabilities."""

from collections.abc import Callable

from pyspark.sql import Column

from shipcast.inputs.inputs import Inputs
from shipcast.routing.model import RoutingModel
from shipcast.routing.udf import create_probability_udf
from shipcast.training.store import ModelStore
from shipcast.warehouse.delta import Warehouse


def fc_probabilities(inputs: Inputs) -> Callable[..., Column]:
    store = ModelStore.open(Warehouse(inputs.spark, inputs.config.warehouse), RoutingModel)
    return create_probability_udf(inputs, store.load()[1])
