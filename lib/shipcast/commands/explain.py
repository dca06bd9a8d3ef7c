"""Say why an order goes where it does."""

from dataclasses import replace
from datetime import date, timedelta
from operator import methodcaller

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.commands.result import Result
from shipcast.commands.score import current_models
from shipcast.config.settings import BASE
from shipcast.dates import to_date
from shipcast.demand.future_demand import DemandForecast, build_demand_forecast
from shipcast.engine.candidates import Exclusion, find_exclusions, get_required_stock, is_accepting_orders
from shipcast.engine.scenario import CompiledScenario
from shipcast.errors import ConfigError, InputError
from shipcast.forecast.forecasting import make_forecast
from shipcast.inputs.batches import set_columns
from shipcast.inputs.eligibility import build_eligibility_table
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.parsing import parse_text
from shipcast.inputs.rows import LocalRows
from shipcast.inputs.snapshots import schedule_snapshots
from shipcast.inputs.tables import InputTable
from shipcast.inputs.zips import UNKNOWN_LOCATION
from shipcast.scenarios.plan import Group, plan, scenarios_of
from shipcast.schema.keys import normalize_key
from shipcast.warehouse.runs import Run
from shipcast_models.inference.distance import km_between, unit_vectors

_SHOWN = 10
EXCLUSION_TEXTS = {
    Exclusion.NOT_OPEN: "not open",
    Exclusion.HAZMAT: "may not ship hazmat",
    Exclusion.ELIGIBILITY_RULE: "barred by an eligibility rule",
    Exclusion.BLOCKED: "blocked by the scenario",
    Exclusion.NO_STOCK: "does not hold enough",
    Exclusion.NO_CAPACITY: "has no capacity that day",
    Exclusion.NONE: "its stock has moved",
}
_EXPLANATION = "line string, fc string, probability double, km double, on_hand double, ruled_out string"


def explain(inputs: Inputs, order: str | None, line: dict[str, object], scenario: str) -> Result:
    """For the `order` of that id, or for a made-up `line` of future_orders."""
    run, scenarios = Run.start("explain", inputs), scenarios_of(inputs.config, scenario)
    model, delivery_model = current_models(run)
    usual_day = inputs.config.forecast.start or model.card.log_ends + timedelta(1)
    source = _number_lines(_find(inputs, order) if order else _made_up(inputs, line, usual_day))
    tables: dict[str, InputTable | None] = dict.fromkeys(("orders", "demand", "shipments", "future_shipments"))
    alone = inputs.with_overrides({"feedback": False, "buckets": 1}, tables | {"future_orders": source})
    demand = build_demand_forecast(alone)
    if scenario != BASE and ("orders" in inputs or "future_orders" in inputs):
        demand = replace(demand, all_orders=build_demand_forecast(inputs).orders)
    lines = inputs.catalogue.add_attributes(demand.orders.lines).toArrow().to_pandas().sort_values("line_id")
    if (lines.location_index == UNKNOWN_LOCATION).any():
        raise InputError("The order's zip is not in zips, so no FC ships it.")
    (group,), vocabulary = plan(alone, demand, scenarios)
    (world,) = group.worlds(alone, demand.horizon, vocabulary, lambda _, staying: staying)
    policy = delivery_model if scenarios[scenario].mode_policy else None
    forecast = make_forecast(alone, None, demand, model, scenarios, ("order_scores",), policy)
    chances = forecast.large["order_scores"].toArrow().to_pandas()
    explanations = [_by_fc(one, chances, inputs, group, world, demand) for one in lines.itertuples()]

    parts: list[str | pd.DataFrame] = []
    for one, table in zip(lines.itertuples(), explanations, strict=True):
        what = " ".join(
            filter(None, [f"{one.units} x {one.sku_name or 'an item'}", one.ship_option and f"by {one.ship_option}"])
        )
        parts += [f"{what}, ordered on {to_date(one.day)}, in {scenario}:", *_shown(table)]
    if "fc" in source.available_columns:
        logged_fcs = source.rows.collect()["fc_name"].drop_null().unique().to_pylist()
        parts.append(f"The log has it shipped from {', '.join(sorted(logged_fcs))}.")
    parts.append("Stock is that of the snapshot in force. In a forecast, other orders also use up stock and capacity.")
    explanation = inputs.spark.createDataFrame(pd.concat(explanations, ignore_index=True), _EXPLANATION)
    return replace(Result.of(run, *parts), frames={"explanation": explanation})


def _find(inputs: Inputs, order: str) -> InputTable:
    is_order = pc.field("order_id").isin(parse_text(pa.chunked_array([[order]])).to_pylist())
    for name in ("future_orders", "orders"):
        if table := inputs.get_table(name):
            lines = table.rows.transform(lambda batch: batch.filter(is_order)).collect()
            if len(lines):
                return replace(table, rows=LocalRows(inputs.spark, inputs.storage, lines))
    raise InputError(f"Neither future_orders nor orders has the order '{order}'.")


def _number_lines(order: InputTable) -> InputTable:
    """Replace each line's id by its position and its SKU."""

    def number_lines(lines: pa.Table) -> pa.Table:
        lines = lines.sort_by([("line_id", "ascending"), ("sku", "ascending")])
        skus = enumerate(lines["sku_name"].to_pylist(), 1)
        return set_columns(
            lines, {"line_id": pa.array([f"{number}: {sku}" if sku else str(number) for number, sku in skus])}
        )

    return order.transform(number_lines)


def _made_up(inputs: Inputs, line: dict[str, object], usual_day: date) -> InputTable:
    if not line.get("zip"):
        raise ConfigError("Say which order to explain: give its id, or a zip and perhaps a sku and ship option.")
    given = {name: value for name, value in line.items() if value is not None}
    row = pd.DataFrame([{"order_id": "1", "order_time": f"{usual_day} 12:00"} | given])
    unmapped_config = inputs.config.model_copy(update={"columns": {}, "read": {}})
    return Inputs(inputs.spark, unmapped_config, {}).parse_source("future_orders", row)


def _by_fc(
    line: pd.Series,
    chances: pd.DataFrame,
    inputs: Inputs,
    group: Group,
    world: CompiledScenario,
    demand: DemandForecast,
) -> pd.DataFrame:
    sites, place, at = (
        group.sites,
        inputs.fc_network.zips.locations.iloc[line.location_index],
        line.day - demand.horizon.first,
    )
    held = np.full(len(sites), np.nan)
    if group.stock:
        horizon = replace(demand.horizon, first=line.day)
        opening_days = schedule_snapshots(group.stock, inputs.fc_network.fcs, horizon, inputs.warnings).opening_days
        rows = group.stock.inventory.table.transform(methodcaller("filter", pc.field("sku") == (line.sku or "")))
        sums = rows.aggregate(["day", "key"], {"units": ("units", "sum")})
        sums = sums[sums.day == sums.key.map(opening_days).fillna(opening_days.max())]
        held = sites.key.map(sums.set_index("key").units).fillna(0).to_numpy(float)
    line_class = {"hazmat": bool(line.hazmat), "category": line.category, "ship_option": line.ship_option}
    blocked_keys = [normalize_key(fc) for block in group.scenarios[world.name].block for fc in block.fc]
    # Only an FC without a probability is explained, so a block counts without a test of its filter.
    (exclusions,) = find_exclusions(
        build_eligibility_table(inputs.rules, sites),
        pd.DataFrame([line_class | {"region": place.region}]).fillna(""),
        world.is_open[at],
        is_blocked=sites.key.isin(blocked_keys).to_numpy(),
        has_stock=~(held < get_required_stock(line.units, False)),
        is_accepting=is_accepting_orders(world.capacity[at], can_wait=False),
    )
    chance = sites.fc.map(chances[chances.line_id == line.line_id].groupby("fc").probability.sum())
    table = {
        "line": line.line_id,
        "fc": sites.fc,
        "probability": chance.fillna(0).astype(float),
        "km": km_between(
            unit_vectors(sites.lat, sites.lon), unit_vectors(np.array([place.lat]), np.array([place.lon]))
        ),
        "on_hand": held,
        "ruled_out": pd.Series(exclusions).map(EXCLUSION_TEXTS).where(chance.isna(), None),
    }
    return pd.DataFrame(table).astype({"km": float}).sort_values(["probability", "km"], ascending=[False, True])


def _shown(table: pd.DataFrame) -> list[str | pd.DataFrame]:
    candidates = table[table.ruled_out.isna()]
    best = candidates.head(_SHOWN).drop(columns=["line", "ruled_out"]).dropna(axis=1).round({"probability": 3, "km": 0})
    rest = candidates.iloc[_SHOWN:]
    others = [f"Less likely, {rest.probability.sum():.1%} in all: {', '.join(rest.fc)}"] * bool(len(rest))
    others += [f"Ruled out, {reason}: {', '.join(fcs)}" for reason, fcs in table.groupby("ruled_out").fc]
    return [best if len(best) else "No FC can ship it.", *others]
