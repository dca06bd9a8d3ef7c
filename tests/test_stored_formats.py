"""What earlier releases stored must open whole. Add an archive for each new format, and never replace one.

Beside each archive, NAME.node_drain.csv holds what its release forecast for FUTURE_ORDERS with its models.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from deltalake import DeltaTable

import shipcast
from planned_warehouse import INPUTS, LOG, config_of
from shipcast.schema.outputs import OUTPUTS
from small_network import START

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("*.tar.xz"))
FUTURE_ORDERS = LOG[LOG.order_time >= START - pd.Timedelta(days=14)].drop(columns=["fc", "ship_time"])


def test_there_is_an_archive():
    assert ARCHIVES


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_stored_tables_open_and_stored_models_give_what_they_gave(archive, spark, tmp_path):
    shutil.unpack_archive(archive, tmp_path, filter="data")
    config = config_of(tmp_path) | {"scenarios": {}, "forecast": {}}
    stored = {name: DeltaTable(tmp_path / name).to_pandas() for name in OUTPUTS if (tmp_path / name).exists()}
    for name, rows in stored.items():
        assert shipcast.read(config, name).select(*rows.columns).count() == len(rows), name

    def assert_same(frame, expected, keys, columns):
        actual, expected = (
            rows.astype(dict.fromkeys(keys, str)).set_index(keys)[columns].sort_index()
            for rows in (frame.toPandas(), expected)
        )
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-3, atol=1e-3)

    assert_same(
        shipcast.delivery_score(config, **INPUTS).mode_choices,
        stored["mode_choices"],
        ["order_id", "mode"],
        ["p_on_time"],
    )
    scored = shipcast.score(config, future_orders=FUTURE_ORDERS, **INPUTS)
    expected = pd.read_csv(str(archive).replace(".tar.xz", ".node_drain.csv"))
    assert_same(scored.node_drain, expected, ["date", "fc"], list(expected.columns[2:]))
    assert scored.node_drain_history.where("plan = 'March'").count() == len(stored["node_drain_history"])
