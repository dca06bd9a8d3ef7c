"""One forecast, from its inputs to its tables, with nothing published."""

from collections import defaultdict
from dataclasses import dataclass

import pandas as pd
from pyspark.sql import DataFrame

from shipcast.config.scenarios import Scenario
from shipcast.delivery.model import DeliveryModel
from shipcast.demand.future_demand import DemandForecast, build_demand_forecast
from shipcast.errors import ModelError
from shipcast.forecast.brief import Brief
from shipcast.forecast.deliveries import Deliveries
from shipcast.forecast.detail_tables import build_detail_table
from shipcast.forecast.engine import Engine
from shipcast.forecast.findings import check_fit, note_baskets, note_novelties, note_results
from shipcast.forecast.invariants import check_invariants
from shipcast.forecast.results import small_tables
from shipcast.forecast.staging import has_baskets
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.orders import OrderLines
from shipcast.routing.model import RoutingModel
from shipcast.scenarios.plan import check_options, plan
from shipcast.tables.frames import union
from shipcast.warning_log import logger


@dataclass(frozen=True)
class Forecast:
    small: dict[str, pd.DataFrame]
    # These may read the inputs' temporary storage.
    large: dict[str, DataFrame]
    line_count: int


def read_log_and_demand(inputs: Inputs, has_lags: bool = False) -> tuple[OrderLines | None, DemandForecast]:
    """The log is read only to generate orders, to tell how stock is used, or for what has yet to ship."""
    scenarios = inputs.config.scenarios.values()
    stocked = inputs.config.forecast.feedback and (inputs.stock or any(scenario.inventory for scenario in scenarios))
    wanted = "orders" in inputs and ("future_orders" not in inputs or stocked or has_lags)
    history = inputs.order_log if wanted else None
    return history, build_demand_forecast(inputs)


def make_forecast(
    inputs: Inputs,
    history: OrderLines | None,
    demand: DemandForecast,
    model: RoutingModel,
    scenarios: dict[str, Scenario],
    details: tuple[str, ...],
    delivery_model: DeliveryModel | None = None,
) -> Forecast:
    groups, vocabulary = plan(inputs, demand, scenarios)
    baskets = has_baskets(inputs.future_orders if "future_orders" in inputs else inputs.order_log)
    brief = Brief(inputs, demand, history, vocabulary, model, baskets, details)
    check_fit(brief)
    check_options(inputs.config, {*model.card.encoder.ship_options, *demand.orders.ship_options})
    deliveries = Deliveries(inputs, demand, delivery_model) if delivery_model else None
    if not deliveries and any(scenario.mode_policy for scenario in scenarios.values()):
        raise ModelError("A scenario has mode_policy, but there is no delivery model: run `shipcast delivery train`.")
    note_baskets(brief)
    logger.info("Forecasting %s units over %d days", f"{demand.units.sum():,.0f}", demand.horizon.length)
    engine = Engine(brief, deliveries)
    small, large = defaultdict(list), defaultdict(list)
    for scored in (scored for group in groups for scored in engine.score(group)):
        for result in scored.results:
            tables = small_tables(result, demand, scored.meaning)
            check_invariants(result.scenario.name, tables, scored.meaning.feedback)
            note_novelties(result.totals.novelties, "sku" in demand.orders.available_columns, inputs.warnings)
            note_results(result.scenario.name, tables, inputs.warnings)
            for name, table in tables.items():
                small[name].append(table)
            for name in details:
                large[name].append(build_detail_table(name, result.scenario.name, result.outputs, scored.labels))
    if demand.daily_forecast:
        inputs.validator.counts["generated lines"] = scored.line_count
    return Forecast(
        {name: pd.concat(tables, ignore_index=True) for name, tables in small.items()},
        {name: union(tables) for name, tables in large.items()},
        scored.line_count,
    )
