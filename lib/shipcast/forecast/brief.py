"""What one forecast works from."""

from dataclasses import dataclass

from shipcast.demand.future_demand import DemandForecast
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.orders import OrderLines
from shipcast.routing.model import RoutingModel
from shipcast.scenarios.vocabulary import Vocabulary


@dataclass(frozen=True)
class Brief:
    inputs: Inputs
    demand: DemandForecast
    log: OrderLines | None
    vocabulary: Vocabulary
    model: RoutingModel
    # Whether some of the orders, or of those that they are generated from, have several lines.
    baskets: bool
    # The detail tables wanted.
    tables: tuple[str, ...]
