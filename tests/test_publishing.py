import json

import pandas as pd
import pytest
from deltalake import DeltaTable

import shipcast
from conftest import LOOKUPS
from small_network import day, inventory, order_log, orders, random_orders, write_inputs


def table(warehouse, name):
    return DeltaTable(warehouse / name).to_pandas()


def test_a_rerun_replaces_its_scenarios(warehouse, tmp_path):
    future = pd.concat([random_orders(100), orders(1).assign(units=-1)])
    stock = pd.concat(inventory(-40, sku, EWR=9999, CMH=9999, Mdw=9999, LAX=9999) for sku in ("A", "B", "FUEL"))
    path = write_inputs(tmp_path, future_orders=future, inventory=stock)
    settings = [
        "scenarios.shut.close=['EWR']",
        "scenarios.tight.daily_capacity.LAX=1",
    ]

    def score(*more, scenario=None):
        return shipcast.score(shipcast.load_config(path, [*settings, *more]), scenario=scenario)

    first = score("forecast.order_scores=true", "forecast.sku_drain=true", "forecast.plan=March")
    (rejected,) = table(warehouse, "rejected_rows").itertuples()
    assert (rejected.input, rejected.reason, json.loads(rejected.row)["units"]) == (
        "future_orders",
        "units is below 1",
        "-1",
    )

    second = score(scenario="shut")
    drain = table(warehouse, "node_drain")
    assert drain.groupby("scenario").run_id.agg(set).to_dict() == {
        "base": {first.run_id},
        "tight": {first.run_id},
        "shut": {second.run_id},
    }
    assert set(table(warehouse, "order_scores").scenario) == {"base", "tight"}
    totals = pd.concat([drain, table(warehouse, "unfulfilled")]).groupby(["scenario", "date"]).expected_units.sum()
    demand = random_orders(100).groupby(lambda row: future.order_time.iloc[row].date()).units.sum()
    assert totals.tolist() == pytest.approx(demand.tolist() * 3)
    assert table(warehouse, "node_drain_history").plan.fillna("").value_counts().to_dict() == {"March": 120, "": 40}

    # New inputs: base is scored again, and a scenario that has left the config does not stay to be compared with it.
    orders(5).to_csv(tmp_path / "future_orders.csv", index=False)
    del settings[1]
    third = score(scenario="shut")
    drain = table(warehouse, "node_drain")
    assert (set(drain.scenario), set(drain.run_id)) == ({"base", "shut"}, {third.run_id})
    assert third.node_drain.count() == 8
    assert first.node_drain.count() == 120
    assert not list(warehouse.glob("_scratch/*"))

    (tmp_path / "future_orders.csv").write_text("order_id,zip\n1,10001\n")
    commits = set(warehouse.rglob("*.json"))
    with pytest.raises(shipcast.InputError, match="future_orders has no column 'order_time'"):
        score()
    assert set(warehouse.rglob("*.json")) == commits


def test_a_backtest_sees_nothing_after_its_origin(spark, tmp_path):
    log = order_log(7000)
    surge = order_log(1400, seed=4, days=7)
    config = {"warehouse": tmp_path, "backtest": {"origins": 1, "days": 7}}
    log = pd.concat([log, surge])

    def errors(**settings):
        result = shipcast.backtest(config | {"backtest": config["backtest"] | settings}, orders=log, **LOOKUPS)
        return result.backtest.toPandas().set_index("method")

    blind, told = errors(), errors(actual_orders=True)
    daily = log.pivot_table("units", log.order_time.dt.date, "fc", "sum")
    last, before = daily.loc[day(-7) :].to_numpy(), daily.loc[day(-14) : day(-8)].to_numpy()
    assert blind.wmape["same_weekday_last_week"] == pytest.approx(abs(last - before).sum() / last.sum())
    assert blind.bias["shipcast"] == pytest.approx(-0.5, abs=0.04)
    assert told.bias["shipcast"] == pytest.approx(0, abs=1e-6)
    assert (blind.given["shipcast"], told.given["shipcast"]) == ("nothing", "actual orders")


def test_backtest_before_first_snapshot_ships_all_units(spark, tmp_path):
    config = {"warehouse": tmp_path, "backtest": {"origins": 1, "days": 7, "actual_orders": True}}
    current_snapshot = inventory(0, "A", LAX=1)

    result = shipcast.backtest(config, orders=order_log(), inventory=current_snapshot, **LOOKUPS)

    errors = result.backtest.toPandas().set_index("method")
    assert errors.bias["shipcast"] == pytest.approx(0, abs=1e-6)
    assert any(f"inventory has no snapshot by {day(-7)}" in note for note in result.notes)
