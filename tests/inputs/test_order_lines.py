"""Reading the order log, on the driver and in tasks."""

import numpy as np
import pandas as pd
import pytest

import shipcast
from conftest import LOOKUPS
from shipcast.dates import to_epoch_day
from shipcast.inputs import rows, sources
from shipcast.inputs.rows import DistributedRows
from shipcast.storage import temporary
from small_network import START, ZIPS, day, order_log

LOG = order_log(200, days=14).sort_values("order_time", ignore_index=True)
SHIPPED_LOG = LOG.assign(ship_time=LOG.order_time + pd.Timedelta(days=1))


@pytest.fixture
def read_log(create_inputs):
    def read(log, **settings):
        inputs = create_inputs(settings, orders=log, **LOOKUPS)
        inputs.order_log.daily  # noqa: B018
        return inputs

    return read


def count_reasons(inputs):
    return (
        inputs.require_table("orders")
        .rows.aggregate(["rejection_reason"], {})
        .dropna()
        .set_index("rejection_reason")
        .row_count.to_dict()
    )


def collect_lines(inputs):
    lines = inputs.require_table("orders").valid_rows.collect().to_pandas()
    names = ["order_id", "sku", "order_time", "location_index", "fc_index", "ship_day", "ship_option", "units"]
    return lines[names].sort_values(names, ignore_index=True)


def create_bad_log():
    log = LOG[:100].astype(str).assign(line_id="1", status="shipped")
    bad_values = {
        "fc": "Atlantis",
        "zip": "00000",
        "units": "1.5",
        "order_time": "soon",
        "order_id": " ",
        "sku": "8.4E+11",
    }
    for index, (column, value) in enumerate(bad_values.items(), 10):
        log.loc[index, column] = value
    return pd.concat([log, log.tail(1), log.tail(20).assign(status="cancelled", fc=None)])


WITHOUT_CANCELLED = {"orders": {"filter": "status <> 'cancelled'"}}


def test_each_bad_row_gets_its_reason(read_log):
    assert count_reasons(read_log(create_bad_log(), read=WITHOUT_CANCELLED, max_rejected=0.1)) == {
        "fc is not in fcs": 1,
        "zip is not in zips": 1,
        "units is not a whole number": 1,
        "order_time is not a time": 1,
        "order_id is empty": 1,
        "sku has lost digits to scientific notation": 1,
        "repeats another row with the same line_id": 1,
    }


def test_too_many_bad_rows_stop_the_run(read_log):
    with pytest.raises(shipcast.InputError, match=r"7 of 101 rows of orders are unusable.*max_rejected"):
        read_log(create_bad_log(), read=WITHOUT_CANCELLED)


def test_returns_do_not_count_towards_max_rejected(read_log):
    inputs = read_log(pd.concat([LOG, LOG[:50].assign(units=-1)]))
    assert inputs.order_log.daily.units.sum() == LOG.units.sum()


def test_line_with_unknown_zip_counts_in_daily_units(read_log):
    inputs = read_log(LOG.assign(zip=LOG.zip.mask(LOG.index % 25 == 1, "ABC")))
    assert count_reasons(inputs) == {"zip is not in zips": 8}
    assert inputs.order_log.daily.units.sum() == LOG.units.sum()


@pytest.mark.parametrize("shift_days", [-400, 30, 365])
def test_isolated_date_is_rejected(read_log, shift_days):
    stray = LOG.tail(1).assign(order_time=START + pd.Timedelta(days=shift_days))
    inputs = read_log(pd.concat([LOG, stray]))
    assert list(count_reasons(inputs).values()) == [1]
    assert inputs.coverage.next_day == to_epoch_day(day(0))


@pytest.mark.parametrize("placeholder", ["00000000", "\\N", "1900-01-01", "9999-12-31", "N/A"])
def test_placeholder_ship_time_means_not_shipped(read_log, placeholder):
    log = SHIPPED_LOG.astype(str)
    log.loc[170:, "ship_time"] = placeholder
    assert (collect_lines(read_log(log, max_rejected=0)).ship_day == -1).sum() == 30


def test_repeated_line_keeps_the_copy_that_shipped(read_log):
    log = pd.concat([SHIPPED_LOG.tail(5).assign(ship_time=pd.NaT), SHIPPED_LOG]).assign(line_id=1)
    assert collect_lines(read_log(log)).equals(collect_lines(read_log(SHIPPED_LOG)))


def create_two_line_logs(blank_columns):
    """Return a log in which every fifth order has a second line, in full and with that line's columns left blank."""
    log = SHIPPED_LOG.assign(status=np.where(LOG.index % 10 == 0, "void", "paid"))
    second_lines = log[::5].assign(sku="second")
    blanked = second_lines.assign(**dict.fromkeys(blank_columns))
    return (pd.concat([log.astype(str), lines]).sort_index(kind="stable") for lines in (second_lines, blanked))


@pytest.mark.parametrize(
    "blank_columns",
    [
        ["zip", "fc", "ship_time", "ship_option", "status"],
        ["ship_option", "status"],
        ["order_id", "order_time", "zip", "fc", "ship_time", "ship_option", "status"],
    ],
)
def test_later_lines_take_their_orders_values(read_log, blank_columns):
    full, blanked = create_two_line_logs(blank_columns)
    actual = collect_lines(read_log(blanked, read={"orders": {"filter": "status <> 'void'"}}))
    pd.testing.assert_frame_equal(actual, collect_lines(read_log(full[full.status != "void"])))


def test_unshipped_second_line_stays_unshipped(read_log):
    full, _ = create_two_line_logs([])
    full.iloc[1, full.columns.get_loc("ship_time")] = None
    assert (collect_lines(read_log(full)).ship_day == -1).sum() == 1


def test_rows_that_a_filter_cannot_decide_are_counted(read_log):
    log = LOG.assign(status=[None] * 7 + ["paid"] * 193)
    assert "filter leaves out 7 rows because a column" in " ".join(read_log(log, read=WITHOUT_CANCELLED).warnings)


@pytest.mark.parametrize("source_type", ["csv", "parquet", "frame", "remote csv"])
def test_tasks_read_what_the_driver_reads(read_log, spark, tmp_path, monkeypatch, source_type):
    _, log = create_two_line_logs(["zip", "fc"])
    log["order_time"] = pd.to_datetime(log.order_time).dt.strftime("%d/%m/%Y %H:%M:%S")
    # Only the later rows show that the day comes first.
    log = pd.concat([log[::-1], log.tail(1), log.tail(1).assign(units="lots", order_id="bad")]).astype("string")
    expected = read_log(log)
    monkeypatch.setattr(rows, "MAX_LOCAL_ROWS", 10)
    log.to_csv(tmp_path / "orders.csv", index=False)
    log.to_parquet(tmp_path / "orders.parquet", index=False, row_group_size=7)
    source = tmp_path / f"orders.{source_type.split()[-1]}"
    if source_type == "frame":
        source = spark.read.parquet(str(tmp_path / "orders.parquet"))
    if source_type == "remote csv":
        monkeypatch.setattr(sources, "_needs_fetching", lambda files: True)
        monkeypatch.setattr(sources, "MAX_DOWNLOADED_BYTES", 0)
    actual = read_log(source)
    assert isinstance(actual.require_table("orders").rows, DistributedRows)
    pd.testing.assert_frame_equal(collect_lines(actual), collect_lines(expected))
    pd.testing.assert_frame_equal(actual.order_log.daily, expected.order_log.daily)
    assert list(actual.warnings) == list(expected.warnings)


def test_error_inside_a_task_is_one_line(read_log, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MAX_LOCAL_ROWS", 10)
    (tmp_path / "orders").mkdir()
    LOG.to_csv(tmp_path / "orders" / "a.csv", index=False)
    (tmp_path / "orders" / "b.csv").write_text(LOG.to_csv(index=False) + '"x,y\n')
    with pytest.raises(
        shipcast.InputError, match=r"^orders \(.*b.csv\): line 202 has a quote that is not closed[^\n]*$"
    ):
        read_log(tmp_path / "orders")


def test_check_leaves_no_temporary_files(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(temporary, "MAX_INLINE_ROWS", 10)
    shipcast.check({"warehouse": tmp_path / "warehouse"}, orders=LOG, **LOOKUPS)
    assert not list(tmp_path.iterdir())


def create_daytime_log(utc_offset_hours):
    """Return a log whose orders come from 08:00 to 23:00 on a clock at that offset, as UTC instants."""
    log = order_log(1000)
    hours = 8 + np.arange(len(log)) % 15 - utc_offset_hours
    return log.assign(order_time=(log.order_time.dt.normalize() + pd.to_timedelta(hours, "h")).dt.tz_localize("UTC"))


def test_utc_days_that_cut_local_trading_are_refused(create_inputs):
    inputs = create_inputs(
        orders=create_daytime_log(-8), fcs=pd.DataFrame({"fc": LOOKUPS["fcs"].fc, "zip": "90012"}), zips=ZIPS
    )
    with pytest.raises(shipcast.ConfigError, match=r"ends at 16:00.*America/Los_Angeles"):
        inputs.order_log  # noqa: B018


@pytest.mark.parametrize(("utc_offset_hours", "settings"), [(0, {}), (-6, {"timezone": "America/Chicago"})])
def test_days_that_end_at_night_are_accepted(read_log, utc_offset_hours, settings):
    assert not read_log(create_daytime_log(utc_offset_hours), **settings).warnings
