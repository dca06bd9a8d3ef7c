"""Gather what the report shows, from one moment of the warehouse."""

import json
from dataclasses import dataclass

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shipcast.config.settings import BASE
from shipcast.delivery.model import DeliveryModel
from shipcast.errors import ConfigError
from shipcast.inputs.inputs import Inputs
from shipcast.scenarios.worlds import placed_openings
from shipcast.schema.outputs import OUTPUTS
from shipcast.training.store import ModelStore
from shipcast.warehouse.published import Published


@dataclass(frozen=True)
class Contents:
    # base first.
    scenarios: list[str]
    made_at: pd.Timestamp
    model_version: int | None
    notes: list[str]
    # The mode policy's results in words.
    findings: list[str]
    # The tables of these names.
    node_drain: pd.DataFrame
    network_drain: pd.DataFrame
    unfulfilled: pd.DataFrame
    metrics: pd.DataFrame
    backtest: pd.DataFrame
    plan_accuracy: pd.DataFrame
    # By scenario and zip3: its main `fc`, and its units, unit_km and in_region_units.
    areas: pd.DataFrame
    # Rows by input and reason.
    rejected: pd.DataFrame
    # lat and lon by zip3, and by scenario and fc. Empty without the `fcs` input.
    area_points: pd.DataFrame
    fc_points: pd.DataFrame


def comparable_scenarios(published: Published) -> list[str]:
    runs = published.scenarios
    if BASE not in runs:
        raise ConfigError(f"No forecast has been published to {published.warehouse} yet: run `shipcast score` first.")
    return [name for name in dict.fromkeys([BASE, *runs]) if runs[name].basis == runs[BASE].basis]


def gather(inputs: Inputs, published: Published) -> Contents:
    scenarios, runs = comparable_scenarios(published), published.scenarios
    notes = [note for name in scenarios for note in json.loads(runs[name].notes)]
    if stale := sorted(runs.keys() - set(scenarios)):
        notes.append(f"{', '.join(stale)} rests on other inputs than base and is left out: run `shipcast score`.")

    def table(name: str) -> DataFrame:
        rows = published.table(name) or published.warehouse.frame(name, pd.DataFrame(columns=OUTPUTS[name].names))
        return rows.where(F.col("scenario").isin(scenarios)) if OUTPUTS[name].partition == "scenario" else rows

    def collected(rows: DataFrame) -> pd.DataFrame:
        return rows.toArrow().to_pandas(date_as_object=False)

    sums = {"units": "expected_units", "unit_km": "expected_units * mean_distance_km", "near": "in_region_units"}
    lanes = (
        table("lane_flow")
        .groupBy("scenario", "zip3", "fc")
        .agg(*(F.expr(f"sum({of})").alias(n) for n, of in sums.items()))
    )
    areas = lanes.groupBy("scenario", "zip3").agg(
        F.max_by("fc", "units").alias("fc"), *(F.sum(n).alias(n) for n in sums)
    )
    names = ("node_drain", "network_drain", "unfulfilled", "metrics", "backtest", "plan_accuracy")
    delivery_model = ModelStore.open(published.warehouse, DeliveryModel).usable()
    area_points, fc_points = _points(inputs, scenarios)
    return Contents(
        scenarios,
        pd.Timestamp(runs[BASE].finished_at.timestamp(), unit="s", tz="UTC").tz_convert(inputs.config.timezone),
        runs[BASE].model_version,
        list(dict.fromkeys(notes)),
        delivery_model.card.findings if delivery_model else [],
        **{name: collected(table(name)) for name in names},
        areas=collected(areas),
        rejected=collected(table("rejected_rows").groupBy("input", "reason").agg(F.count("*").alias("rows"))),
        area_points=area_points,
        fc_points=fc_points,
    )


def _points(inputs: Inputs, scenarios: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    if "fcs" not in inputs:
        return pd.DataFrame(), pd.DataFrame()
    network, points = inputs.fc_network, {}
    for name in scenarios:
        openings = inputs.config.scenarios[name].open if name in inputs.config.scenarios else ()
        sites = pd.concat([network.fcs, placed_openings(openings, network.zips)]) if openings else network.fcs
        points[name] = sites.set_index("fc")[["lat", "lon"]]
    return network.zips.locations.iloc[len(network.zips.zips) :].set_index("zip3")[["lat", "lon"]], pd.concat(points)
