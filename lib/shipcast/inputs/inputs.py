"""A run's inputs, each read once and only when it is needed."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import pandas as pd
from pyspark.sql import SparkSession

from shipcast.config import Config
from shipcast.config.base import Source
from shipcast.config.settings import ReadSettings
from shipcast.errors import ConfigError, suggestion
from shipcast.inputs.calendar import Event
from shipcast.inputs.capacity import CapacityCalendar, deduplicate_fc_days
from shipcast.inputs.conditions import CONDITIONS
from shipcast.inputs.coverage import LogCoverage, find_log_coverage
from shipcast.inputs.eligibility import build_rules, validate_rule_values
from shipcast.inputs.events import build_events
from shipcast.inputs.fcs import FcNetwork, build_fc_network
from shipcast.inputs.headers import HeaderMatcher
from shipcast.inputs.inventory import Stock, read_stock
from shipcast.inputs.items import Catalogue, read_catalogue
from shipcast.inputs.orders import OrderLines, read_future_orders, read_order_log
from shipcast.inputs.sources import InputSource, SourceOpener
from shipcast.inputs.tables import InputTable, parse_input
from shipcast.inputs.time_zones import validate_default_zone
from shipcast.inputs.validator import InputValidator
from shipcast.inputs.zips import read_zips
from shipcast.schema.declarations import Column
from shipcast.schema.inputs import INPUTS
from shipcast.schema.keys import normalize_key
from shipcast.storage.temporary import TemporaryStorage
from shipcast.warning_log import WarningLog

# The cached properties that do not depend on the inputs that `with_overrides` can replace.
SHARED_PROPERTIES = ("fc_network", "catalogue", "capacity", "rules")


class Inputs:
    """Use it in a `with` block, at whose end the temporary copies of large inputs are deleted."""

    def __init__(self, spark: SparkSession, config: Config, sources: Mapping[str, InputSource]) -> None:
        """`sources` replace the config's inputs of the same name."""
        unknown_names = sorted(sources.keys() - INPUTS.keys())
        if unknown_names:
            raise ConfigError(f"There is no input named '{unknown_names[0]}'{suggestion(unknown_names[0], INPUTS)}.")
        self.spark = spark
        self.config = config
        self.validator = InputValidator(config.max_rejected)
        self.storage = TemporaryStorage(config.warehouse.files)
        self._sources: dict[str, InputSource | InputTable] = dict(config.inputs)
        self._sources |= {name: source for name, source in sources.items() if source is not None}
        self._scenario_stocks: dict[tuple[Source | None, Source | None], Stock | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.storage.__exit__()

    def __contains__(self, name: str) -> bool:
        return name in self._sources

    @property
    def warnings(self) -> WarningLog:
        return self.validator.warnings

    def get_table(self, name: str) -> InputTable | None:
        return self.require_table(name) if name in self else None

    def require_table(self, name: str) -> InputTable:
        """Return the parsed input, with the rows marked that its reader has rejected, if it has been read."""
        if name not in self:
            raise ConfigError(f'The input {name} is missing: add {name} = "..." under [inputs].')
        source = self._sources[name]
        if not isinstance(source, InputTable):
            source = self._sources[name] = self.parse_source(name, source)
        return self.validator.tables.get(name, source)

    def parse_source(self, name: str, source: InputSource) -> InputTable:
        settings = self.config.read.get(name, ReadSettings())
        matcher = self._build_matcher(name, settings)
        raw = SourceOpener(self.spark, self.storage, matcher).open_source(source)
        return parse_input(raw, matcher, settings, self.config.timezone, self.warnings)

    def _build_matcher(self, name: str, settings: ReadSettings) -> HeaderMatcher:
        """Read each delivery feature twice, as text_N and number_N, since only its values tell which it is."""
        declaration = INPUTS[name]
        mapping = dict(self.config.columns.get(name, {}))
        features = self.config.delivery.features.listed if name.endswith("shipments") else []
        for index, (_, feature) in enumerate(features):
            text = Column(f"text_{index}", "text", feature, is_key=True, is_feature=True)
            number = Column(f"number_{index}", "number", feature, is_feature=True)
            declaration = replace(declaration, columns=(*declaration.columns, text, number))
            mapping[text.name] = mapping[number.name] = mapping.get(feature, feature)
        sql = " ".join([*settings.computed.values(), settings.filter or ""]).strip()
        return HeaderMatcher(declaration, mapping, sql, reads_all_columns=name == "inventory")

    def collect_rows(self, name: str) -> pd.DataFrame:
        """Return the valid rows of a small input, or no rows if it is not given."""
        table = self.get_table(name)
        if table is None:
            display_columns = [column.display_column for column in INPUTS[name].columns if column.is_key]
            return pd.DataFrame(columns=[*INPUTS[name].names, *display_columns])
        return self.validator.collect_valid_rows(table)

    def with_overrides(self, forecast: dict[str, Any], tables: Mapping[str, InputTable | None]) -> "Inputs":
        """Return inputs for a side forecast, with other settings and no warnings. A table of None removes an input."""
        config = self.config.model_copy(update={"forecast": self.config.forecast.model_copy(update=forecast)})
        other = Inputs(self.spark, config, {})
        other.storage = self.storage
        other.validator = InputValidator(max_rejected=1, warnings=WarningLog(quiet=True))
        sources = {**self._sources, **self.validator.tables}
        sources |= {name: replace(table, name=name, has_instants=False) for name, table in tables.items() if table}
        other._sources = {name: source for name, source in sources.items() if tables.get(name, source) is not None}
        vars(other).update({name: getattr(self, name) for name in SHARED_PROPERTIES})
        return other

    def read_reference_tables(self) -> None:
        """Read the inputs that orders are looked up in, so that their errors come before any long work."""
        for name in (*SHARED_PROPERTIES, "conditions", "stock"):
            getattr(self, name)

    @cached_property
    def fc_network(self) -> FcNetwork:
        fcs = self.validator.collect_valid_rows(self.require_table("fcs"))
        return build_fc_network(fcs, read_zips(self.get_table("zips"), self.validator), self.warnings)

    @cached_property
    def fc_keys(self) -> set[str]:
        """The FCs that an input may name: those in `fcs`, and those that a scenario opens."""
        openings = (opening for scenario in self.config.scenarios.values() for opening in scenario.open)
        return set(self.fc_network.fcs.key) | {normalize_key(opening.fc) for opening in openings}

    @cached_property
    def catalogue(self) -> Catalogue:
        return read_catalogue(self.get_table("items"), self.validator)

    @cached_property
    def capacity(self) -> CapacityCalendar:
        return CapacityCalendar.from_rows(self.collect_rows("capacity"), self.fc_keys)

    @cached_property
    def conditions(self) -> pd.DataFrame:
        return deduplicate_fc_days("fc_days", self.collect_rows("fc_days"), CONDITIONS, self.fc_keys)

    @cached_property
    def rules(self) -> pd.DataFrame:
        rules = build_rules(self.collect_rows("eligibility"), self.fc_keys)
        validate_rule_values(rules, "region", self.fc_network.regions)
        return rules

    def validate_rules(self, trained_options: Collection[str] = ()) -> None:
        """Check the categories and ship options in `eligibility` against those of the items and the orders."""
        known_keys = {"category": set(self.catalogue.categories), "ship_option": set(trained_options)}
        for name, attribute in (("future_orders", "future_orders"), ("orders", "order_log")):
            has_unknown_key = any(set(self.rules[column]) - keys - {""} for column, keys in known_keys.items())
            if has_unknown_key and name in self:
                orders: OrderLines = getattr(self, attribute)
                known_keys["category"] |= orders.categories
                known_keys["ship_option"] |= orders.ship_options.keys()
        for column, keys in known_keys.items():
            validate_rule_values(self.rules, column, keys)

    @cached_property
    def stock(self) -> Stock | None:
        return read_stock(self.get_table("inventory"), self.get_table("receipts"), self.fc_keys, self.validator)

    def read_scenario_stock(self, scenario: str, inventory: Source | None, receipts: Source | None) -> Stock | None:
        """Return the stock with the tables that a scenario replaces."""
        if inventory is None and receipts is None:
            return self.stock
        if (inventory, receipts) not in self._scenario_stocks:
            inventory_table, receipts_table = (
                replace(self.parse_source(name, source), name=f"{name} of {scenario}")
                if source
                else self.get_table(name)
                for name, source in (("inventory", inventory), ("receipts", receipts))
            )
            stock = read_stock(inventory_table, receipts_table, self.fc_keys, self.validator)
            self._scenario_stocks[inventory, receipts] = stock
        return self._scenario_stocks[inventory, receipts]

    @cached_property
    def order_log(self) -> OrderLines:
        order_log = read_order_log(self.require_table("orders"), self.fc_network, self.validator)
        table = self.require_table("orders")
        if table.has_instants and self.config.timezone == "UTC":
            is_explicit = "timezone" in self.config.model_fields_set
            validate_default_zone(table.rows, self.fc_network, is_explicit, self.warnings)
        return order_log

    @cached_property
    def future_orders(self) -> OrderLines:
        return read_future_orders(self.require_table("future_orders"), self.fc_network.zips, self.validator)

    @cached_property
    def events(self) -> list[Event]:
        return build_events(self.collect_rows("events"))

    @cached_property
    def coverage(self) -> LogCoverage:
        """Which days the log holds in full. Demand, replenishment, backtests and actuals all go by it."""
        return find_log_coverage(self.order_log.daily, self.config.forecast.holidays, self.warnings, self.events)
