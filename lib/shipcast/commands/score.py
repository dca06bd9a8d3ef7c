"""Score base and the scenarios with the current model, and publish."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
from pyspark.sql import functions as F

from shipcast.commands.result import Result
from shipcast.config.scenarios import Scenario
from shipcast.config.settings import BASE
from shipcast.dates import to_date
from shipcast.delivery.model import DeliveryModel
from shipcast.forecast.detail_tables import DETAIL_TABLES
from shipcast.forecast.forecasting import make_forecast, read_log_and_demand
from shipcast.inputs.inputs import Inputs
from shipcast.routing.model import RoutingModel
from shipcast.scenarios.plan import scenarios_of
from shipcast.training.store import ModelStore
from shipcast.warehouse.published import Published
from shipcast.warehouse.runs import Run, Write
from shipcast.warning_log import logger

_BUSIEST = 8


def score(inputs: Inputs, only: str | None = None) -> Result:
    run, settings = Run.start("score", inputs), inputs.config.forecast
    scenarios = scenarios_of(inputs.config, only)
    logger.info("Reading the inputs")
    with ThreadPoolExecutor(1) as pool:  # A session's first Delta query takes seconds, mostly on one thread.
        stored = pool.submit(lambda: (current_models(run), Published.now(run.warehouse)))
        try:
            inputs.read_reference_tables()
        finally:  # A missing or damaged model is named first.
            (model, delivery_model), published = stored.result()
    logger.info("Scoring with model version %d", run.model_version)
    if delivery_model is None and "shipments" in inputs:
        inputs.warnings.add("Late units and shipping cost are withheld until `shipcast delivery train` has run.")
    history, demand = read_log_and_demand(inputs, model.lags is not None)
    inputs.validate_rules(model.card.encoder.ship_options)
    weights = [one.card.weights_sha256 for one in (model, delivery_model) if one]
    run.basis = _basis(inputs, weights, uses_log=history is not None) or run.id
    scenarios = _with_outdated(run, scenarios, published)
    run.scenarios = list(scenarios)
    names = [*scenarios, *run.retired]
    details = tuple(name for name in DETAIL_TABLES if getattr(settings, name, True))
    forecast = make_forecast(inputs, history, demand, model, scenarios, details, delivery_model)
    writes = [Write(name, rows, names) for name, rows in (forecast.large | forecast.small).items()]
    # Their rows are of an earlier forecast.
    writes += run.emptied(set(DETAIL_TABLES) - set(details), names)
    writes.append(Write("demand_forecast", demand.build_table(), ()))
    drain = forecast.small["node_drain"]
    with run.turn():
        labelled = drain.assign(as_of=run.started_at, plan=drain.scenario.map(_labels(run)).astype("string"))
        run.publish([*writes, Write("node_drain_history", labelled)])
    horizon = demand.horizon
    return Result.of(
        run,
        f"Scored {forecast.line_count:,} order lines from {to_date(horizon.first)} to {to_date(horizon.last)}. "
        "Units a day at the busiest FCs:",
        _busiest(drain, forecast.small["network_drain"]),
        f"The Delta tables are in {run.warehouse}: {', '.join(sorted(run.versions))}.",
    )


def current_models(run: Run) -> tuple[RoutingModel, DeliveryModel | None]:
    store = ModelStore.open(run.warehouse, RoutingModel)
    run.model_version, model = store.load()
    deliveries = ModelStore(run.warehouse, DeliveryModel, store.all_changes)
    return model, deliveries.load()[1] if deliveries.current else None


def _labels(run: Run) -> dict[str, str]:
    """The plan label for each scenario that has not had it. A second forecast under one label would double its sums."""
    label = run.config.forecast.plan
    if label is None:
        return {}
    history = Published.now(run.warehouse).table("node_drain_history")
    rows = history.where(F.col("plan") == label).select("scenario").distinct().collect() if history else []
    if taken := {row.scenario for row in rows} & set(run.scenarios):
        run.validator.warnings.add(
            f"The plan '{label}' stands as first published, so {', '.join(sorted(taken))} has no label."
        )
    return dict.fromkeys(set(run.scenarios) - taken, label)


def _basis(inputs: Inputs, weights: list[str], uses_log: bool) -> str | None:
    """None when an input has no version, as a DataFrame has not: nothing is then known to be comparable."""
    unused = {"shipments", "future_shipments"} | (set() if uses_log else {"orders"})
    versions = {name: version for name, version in inputs.validator.versions.items() if name not in unused}
    if None in versions.values():
        return None
    settings = inputs.config.model_dump(
        mode="json", include={"timezone", "inputs", "columns", "read", "forecast", "delivery"}
    )
    for harmless in ("plan", "order_scores", "sku_drain"):
        del settings["forecast"][harmless]
    return hashlib.sha256(json.dumps([weights, versions, settings], sort_keys=True).encode()).hexdigest()[:16]


def _with_outdated(run: Run, wanted: dict[str, Scenario], now: Published) -> dict[str, Scenario]:
    """Add base, and the published scenarios, if they rest on another model or other inputs."""
    published, known = now.scenarios, scenarios_of(run.config, None)
    outdated = {name for name, earlier in published.items() if earlier.basis != run.basis} | ({BASE} - published.keys())
    if added := sorted((outdated & known.keys()) - wanted.keys()):
        run.validator.warnings.add(
            f"{', '.join(added)} is scored too, so that every scenario rests on this model and these inputs."
        )
    # A scenario that has left the config cannot be rescored, and must not stay to be compared with the new base.
    run.retired = sorted(outdated - known.keys())
    if run.retired:
        run.validator.warnings.add(
            f"{', '.join(run.retired)} has left the config and is out of date, so only node_drain_history keeps it."
        )
    return {name: scenario for name, scenario in known.items() if name in wanted or name in outdated}


def _busiest(drain: pd.DataFrame, network: pd.DataFrame) -> pd.DataFrame:
    order = list(dict.fromkeys(drain.scenario))
    daily = drain.pivot_table(index="fc", columns="scenario", values="expected_units")[order]
    # The FCs that a what-if changes most are as much of interest as the largest.
    changed = daily.fillna(0).max(axis=1) - daily.fillna(0).min(axis=1)
    shown = daily.loc[
        daily.max(axis=1).nlargest(_BUSIEST).index.union(changed[changed >= 1].nlargest(3).index, sort=False)
    ]
    totals = (
        network.groupby("scenario")[["expected_units", "unfulfilled_units"]]
        .mean()
        .T.set_axis(["all FCs", "unfulfilled"])
    )
    table = pd.concat([shown, totals[order]]).map(lambda units: "-" if pd.isna(units) else f"{units:,.0f}")
    return table.rename_axis(index="fc", columns=None).reset_index()
