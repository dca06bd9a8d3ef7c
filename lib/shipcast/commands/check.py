"""Validate the config against the inputs, and change nothing."""

from collections.abc import Callable
from functools import partial

import pandas as pd
from pyspark.sql import functions as F

from shipcast.commands.result import Result
from shipcast.delivery.history import read_shipment_history
from shipcast.errors import InputError, ShipcastError
from shipcast.forecast.forecasting import read_log_and_demand
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.shipments import read_shipments
from shipcast.routing.training import compute_target_shares
from shipcast.routing.training_set import read_training_set
from shipcast.scenarios.plan import check_options, plan, scenarios_of
from shipcast.schema.inputs import INPUTS
from shipcast.tables.frames import union
from shipcast.warehouse.runs import Run


class _Problems(dict[str, ShipcastError]):
    def passes(self, *checks: Callable[[], object]) -> bool:
        """Make each check, whatever became of the others."""
        passed = True
        for one in checks:
            try:
                one()
            except ShipcastError as error:
                self[str(error)], passed = error, False
        return passed


def check(inputs: Inputs) -> Result:
    """Every input is checked. What joins several is checked as soon as those are fit."""
    problems = _Problems()
    given = [name for name in INPUTS if name in inputs]

    def read_future_shipments() -> None:
        read_shipments(
            inputs.require_table("future_shipments"), inputs.config.delivery, inputs.validator, to_score=True
        )

    def validate_rows(name: str) -> None:
        inputs.validator.validate_table(inputs.require_table(name))

    if "shipments" in inputs:
        problems.passes(partial(read_shipment_history, inputs))
    if "future_shipments" in inputs:
        problems.passes(read_future_shipments)
    delivery_only = "shipments" in inputs and not {"orders", "future_orders"} & set(given)
    if not delivery_only and problems.passes(lambda: inputs.fc_network):
        _check_forecast(inputs, problems)
    # What no reader got as far as.
    problems.passes(*(partial(validate_rows, name) for name in given if name not in inputs.validator.tables))
    if len(problems) == 1:
        raise next(iter(problems.values()))
    if problems:
        raise InputError(f"{len(problems)} problems:\n" + "\n".join(f"- {problem}" for problem in problems))

    counts = inputs.validator.counts
    rows = [(name, f"{counts[name]:,}", f"{counts[f'{name} rejected']:,}") for name in inputs.validator.versions]
    tables = [pd.DataFrame(rows, columns=["input", "rows", "set aside"])]
    if rejected_rows := inputs.validator.list_rejected_rows():
        reasons = union(rejected_rows).groupBy("input", "reason")
        examples = reasons.agg(F.count("*").alias("rows"), F.min("row").alias("such as"))
        tables.append(examples.toArrow().to_pandas().sort_values(["input", "reason"]))
    return Result.of(Run.start("check", inputs), *tables, "The config and the inputs are fit to use.")


def _check_forecast(inputs: Inputs, problems: _Problems) -> None:
    readers: dict[str, Callable[[], object]] = {
        "items": lambda: inputs.catalogue,
        "capacity": lambda: inputs.capacity,
        "eligibility": lambda: inputs.rules,
        "fc_days": lambda: inputs.conditions,
        "inventory": lambda: inputs.stock,
        "events": lambda: inputs.events,
        "orders": lambda: inputs.order_log,
        "future_orders": lambda: inputs.future_orders,
    }
    problems.passes(*(read for name, read in readers.items() if name in inputs))
    if problems:
        return

    def training() -> None:
        training_set = read_training_set(inputs, inputs.order_log)
        settings = inputs.config.train
        compute_target_shares(training_set.take(training_set.split(settings).train), settings)

    def scoring() -> None:
        _, demand = read_log_and_demand(inputs)
        for name, scenario in scenarios_of(inputs.config, None).items():
            problems.passes(partial(plan, inputs, demand, {name: scenario}))
        if "orders" in inputs:
            check_options(inputs.config, {*demand.orders.ship_options, *inputs.order_log.ship_options})

    problems.passes(inputs.validate_rules, *[training] * ("orders" in inputs), scoring)
