"""Every setting, with its default and its meaning."""

import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field, field_validator, model_validator

from shipcast.config.base import Dated, Location, Names, OneOrMore, Section, Source, anchor_if_directory
from shipcast.config.delivery import DeliverySettings
from shipcast.config.includes import resolve_includes
from shipcast.config.scenarios import Scenario
from shipcast.errors import suggestion
from shipcast.schema.inputs import INPUTS
from shipcast.schema.limits import LIMITS

BASE = "base"
Wait = Annotated[int, Field(ge=0, le=30)]
Width = Annotated[int, Field(ge=1, le=1024)]


class WarehouseSettings(Section):
    """A bare string is `files`, and the tables go there too."""

    files: Location = Field(description="The folder or URI for stored models and scratch files.")
    schema_name: str | None = Field(
        None, alias="schema", pattern=r"^[\w-]+(\.[\w-]+)?$", description="The catalog schema for the tables."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, given: Any) -> Any:
        return {"files": given} if isinstance(given, str | Path) else given


class ReadSettings(Section):
    filter: str | None = Field(None, description="A SQL condition on your own columns. Other rows are ignored.")
    computed: dict[str, str] = Field({}, description="New columns, each a SQL expression on yours. They come first.")
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="How to read 01/02/2026 if no row settles it.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, if no row settles it.")


class TrainSettings(Section):
    split: Literal["time", "random"] = Field(
        "time", description="`time` holds out the latest orders; `random` is the paper's thirds."
    )
    max_lines: int = Field(500_000, ge=1_000, description="A longer log is sampled to this many lines.")
    max_epochs: int = Field(60, ge=1, description="Early stopping usually ends training well before this.")
    hidden: tuple[Width, Width] = Field((32, 16), description="The widths of the two hidden layers.")
    baskets: bool = Field(True, description="Learn how an order's lines go together. `false` routes each alone.")
    seed: int = Field(0, ge=0, description="Seeds the sample, the split and the weights.")
    on: Literal["driver", "worker"] = Field("driver", description="Where the training loop runs.")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="`auto` uses a GPU when there is one.")
    node_lambda: Annotated[tuple[Annotated[float, Field(ge=0)], ...], OneOrMore, Field(min_length=1)] = Field(
        (0,), description="The weight of the node-level regulariser. Of several, validation picks one."
    )
    target_shares: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(
        {}, description="The regulariser's target share of lines, by FC. The others split the rest as in the log."
    )
    mlflow_experiment: str | None = Field(None, description="Log parameters, metrics and the model to this experiment.")


class Peak(Dated):
    start: date = Field(alias="from", description="The first day of the peak.")
    end: date = Field(alias="to", description="The last day of the peak.")
    factor: float = Field(
        ge=0, le=100, description="Demand relative to an ordinary day. It replaces last year's peak on those dates."
    )


class ForecastSettings(Section):
    start: date | None = Field(None, description="The first day of generated orders. Default: the day after the log.")
    days: int | None = Field(
        None, ge=1, le=LIMITS["forecast days"], description="Days of generated orders. Default: 91, or all of `demand`."
    )
    feedback: bool = Field(True, description="Stock runs down and capacity binds. `false` is the paper's way.")
    order_scores: bool = Field(False, description="Also write `order_scores`.")
    sku_drain: bool = Field(False, description="Also write `sku_drain`.")
    receipts_complete: bool = Field(False, description="Assume no replenishment beyond the `receipts` table.")
    max_wait: Wait | dict[str, Wait] | None = Field(
        None,
        description="Working days that an order may wait at a full FC, or a table of them by ship option. "
        "Default: 2 if the log has `ship_time`, else 0.",
    )
    growth: float | None = Field(
        None, gt=-1, le=20, description="Yearly growth of generated demand: 0.1 is 10%. It replaces the log's trend."
    )
    peaks: Annotated[tuple[Peak, ...], OneOrMore] = Field((), description="Dated peaks in generated demand.")
    holidays: str = Field("US", description="The ISO code of the country whose holidays move demand.")
    demand_model: Annotated[str, AfterValidator(anchor_if_directory)] | None = Field(
        None,
        description="A Chronos-2 model's hub name or directory, to join the forecaster. Needs the `chronos` extra.",
    )
    week_start: Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"] = Field(
        "monday", description="The first day of a week in the weekly tables."
    )
    seed: int = Field(0, ge=0, description="Seeds generated orders and draws.")
    buckets: int | None = Field(
        None, ge=1, le=4096, description="SKU buckets, and so parallel tasks. Default: set by the size of the inputs."
    )
    plan: str | None = Field(
        None, description="A label in `node_drain_history`. It stays with the first run that uses it."
    )


class BacktestSettings(Section):
    origins: int = Field(3, ge=1, le=52, description="How many past dates to forecast from.")
    days: int = Field(14, ge=1, le=LIMITS["forecast days"], description="The length of each forecast.")
    step: int = Field(7, ge=1, description="Days between origins.")
    actual_orders: bool = Field(False, description="Score the orders that really came, instead of generated ones.")
    actual_receipts: bool = Field(False, description="Use the receipts that really came after each origin.")


class ActualsSettings(Section):
    scenarios: Names = Field(
        (), description="What-ifs that were carried out. Their labelled plans are graded beside base."
    )


class SparkSettings(Section):
    """Used only when Shipcast starts Spark itself."""

    master: str | None = Field(None, description="A master or Spark Connect URL. Default: `local[*]`.")
    jars: Annotated[tuple[Location, ...], OneOrMore] = Field(
        (), description="Delta's JAR files, or a folder of them, for a machine that cannot reach Maven Central."
    )
    conf: dict[str, str | int | bool] = Field({}, description="Spark properties. Quote the keys.")


class Config(Section):
    warehouse: WarehouseSettings = Field(description="A folder or URI, or `{ schema = ..., files = ... }`.")
    title: str = Field("FC forecast", description="The report's heading.")
    timezone: str = Field("UTC", description="Times with an offset are moved to this zone. Others are taken as is.")
    max_rejected: float = Field(0.05, ge=0, le=1, description="The share of an input's rows that may be set aside.")
    inputs: dict[str, Source] = Field({}, description="Where each input is.")
    columns: dict[str, dict[str, int | str]] = Field(
        {}, description="For each input, our column name = yours, or its position (from 1) in a file with no header."
    )
    read: dict[str, ReadSettings] = Field({}, description="For each input, how to read it.")
    train: TrainSettings = Field(TrainSettings(), description="Training.")
    forecast: ForecastSettings = Field(ForecastSettings(), description="Scoring.")
    scenarios: dict[str, Scenario] = Field({}, max_length=LIMITS["scenarios"], description="What-ifs, by name.")
    delivery: DeliverySettings = Field(DeliverySettings(), description="Delivery outcomes and mode choice.")
    backtest: BacktestSettings = Field(BacktestSettings(), description="Backtests.")
    actuals: ActualsSettings = Field(ActualsSettings(), description="Plans against actuals.")
    spark: SparkSettings = Field(SparkSettings(), description="The Spark session.")

    _folder: str | None = None

    def model_post_init(self, context: Any) -> None:
        self._folder = str(context["folder"].resolve()) if context and context["folder"] else None

    @property
    def folder(self) -> str | None:
        """Where the config's file is."""
        return self._folder

    def their_name(self, table: str, column: str) -> str:
        """What the user calls one of our columns."""
        return str(self.columns.get(table, {}).get(column, column))

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone not in available_timezones():
            raise ValueError(f"unknown time zone '{zone}'{suggestion(zone, available_timezones())}")
        return zone

    @field_validator("inputs", "columns", "read")
    @classmethod
    def _known_inputs(cls, by_input: dict[str, Any]) -> dict[str, Any]:
        for name in by_input:
            if name not in INPUTS:
                raise ValueError(f"unknown input '{name}'{suggestion(name, INPUTS)}")
        return by_input

    @field_validator("scenarios")
    @classmethod
    def _spell_out(cls, scenarios: dict[str, Scenario]) -> dict[str, Scenario]:
        for name in scenarios:
            if name.lower() == BASE or not re.fullmatch(r"\w[\w .%+-]{0,79}", name):
                raise ValueError(f"rename '{name}': use letters, digits, spaces and _ . % + -, and not '{BASE}'")
        return resolve_includes(scenarios)

    @model_validator(mode="after")
    def _modes_have_options(self) -> Self:
        for name, scenario in self.scenarios.items():
            if scenario.mode_policy and not self.delivery.ship_options:
                raise ValueError(f"scenario {name} has mode_policy: map modes to ship options in delivery.ship_options")
        return self

    @model_validator(mode="after")
    def _known_columns(self) -> Self:
        for name, mapping in self.columns.items():
            for column in mapping.keys() - set(INPUTS[name].names):
                raise ValueError(
                    f"columns.{name}: unknown column '{column}'{suggestion(column, INPUTS[name].names)}; "
                    "our name goes on the left, yours on the right"
                )
        return self
