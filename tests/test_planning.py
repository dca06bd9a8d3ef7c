"""Signed plans, what shipped, and the tables as SQL users see them."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from deltalake import DeltaTable

import shipcast
from planned_warehouse import INPUTS, LOG, RENAMED, config_of
from shipcast.schema.outputs import OUTPUTS
from small_network import day
from sql_views import VIEWS, in_duckdb

pytestmark = pytest.mark.xdist_group("planned")


def table(config, name):
    return DeltaTable(Path(config["warehouse"], name)).to_pandas()


def test_a_second_engine_reads_every_table_with_its_comments(planned):
    for name, declared in OUTPUTS.items():
        delta = DeltaTable(planned["warehouse"] / name)
        assert list(delta.to_pandas().columns) == declared.names
        assert len(delta.to_pandas()) > 0, name
        assert delta.protocol().min_reader_version == 1
        assert delta.metadata().description == declared.comment
        assert all(field.metadata["comment"] for field in delta.schema().fields)


def test_the_model_learns_that_lines_go_together_and_reports_them_apart(planned):
    nll = (
        table(planned, "metrics")
        .query("kind == 'routing' and model == 'shipcast' and metric == 'nll'")
        .set_index("split")
        .value
    )
    assert nll["test/order=multi-line"] < 0.65 * nll["test/order=single-line"]


def test_a_plans_error_is_split_into_demand_and_routing(planned):
    shipped = LOG.replace({"fc": RENAMED}).groupby([LOG.ship_time.dt.date.rename("date"), "fc"]).units.sum()
    actuals = table(planned, "node_actuals").set_index(["date", "fc"]).units
    assert actuals.index.get_level_values("date").min() == day(-33)
    assert actuals.tolist() == shipped.reindex(actuals.index, fill_value=0).tolist()

    cells = table(planned, "node_drain").query("scenario == 'base'").join(actuals, ["date", "fc"], "inner")
    totals = cells.groupby("date")[["units", "expected_units"]].transform("sum")
    cells["gap"] = cells.expected_units - cells.units
    cells["routing"] = cells.expected_units * totals.units / totals.expected_units - cells.units
    groups = cells.assign(size=cells.gap.abs(), weeks_ahead=(cells.days_ahead + 6) // 7).groupby(["fc", "weeks_ahead"])
    sums = groups[["gap", "size", "routing", "units"]].sum()
    ours = (
        table(planned, "plan_accuracy").query("plan == 'March' and scenario == 'base'").set_index(["fc", "weeks_ahead"])
    )
    assert len(ours) == len(sums) == 8
    for column, expected in {
        "bias": sums.gap / sums.units,
        "wmape": sums["size"] / sums.units,
        "routing_error_units": sums.routing,
        "demand_error_units": sums.gap - sums.routing,
    }.items():
        assert ours[column].loc[sums.index].tolist() == pytest.approx(expected.tolist())


def test_the_views_in_spark_sql_and_in_duckdb(planned, spark):
    for name in ("node_drain", "node_drain_history", "runs"):
        spark.sql(f"CREATE OR REPLACE VIEW {name} AS SELECT * FROM delta.`{planned['warehouse'] / name}`")
    for statement in VIEWS:
        spark.sql(statement)
    second = in_duckdb(planned["warehouse"])
    drain, weekly = (
        table(planned, "node_drain"),
        table(planned, "node_drain_weekly").sort_values(["scenario", "week", "fc"]),
    )
    units = drain.pivot(index=["date", "fc"], columns="scenario", values="expected_units")
    for query in (lambda text: spark.sql(text).toPandas(), lambda text: second.sql(text).df()):
        ours = query("SELECT * FROM weekly_drain ORDER BY scenario, week, fc")
        for column in ("expected_units", "capacity", "utilization"):
            assert ours[column].tolist() == pytest.approx(weekly[column].tolist(), nan_ok=True)
        ours = query("SELECT * FROM scenario_against_base WHERE scenario = 'shut' ORDER BY date, fc")
        assert ours.change_units.tolist() == pytest.approx((units.shut - units.base).tolist())
        assert 0 < len(query("SELECT * FROM near_capacity")) == (drain.utilization > 0.9).sum()
        fresh = query("SELECT * FROM forecast_freshness")
        assert (set(fresh.scenario), set(fresh.is_stale)) == (set(drain.scenario), {False})
        assert set(pd.to_datetime(fresh.last_day).dt.date) == {day(6)}


def test_a_label_stays_with_its_first_run_and_upkeep_and_retiring_lose_nothing(planned, spark, tmp_path):
    config = config_of(shutil.copytree(planned["warehouse"], tmp_path / "warehouse"))
    signed = table(config, "node_drain_history")
    del config["forecast"]["sku_drain"], config["forecast"]["order_scores"]
    config["scenarios"] = {"modes": config["scenarios"]["modes"]}
    assert "Retired dry, shut" in shipcast.retire(config).summary
    assert {row.scenario for row in shipcast.read(config, "lane_flow").collect()} == {"base", "modes"}
    assert set(in_duckdb(config["warehouse"]).sql("FROM weekly_drain").df().scenario) == {"base", "modes"}
    again = shipcast.score(config | {"scenarios": {}}, **INPUTS)
    assert "stands as first published" in " ".join(again.notes)

    spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", False)
    for name in ("node_drain_history", "node_drain"):
        spark.sql(f"OPTIMIZE delta.`{config['warehouse'] / name}`")
    spark.sql(f"VACUUM delta.`{config['warehouse'] / 'node_drain_history'}` RETAIN 0 HOURS")
    history = shipcast.read(config, "node_drain_history").toPandas()
    assert history.query("plan == 'March'").expected_units.sum() == pytest.approx(signed.expected_units.sum())
    assert len(history) == len(signed) + shipcast.read(config, "node_drain").count() == 5 * 84
