"""Check the scenarios against the inputs, and group those that can share one stream of rows."""

from collections import defaultdict
from dataclasses import dataclass
from operator import methodcaller

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.config import Config
from shipcast.config.scenarios import LineChange, Scenario
from shipcast.config.settings import BASE
from shipcast.dates import Horizon, to_date
from shipcast.demand.future_demand import DemandForecast
from shipcast.engine.hashing import hash_columns
from shipcast.engine.scenario import CompiledScenario
from shipcast.errors import ConfigError, InputError, suggestion
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.inventory import Stock, require_skus
from shipcast.inputs.rows import Rows
from shipcast.inputs.snapshots import schedule_snapshots
from shipcast.scenarios.vocabulary import Vocabulary, normalize_keys
from shipcast.scenarios.worlds import TransferWeights, WorldBuilder, all_sites
from shipcast.schema.limits import check_limit


@dataclass(frozen=True)
class Group:
    """Scenarios with the same inventory and receipts."""

    stock: Stock | None
    # Whether the log's shipments came out of this inventory.
    matches_log: bool
    scenarios: dict[str, Scenario]
    sites: pd.DataFrame

    def worlds(
        self, inputs: Inputs, horizon: Horizon, vocabulary: Vocabulary, get_weights: TransferWeights
    ) -> list[CompiledScenario]:
        snapshot = None
        if self.stock:
            schedule = schedule_snapshots(self.stock, inputs.fc_network.fcs, horizon, inputs.warnings)
            snapshot = int(schedule.opening_days.min())
        return [
            WorldBuilder(name, scenario, inputs, self.sites, horizon).build(vocabulary, get_weights, snapshot)
            for name, scenario in self.scenarios.items()
        ]


def scenarios_of(config: Config, only: str | None) -> dict[str, Scenario]:
    scenarios = {BASE: Scenario(), **config.scenarios}
    if only is not None and only not in scenarios:
        raise ConfigError(
            f"There is no scenario '{only}'{suggestion(only, scenarios)}: the config has {', '.join(scenarios)}."
        )
    return scenarios if only is None else {only: scenarios[only]}


def plan(inputs: Inputs, demand: DemandForecast, scenarios: dict[str, Scenario]) -> tuple[list[Group], Vocabulary]:
    row_count = len(inputs.fc_network.fcs) * demand.horizon.length * len(scenarios)
    check_limit("FCs x days x scenarios", row_count, "lower forecast.days or the number of scenarios")
    alike: dict[tuple, dict[str, Scenario]] = defaultdict(dict)
    for name, scenario in scenarios.items():
        alike[scenario.inventory, scenario.receipts][name] = scenario
    vocabulary, groups = _vocabulary(inputs, demand, scenarios), []
    for (inventory, receipts), members in alike.items():
        stock = inputs.read_scenario_stock(next(iter(members)), inventory, receipts)
        if stock:
            require_skus(
                "future_orders" if demand.daily_forecast is None else "orders", demand.orders.available_columns
            )
            _validate_opening_fcs(inputs.fc_network.fcs, stock, demand.horizon)
        groups.append(Group(stock, inventory is None, members, all_sites(inputs, members.values())))
        groups[-1].worlds(inputs, demand.horizon, vocabulary, lambda _, staying: staying)
        for name, scenario in members.items():
            _check_new_stock(name, scenario, stock)
            _note_idle_changes(inputs, name, scenario, demand)
    return groups, vocabulary


def new_options(config: Config, scenario: Scenario) -> list[str]:
    """The ship options that it moves orders to."""
    by_policy = config.delivery.ship_options.values() if scenario.mode_policy else ()
    return [*(move.to_ship_option for move in scenario.move_orders), *by_policy]


def check_options(config: Config, known: set[str]) -> None:
    for name, scenario in config.scenarios.items():
        for option in set(normalize_keys(new_options(config, scenario))) - known:
            raise ConfigError(
                f"Scenario {name} moves orders to {option}{suggestion(option, known)}, which no order has had."
            )
    waits = config.forecast.max_wait
    for option in set(normalize_keys(waits if isinstance(waits, dict) else ())) - known:
        raise ConfigError(f"forecast.max_wait names {option}{suggestion(option, known)}, which no order has had.")


def _line_changes(scenario: Scenario) -> list[LineChange]:
    return [*scenario.scale_demand, *scenario.move_orders, *scenario.block, *scenario.mode_policy]


def _vocabulary(inputs: Inputs, demand: DemandForecast, scenarios: dict[str, Scenario]) -> Vocabulary:
    """A filter that matches nothing is a slip, and would pass for a what-if that changes nothing."""
    changes = [(name, change) for name, scenario in scenarios.items() for change in _line_changes(scenario)]
    named = {
        key: set(normalize_keys(value for _, change in changes for value in getattr(change, key)))
        for key in ("sku", "category")
    }
    places = inputs.fc_network.zips.locations
    all_orders = demand.all_orders or demand.orders
    found = {key: _find_keys(key, keys, [inputs.catalogue.rows, all_orders.rows]) for key, keys in named.items()}
    skus = sorted(found["sku"])
    sku_hashes = dict(zip(skus, hash_columns(pa.array(skus, pa.string())).tolist(), strict=True))
    targets = normalize_keys(
        option for scenario in scenarios.values() for option in new_options(inputs.config, scenario)
    )
    options = ["", *sorted({*demand.orders.ship_options, *all_orders.ship_options, *targets})]
    areas = set(places.zip3)
    known = {
        **found,
        "region": inputs.fc_network.regions,
        "ship_option": options,
        "zip3": areas | set(normalize_keys(areas)),
    }
    for name, change in changes:
        for key, values in known.items():
            for value in set(normalize_keys(getattr(change, key))) - set(values):
                raise ConfigError(
                    f"Scenario {name} names the {key} {value}{suggestion(value, values)}, which no order has."
                )
    return Vocabulary(
        places, options, ["", *sorted((named["category"] | set(inputs.rules.category)) - {""})], sku_hashes
    )


def _find_keys(column: str, keys: set[str], tables: list[Rows | None]) -> set[str]:
    """Return those of `keys` that are in `column` of any of `tables`. A table is read only while some are missing."""
    found: set[str] = set()
    for rows in tables:
        if rows is not None and keys - found:
            is_named = pc.field(column).isin(pa.array(keys, pa.string()))
            found |= set(rows.transform(methodcaller("filter", is_named)).aggregate([column], {})[column])
    return found


def _validate_opening_fcs(fcs: pd.DataFrame, stock: Stock, horizon: Horizon) -> None:
    """Raise for an FC that opens within the forecast without stock, since it would be forecast at zero."""
    stocked_keys = {*stock.inventory.dates.key, *(stock.receipts.dates.key if stock.receipts else ())}
    unstocked = fcs[fcs.opens.between(horizon.first, horizon.last) & ~fcs.key.isin(stocked_keys)]
    if len(unstocked):
        raise InputError(
            f"fcs opens {unstocked.fc.iloc[0]} on {to_date(unstocked.opens.iloc[0])}, but neither inventory nor "
            "receipts has a row for it: add its receipts, or remove it from fcs and open it in a scenario with "
            "stock_like."
        )


def _check_new_stock(name: str, scenario: Scenario, stock: Stock | None) -> None:
    for opening in scenario.open if stock else ():
        assert stock
        (key,), borrows = normalize_keys([opening.fc]), bool(opening.stock_like or opening.stock_from)
        has_inventory = key in set(stock.inventory.dates.key)
        if borrows and has_inventory:
            raise ConfigError(
                f"Scenario {name} gives {opening.fc} other FCs' stock, and inventory has rows for it: keep one."
            )
        if not (borrows or has_inventory or (stock.receipts and key in set(stock.receipts.dates.key))):
            raise ConfigError(
                f"Scenario {name} opens {opening.fc} with no stock: give it stock_like, stock_from or inventory rows."
            )


def _note_idle_changes(inputs: Inputs, name: str, scenario: Scenario, demand: DemandForecast) -> None:
    horizon, notes = demand.horizon, inputs.warnings
    for change in (*scenario.close, *scenario.open, *scenario.capacity, *_line_changes(scenario)):
        if not np.any(horizon.between(change.start, change.end)):
            notes.add(
                f"A change in {name} falls outside the forecast, {to_date(horizon.first)} to {to_date(horizon.last)}."
            )
    if (scenario.capacity or scenario.receipts) and not inputs.config.forecast.feedback:
        notes.add(f"Without feedback, capacity and receipts are ignored, in {name} too.")
