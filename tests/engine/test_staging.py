"""Blocks give the same forecast wherever they are made and however they travel."""

from contextlib import contextmanager
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from shipcast.engine.hashing import hash_columns
from shipcast.engine.rows import Block
from shipcast.errors import InputError, ShipcastError
from shipcast.forecast import detail_tables, passes, staging
from shipcast.forecast.invariants import check_invariants
from shipcast.inputs import rows
from shipcast.schema.limits import LIMITS
from shipcast.storage.block_files import read_block, write_blocks
from shipcast.storage.block_tasks import apply_to_groups
from shipcast.storage.blocks import BlockSet
from shipcast.storage.temporary import TemporaryStorage
from shipcast_models.inference import kernel
from small_network import ITEMS, fcs_with, inventory, orders, random_orders

STOCK = pd.concat(inventory(sku=sku, EWR=60, CMH=40, Mdw=50, LAX=300) for sku in ITEMS.sku)


def test_text_hashes_equal_sparks(spark):
    texts = [None, "é日本", *(("0123456789" * 8)[:length] for length in range(75))]
    frame = spark.createDataFrame([(text,) for text in texts], "text string")
    expected = [row[0] for row in frame.select(F.xxhash64("text")).collect()]
    assert hash_columns(pa.chunked_array([["skipped", *texts[:9]], texts[9:]])[1:]).tolist() == expected


def test_row_hashes_equal_sparks(spark):
    table = pa.table(
        {
            "int32": pa.array([0, -1, None, 7, 2**31 - 1], pa.int32()),
            "text": ["skipped", "0123456789" * 4, "a", None, ""],
            "int64": [0, None, -(2**63), 2**40, 1],
        }
    )[1:]
    expected = [row[0] for row in spark.createDataFrame(table).select(F.xxhash64(*table.column_names)).collect()]
    assert hash_columns(*table.columns).tolist() == expected


@pytest.mark.parametrize("is_inline", [False, True])
def test_block_round_trip_keeps_null_columns(tmp_path, is_inline):
    table = pa.table({"empty": pa.nulls(2, pa.int8()), "name": ["a", None], "size": pa.nulls(2, pa.float64())})
    blocks = [Block("lines", 3, 1, table), Block("lines", 3, 2, table[:0]), Block("stock", 4, 1, table[1:])]
    index_rows = list(write_blocks(blocks, None if is_inline else str(tmp_path)))
    assert list(map(read_block, index_rows)) == [blocks[0], blocks[2]]


@pytest.mark.parametrize("has_task_directory", [True, False])
def test_distributed_staging_equals_local_staging(forecast, spark, monkeypatch, has_task_directory):
    future = random_orders(300)
    future = pd.concat([future, future[::3].assign(sku="B")]).astype({"order_time": str})
    arguments = {"details": detail_tables.DETAIL_TABLES, "settings": {"buckets": 2}, "fcs": fcs_with(EWR=9)}
    expected = forecast(future_orders=future, inventory=STOCK, **arguments)
    monkeypatch.setattr(rows, "MAX_LOCAL_ROWS", 10)
    monkeypatch.setattr(detail_tables, "MAX_LOCAL_ROWS", 0)
    if not has_task_directory:
        monkeypatch.setattr(TemporaryStorage, "create_task_directory", contextmanager(lambda _: (yield None)))
    actual = forecast(future_orders=spark.createDataFrame(future).repartition(2), inventory=STOCK, **arguments)
    for name in ("node_drain", *detail_tables.DETAIL_TABLES):
        keys = [column for column in expected[name] if expected[name][column].dtype != float]
        pd.testing.assert_frame_equal(
            *(tables[name].sort_values(keys, ignore_index=True) for tables in (actual, expected))
        )


def test_quotas_from_sample_settle_in_one_pass(forecast, monkeypatch, caplog):
    monkeypatch.setattr(staging, "QUOTA_SAMPLE_LINES", 1_000)
    future = random_orders(10_000, days=4).assign(sku=lambda lines: (lines.index % 50).astype(str))
    with caplog.at_level("INFO", "shipcast"):
        tables = forecast(settings={"buckets": 4}, future_orders=future, fcs=fcs_with(EWR=300, CMH=9_000))
    assert tables.units().EWR.tolist() == pytest.approx([300] * 4)
    assert "Scoring base" in caplog.text
    assert "pass 2" not in caplog.text


def test_totals_of_many_buckets_are_merged_in_tasks(forecast, monkeypatch):
    monkeypatch.setattr(passes, "BUCKETS_PER_MERGE", 2)
    future = random_orders(200)
    tables = forecast(settings={"buckets": 4, "feedback": False}, future_orders=future)
    assert tables.units().to_numpy().sum() == pytest.approx(future.units.sum())


@pytest.mark.parametrize(
    ("column", "message"), [("expected_units", "Unit conservation failed"), ("daily_capacity", "Capacity was exceeded")]
)
def test_invariants_reject_wrong_published_values(forecast, column, message):
    tables = forecast(future_orders=orders(100), fcs=fcs_with(EWR=10))
    drain = tables["node_drain"]
    drain[column] -= np.where(drain.fc == "EWR", 0.01, 0)
    with pytest.raises(ShipcastError, match=message):
        check_invariants("base", tables, has_feedback=True)


def test_forecast_too_large_for_driver_is_refused(forecast, monkeypatch):
    monkeypatch.setitem(LIMITS, "FCs x days x scenarios", 79)
    with pytest.raises(InputError, match="80 FCs x days x scenarios"):
        forecast({"closed": {"close": "EWR"}}, future_orders=random_orders(200))


def test_later_passes_reuse_the_first_ones_scores(forecast, monkeypatch):
    arguments = {"settings": {"buckets": 2}, "future_orders": random_orders(600), "fcs": fcs_with(EWR=9)}
    monkeypatch.setattr(BlockSet, "map_groups", map_groups_on_driver)
    monkeypatch.setattr(kernel, "_apply_layers", network := Mock(wraps=kernel._apply_layers))
    actual = forecast(**arguments).units()
    call_count = network.call_count
    monkeypatch.setattr(passes, "MAX_STORED_PAIRS", 0)
    pd.testing.assert_frame_equal(actual, forecast(**arguments).units(), check_exact=True)
    assert call_count == 2 * 10
    assert network.call_count >= 3 * call_count


def map_groups_on_driver(blocks, function, _):
    return BlockSet.write_local(blocks.spark, blocks.storage, apply_to_groups(function, blocks.collect()))
