"""Whatever goes wrong, the error is clear and the last good results stand. tests/cluster kills processes too."""

import json
import subprocess
import threading
import time

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake

import shipcast
from conftest import LOOKUPS
from shipcast.commands import score as score_command
from shipcast.storage.paths import StoragePath
from shipcast.warehouse import turns
from shipcast.warning_log import WarningLog
from small_network import FCS, ITEMS, ZIPS, order_log, orders


def units_in(config):
    return sum(row.expected_units for row in shipcast.read(config, "node_drain").collect())


def test_a_delta_input_is_read_at_one_version_and_bad_runs_change_nothing(warehouse, tmp_path, monkeypatch, caplog):
    def append(count):
        write_deltalake(tmp_path / "future", orders(count).astype({"order_time": str}), mode="append")

    append(5)
    forecast = score_command.make_forecast
    monkeypatch.setattr(score_command, "make_forecast", lambda *arguments: append(7) or forecast(*arguments))
    config = {"warehouse": warehouse, "inputs": {"future_orders": tmp_path / "future"}}
    secrets = {"spark": {"conf": {"fs.s3a.secret.key": "hunter2"}}}
    config["inputs"]["shipments"] = "s3a://key:hunter2@bucket/unread?token=hunter2"
    result = shipcast.score(config | secrets, **LOOKUPS)
    (run,) = result.runs.where(f"run_id = '{result.run_id}'").collect()
    assert json.loads(run.input_versions)["future_orders"] == 0
    assert units_in(config) == pytest.approx(5)
    assert "hunter2" not in str(run) + result.summary + caplog.text + shipcast.report(config | secrets).html
    assert "hunter2" not in str(shipcast.InputError(f"Cannot read {config['inputs']['shipments']}."))

    commits = set(warehouse.rglob("_delta_log/*.json"))
    with pytest.raises(shipcast.InputError, match="future_orders has no rows"):
        shipcast.score(config, future_orders=orders(0), **LOOKUPS)
    (weights,), (card,) = warehouse.rglob("model.safetensors"), warehouse.rglob("model.json")
    weights.write_bytes(weights.read_bytes()[:1000])
    with pytest.raises(shipcast.ModelError, match="is damaged"):
        shipcast.score(config, **LOOKUPS)
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format_version": 99}))
    with pytest.raises(shipcast.ModelError, match="format 99, newer than this Shipcast"):
        shipcast.score(config, **LOOKUPS)
    assert set(warehouse.rglob("_delta_log/*.json")) == commits


def test_runs_publish_one_at_a_time_and_a_dead_one_gives_way(tmp_path, monkeypatch):
    monkeypatch.setattr(turns, "_BEAT_SECONDS", 0.05)
    monkeypatch.setattr(turns, "_STALE_SECONDS", 1)
    (tmp_path / "dead").touch()
    inside, most = [], []

    def publish(name):
        with turns.turn(StoragePath(str(tmp_path)), name, WarningLog(quiet=True)) as check:
            inside.append(name)
            time.sleep(1.3)
            most.append(len(inside))
            check()
            inside.remove(name)

    threads = [threading.Thread(target=publish, args=[name]) for name in "abc"]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert most == [1, 1, 1]
    assert not list(tmp_path.iterdir())


def test_check_reports_every_inputs_problems_at_once(spark, tmp_path):
    log = order_log(100)
    inputs = {
        "orders": log.assign(fc=log.fc.where(log.index >= 20, "Atlantis")),
        "items": ITEMS.assign(weight="heavy"),
        "capacity": pd.DataFrame({"date": ["2026-03-02"], "fc": "EWK", "units": 5}),
        "inventory": pd.DataFrame({"sku": ["A"]}),
    }
    with pytest.raises(shipcast.InputError, match="4 problems") as raised:
        shipcast.check({"warehouse": tmp_path}, fcs=FCS, zips=ZIPS, **inputs)
    for text in (
        "20 of 100 rows of orders",
        '"fc":"Atlantis"',
        "weight is not a number: 4",
        "did you mean 'EWR'",
        "no column 'date'",
    ):
        assert text in str(raised.value)


@pytest.mark.cluster
def test_a_full_disk(warehouse, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk]).returncode:
        pytest.skip("this user cannot mount a small disk")
    try:
        subprocess.run(["cp", "-r", warehouse, disk], check=True)
        config = {"warehouse": disk / "warehouse"}
        shipcast.score(config, future_orders=orders(5), **LOOKUPS)
        subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler"], capture_output=True)
        for spare in (0, 90_000):
            subprocess.run(["truncate", "-s", f"-{spare}", disk / "filler"], check=True)
            with pytest.raises(shipcast.SetupError, match=r"disk is full|No space left"):
                shipcast.score(config, future_orders=orders(9), **LOOKUPS)
            assert units_in(config) == pytest.approx(5)
        (disk / "filler").unlink()
        shipcast.score(config, future_orders=orders(9), **LOOKUPS)
        assert DeltaTable(disk / "warehouse" / "node_drain").to_pandas().expected_units.sum() == pytest.approx(9)
    finally:
        subprocess.run(["umount", "--lazy", disk])
