"""Runs that are killed while they publish, and runs that publish at once."""

import json
import os
import signal
import subprocess
import sys

import pytest
from deltalake import DeltaTable
from processes import ENVIRONMENT, SHIPCAST, inputs_in

import shipcast
from small_network import orders
from sql_views import in_duckdb

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("dying")]
# Scores, and kills itself and its JVM once it has committed this many tables.
DIES_AFTER = """
import os, signal, sys
from shipcast.warehouse import runs, turns
from shipcast_jobs.cli import main
runs._PARALLEL_WRITES, turns._STALE_SECONDS, write = 1, 10, runs.Run._write
def write_then_die(run, table):
    write(run, table)
    if len(run.versions) == int(sys.argv[1]):
        os.killpg(0, signal.SIGKILL)
runs.Run._write = write_then_die
main(sys.argv[2:])
"""
SCORED = ["node_drain", "node_drain_weekly", "network_drain", "network_drain_weekly", "lane_flow"]


def tables_in(warehouse):
    return {name: DeltaTable(warehouse / name).to_pandas() for name in SCORED}


def test_a_driver_killed_after_any_commit_leaves_the_last_good_forecast(warehouse, tmp_path):
    config = inputs_in(tmp_path, future_orders=orders(5))
    good = shipcast.score(config)
    orders(9).to_csv(tmp_path / "future_orders.csv", index=False)
    (tables,) = good.runs.where(f"run_id = '{good.run_id}'").select("output_versions").collect()[0]
    for step in range(1, len(json.loads(tables)) + 1):
        command = [sys.executable, "-c", DIES_AFTER, str(step), "score", config]
        done = subprocess.run(command, env=ENVIRONMENT, start_new_session=True, capture_output=True, text=True)
        assert done.returncode == -signal.SIGKILL, done.stderr
        for name, rows in tables_in(warehouse).items():
            whole = rows.groupby(["scenario", "run_id"]).expected_units.sum().round(3).droplevel(1)
            assert whole.index.tolist() == ["base", "shut"] and set(whole) <= {5, 9}, name
        for name in ("node_drain", "lane_flow"):
            assert {row.run_id for row in shipcast.read(config, name).collect()} == {good.run_id}
        assert in_duckdb(warehouse).sql("SELECT DISTINCT run_id FROM weekly_drain").fetchall() == [(good.run_id,)]
        if step % 4 == 2:
            assert "ships 5 units" in shipcast.report(config).html
    mended = shipcast.score(config)
    assert all(set(rows.run_id) == {mended.run_id} for rows in tables_in(warehouse).values())
    assert mended.node_drain_history.select("run_id").distinct().count() == 2


def test_runs_at_once_leave_each_scenario_wholly_from_one_of_them(warehouse, tmp_path):
    config = inputs_in(tmp_path, future_orders=orders(5))
    config.write_text(config.read_text() + "[scenarios.more]\nscale_demand = { factor = 2 }\n")
    shipcast.score(config)
    # Holding the turn lines all three up, so that they go for it in the same instant.
    (gate := warehouse / "_publishing" / "gate").touch()
    os.utime(gate, (4e9, 4e9))
    racers = [
        subprocess.Popen(
            [SHIPCAST, "score", config, "--scenario", name], env=ENVIRONMENT, stderr=subprocess.PIPE, text=True
        )
        for name in ("shut", "shut", "more")
    ]
    for racer in racers:
        assert any("waited for it" in line for line in racer.stderr)
    gate.unlink()
    assert [racer.wait(300) for racer in racers] == [0, 0, 0]
    runs = DeltaTable(warehouse / "runs").to_pandas().sort_values("finished_at").query("command == 'score'")
    last = {name: {run.run_id} for run in runs.itertuples() for name in json.loads(run.scenarios)}
    assert len(runs) == 4
    for name, rows in tables_in(warehouse).items():
        assert rows.groupby("scenario").run_id.agg(set).to_dict() == last, name
