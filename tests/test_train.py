import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
from pyspark.sql import functions as F

import shipcast
from conftest import LOOKUPS
from shipcast.config.settings import TrainSettings
from shipcast.inputs.inputs import Inputs
from shipcast.routing.promotion import contest
from shipcast.routing.training import train_routing_model
from shipcast.routing.training_set import read_training_set
from shipcast.routing.udf import create_probability_udf
from shipcast_models.inference.stock_levels import FULL, IN_STOCK, RAN_OUT
from small_network import FCS, ITEMS, KM, day, inventory, order_log, orders, receipts


@pytest.fixture
def history_of(create_inputs):
    def make(settings=None, **inputs):
        inputs = create_inputs(settings, **LOOKUPS | inputs)
        inputs.read_reference_tables()
        history = read_training_set(inputs, inputs.order_log)
        return history, pd.DataFrame(history.states, columns=inputs.fc_network.fcs.fc), inputs.validator

    return make


def test_candidates_are_open_stocked_and_allowed_and_other_lines_are_counted(history_of):
    log = pd.concat(
        [
            orders(1, on=-1).assign(fc="EWR"),  # Before the first snapshot.
            orders(3, on=0, units=2).assign(fc="EWR"),
            orders(1, on=0, hour=13).assign(fc="LAX"),  # LAX holds none.
            orders(1, on=1, sku="FUEL").assign(fc="EWR"),
            orders(1, on=2).assign(fc="LAX"),  # After its receipt.
            orders(1, on=3).assign(fc="CMH"),  # Under the second snapshot.
        ]
    )
    stock = [inventory(0, EWR=4, CMH=1, Mdw=9), inventory(0, "FUEL", EWR=1, CMH=5), inventory(3, CMH=2)]
    fcs = FCS.assign(closes=[None, None, day(2), None])
    _, states, validator = history_of(orders=log, inventory=pd.concat(stock), receipts=receipts(2, LAX=1), fcs=fcs)
    assert [row[row > 0].to_dict() for _, row in states.iterrows()] == [
        {"EWR": IN_STOCK, "Mdw": IN_STOCK},
        {"EWR": IN_STOCK, "Mdw": IN_STOCK},
        {"EWR": RAN_OUT, "Mdw": IN_STOCK},
        {"EWR": IN_STOCK},
        {"EWR": RAN_OUT, "CMH": IN_STOCK, "LAX": IN_STOCK},
        {"CMH": IN_STOCK},
    ]
    assert (
        validator.counts["lines before the first snapshot"]
        == validator.counts["lines whose FC was not a candidate"]
        == 1
    )


def test_an_fc_is_marked_full_only_after_its_last_line(history_of):
    log = pd.concat([orders(2).assign(fc="EWR"), orders(1, hour=13).assign(fc="CMH"), orders(1, on=1).assign(fc="CMH")])
    _, states, _ = history_of(orders=log, fcs=FCS.assign(daily_capacity=[2, 9, 9, 9]))
    assert states.EWR.tolist() == [IN_STOCK, IN_STOCK, FULL, IN_STOCK]


def test_an_fc_that_starts_during_the_log_is_no_candidate_before(history_of):
    log = order_log()
    history, states, validator = history_of(orders=log[(log.fc != "LAX") | (log.order_time.dt.date >= day(-10))])
    assert (states.LAX > 0).tolist() == (history.rows["day"] > history.rows["day"].max() - 10).tolist()
    assert "LAX first ships on 2026-02-20" in validator.warnings[0]


def test_training_stops_when_most_of_the_log_is_unusable(history_of):
    with pytest.raises(shipcast.InputError, match="not a candidate"):
        history_of(orders=order_log(300), inventory=inventory(-40, EWR=9))


def test_log_before_only_snapshot_gets_holders_and_shippers_as_candidates(history_of):
    log = pd.concat([orders(2, on=-3, units=5).assign(fc="CMH"), orders(1, on=-2, sku="B").assign(fc="LAX")])
    _, states, validator = history_of(orders=log, inventory=inventory(0, EWR=1, Mdw=0))
    assert [set(row.index[row == IN_STOCK]) for _, row in states.iterrows()] == [{"CMH", "EWR"}] * 2 + [{"LAX"}]
    assert "3 logged lines are older than the first inventory snapshot" in " ".join(validator.warnings)


def test_duplicate_lookup_keys_never_multiply_orders(history_of):
    doubled = {name: pd.concat([table, table]) for name, table in LOOKUPS.items()}
    doubled["items"] = pd.concat([ITEMS, ITEMS.assign(sku=ITEMS.sku.str.lower(), weight=1)])
    assert len(history_of(orders=order_log(300), **doubled)[0]) == 300


def test_a_long_log_is_sampled_by_order_whatever_its_partitioning(history_of, spark):
    log = order_log(6000).assign(order_id=lambda rows: (rows.index // 2).astype(str)).astype({"order_time": str})
    first, second = (
        history_of({"train": {"max_lines": 1000}}, orders=spark.createDataFrame(log).repartition(parts))[0]
        for parts in (1, 5)
    )
    assert 850 < len(first) < 1150
    assert np.array_equal(first.rows["draw"], second.rows["draw"])
    assert set(pd.Series(first.rows["order"]).value_counts()) == {2}
    for way, sizes in (("time", [0.75, 0.1, 0.15]), ("random", [1 / 3] * 3)):
        parts = [first.take(rows) for rows in first.split(TrainSettings(split=way))]
        assert [len(part) / len(first) for part in parts] == pytest.approx(sizes, abs=0.01)
        assert sum(len(set(part.rows["order"])) for part in parts) == len(first) / 2
        placed = [pd.Series(part.time).groupby(part.rows["order"]).min() for part in parts]
        assert (placed[0].max() <= placed[1].min() and placed[1].max() <= placed[2].min()) == (way == "time")


def test_metrics_cover_the_model_the_baselines_and_the_slices(trained):
    metrics = trained.metrics.toPandas().set_index(["model", "split", "metric"]).value.sort_index()
    test = order_log().sort_values("order_time").iloc[-600:]
    km = KM.loc[test.zip].mask((test.sku == "FUEL").to_numpy()[:, None] & ~FCS.hazmat_ok.to_numpy())
    assert metrics["nearest_fc", "test", "top1"] == pytest.approx((km.idxmin(axis=1).to_numpy() == test.fc).mean())
    assert metrics["shipcast", "test", "nll"] < metrics["nearest_fc", "test", "nll"]
    assert metrics["zip2", "test/ship_option=Air", "lines"] == (test.ship_option == "Air").sum()
    assert metrics["shipcast", "test/hazmat=true", "lines"] == (test.sku == "FUEL").sum()
    assert metrics["shipcast", "test/region=WEST", "lines"] == test.zip.str.startswith("9").sum()


def test_a_model_is_safetensors_and_json_and_damage_is_named(warehouse):
    (folder,) = (warehouse / "models" / "routing").iterdir()
    card = json.loads((folder / "model.json").read_text())
    assert sorted(path.name for path in folder.iterdir()) == ["model.json", "model.safetensors"]
    assert (card["format_version"], card["encoder"]["fcs"]) == (2, ["CMH", "EWR", "LAX", "MDW"])
    assert safetensors.numpy.load_file(folder / "model.safetensors")["router.network.mlp.second.weight"].shape == (
        16,
        32,
    )
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(shipcast.ModelError, match="damaged"):
        shipcast.score({"warehouse": warehouse})
    (folder / "model.json").write_text(json.dumps(card | {"format_version": 3}))
    with pytest.raises(shipcast.ModelError, match="newer"):
        shipcast.score({"warehouse": warehouse})


def test_a_worse_model_is_not_promoted_and_users_can_pin_and_roll_back(warehouse):
    config, log = {"warehouse": warehouse}, order_log().sort_values("order_time", ignore_index=True)
    first_files = {path: path.read_bytes() for path in (warehouse / "models").rglob("model.*")}

    def last_change():
        return shipcast.read(config, "model_versions").orderBy("at").tail(1)[0]

    garbled = log.assign(fc=log.fc.where(log.index >= 3400, np.where(log.index % 2, "EWR", "LAX")))
    worse = shipcast.train(config, orders=garbled, **LOOKUPS)
    assert (last_change().action, last_change().current_version) == ("not promoted", 1)
    assert "for version 1, on the same 600 held-out lines" in last_change().reason
    assert {"candidate", "shipcast"} < set(worse.metrics.toPandas().model)

    rerouted = order_log(seed=2).assign(fc="LAX", order_time=lambda rows: rows.order_time + pd.Timedelta(days=30))
    shipcast.train(config, orders=rerouted, **LOOKUPS)
    assert last_change().current_version == 3
    shipcast.models(config, roll_back=True)
    assert last_change().current_version == 1
    with pytest.raises(shipcast.ModelError, match="nothing to roll back"):
        shipcast.models(config, roll_back=True)
    assert "current, pinned" in shipcast.models(config, pin=2).summary
    shipcast.train(config, orders=rerouted, **LOOKUPS)
    assert (last_change().model_version, last_change().current_version) == (4, 2)
    assert all(path.read_bytes() == content for path, content in first_files.items())


def test_a_sweep_shows_each_lambda_picks_on_validation_and_logs_to_mlflow(spark, tmp_path, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    settings = {"node_lambda": [100, 0], "target_shares": {"mdw": 0.7}, "mlflow_experiment": "routing"}
    result = shipcast.train({"warehouse": tmp_path / "warehouse", "train": settings}, orders=order_log(), **LOOKUPS)
    metrics = result.metrics.toPandas().set_index(["model", "split", "metric"]).value
    assert (
        metrics["lambda=100", "test", "nll"] > metrics["lambda=0", "test", "nll"] == metrics["shipcast", "test", "nll"]
    )
    assert metrics["shipcast", "validation", "node_lambda"] == 0
    (run,) = mlflow.search_runs(experiment_names=["routing"], output_format="list")
    assert run.data.metrics["shipcast/test/nll"] == metrics["shipcast", "test", "nll"]
    assert run.data.params["split"] == "time"
    assert Path(run.info.artifact_uri.removeprefix("file://"), "model", "model.safetensors").is_file()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_a_missing_gpu_is_a_clear_error(spark, tmp_path):
    with pytest.raises(shipcast.SetupError, match="the driver has no GPU"):
        shipcast.train({"warehouse": tmp_path, "train": {"device": "cuda"}}, orders=order_log(), **LOOKUPS)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_model_trained_on_a_gpu_scores_on_cpus(spark, tmp_path):
    config = {"warehouse": tmp_path, "train": {"device": "cuda"}}
    result = shipcast.run(config, orders=order_log(), future_orders=orders(10), **LOOKUPS)
    assert result.node_drain.toPandas().expected_units.sum() == pytest.approx(10)


def test_a_backlog_that_the_router_heeds_is_learned_and_moves_the_forecast(spark, tmp_path):
    log, busy_days = order_log(), [day(offset) for offset in range(-35, 2) if offset % 3 == 0]
    log.loc[
        (log.fc == "EWR") & log.order_time.dt.date.isin(busy_days) & (log.index % 5 > 0) & (log.sku != "FUEL"), "fc"
    ] = "CMH"
    fc_days = pd.DataFrame({"date": map(day, range(-35, 2)), "fc": "EWR"})
    fc_days["backlog"] = 900 * fc_days.date.isin(busy_days)
    future = pd.concat(orders(500, on) for on in range(3))
    drain = shipcast.run(
        {"warehouse": tmp_path}, orders=log, fc_days=fc_days, future_orders=future, **LOOKUPS
    ).node_drain
    busy, idle, unknown = drain.where("fc = 'EWR'").orderBy("date").collect()
    assert busy.expected_units < 0.5 * idle.expected_units
    assert busy.expected_units < unknown.expected_units < idle.expected_units
    assert unknown.units_p90 - unknown.units_p10 > 1.5 * (idle.units_p90 - idle.units_p10)


def test_model_that_adds_ship_dates_is_promoted_despite_its_nll(create_inputs, model):
    log = order_log().assign(ship_time=lambda lines: lines.order_time + pd.Timedelta(days=1))
    inputs = create_inputs({"train": {"max_epochs": 1}}, orders=log, **LOOKUPS)
    history = read_training_set(inputs, inputs.order_log)
    test_set = history.take(history.split(inputs.config.train).test)
    candidate = train_routing_model(inputs.spark, history, inputs.config.train)
    with torch.no_grad():
        candidate.evaluated.network.terms.curve.zero_()
        candidate.evaluated.network.mlp.output.zero_()
    assert not contest(replace(candidate, lags=None), test_set, model, 1).won
    assert contest(candidate, test_set, model, 1).won


@pytest.fixture(scope="module")
def model_without_ship_options(spark, tmp_path_factory):
    """The log has no ship_option, and every item's shortest side is the same."""
    config = {"warehouse": tmp_path_factory.mktemp("plain"), "train": {"max_epochs": 2}}
    inputs = Inputs(
        spark,
        shipcast.load_config(config),
        LOOKUPS | {"orders": order_log(500).drop(columns="ship_option"), "items": ITEMS.assign(height=1.0)},
    )
    history = read_training_set(inputs, inputs.order_log)
    return inputs, train_routing_model(spark, history, inputs.config.train)


def test_scoring_reads_all_sides_when_one_is_constant(model_without_ship_options):
    assert model_without_ship_options[1].card.encoder.size_columns == ["weight", "length", "width", "height"]


def test_sql_function_works_without_ship_options(spark, model_without_ship_options):
    lines = spark.createDataFrame(orders(3).drop(columns="ship_option").merge(ITEMS))
    rows = lines.select(create_probability_udf(*model_without_ship_options)(F.struct("*"))).collect()
    assert [sum(row[0].values()) for row in rows] == pytest.approx([1, 1, 1])
