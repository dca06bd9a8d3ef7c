"""Values of each type, as people and systems write them."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shipcast
from shipcast.inputs.local_tables import read_local_table
from shipcast.inputs.parsing import has_lost_digits, parse_keys, parse_numbers, parse_text
from shipcast.inputs.time_parsing import TimeFormat, parse_times
from shipcast.inputs.zips import UNKNOWN_LOCATION, ZipTable, load_us_zips
from shipcast.schema.inputs import INPUTS
from shipcast.schema.keys import normalize_key
from small_network import ZIPS


def to_column(*values):
    return pa.chunked_array([pa.array(values)])


def parse_time(value, timezone="America/Los_Angeles", is_date=False, **options):
    seconds = parse_times(to_column(value), TimeFormat(timezone, **options), is_date).seconds[0]
    return None if np.isnan(seconds) else str(pd.Timestamp(seconds, unit="s"))


@pytest.mark.parametrize(
    "value",
    [
        "2026-11-19 16:03:00",
        "2026-11-19T16:03:00.123456789",
        "2026/11/19 16:03",
        "19.11.2026 16:03:00",
        "11/19/26 4:03 PM",
        "11/19/2026, 4:03\u202fp.m.",
        "19NOV2026:16:03:00",
        "Thursday, November 19th, 2026 at 4:03 PM",
        "Thu Nov 19 16:03:00 PST 2026",
        "Nov 19, 2026 4:03:00 PM PST",
        "Nov 19, 2026 7:03:00 PM EST",
        "Nov 19, 2026 7:03:00 PM ET",
        "20 Nov 2026 01:03:00 CET",
        "2026-11-19 19:03:00 America/New_York",
        "2026-11-20T00:03:00Z",
        "2026-11-19 19:03:00 -0500",
        "2026-11-20 05:33:00+05:30",
        "20261119160300",
        20261119160300,
        46345 + 963 / 1440,
        1795132980,
        1795132980000,
        datetime(2026, 11, 19, 16, 3),
        datetime(2026, 11, 20, 0, 3, tzinfo=UTC),
    ],
)
def test_time_spellings_give_one_wall_clock(value):
    assert parse_time(value) == "2026-11-19 16:03:00"


def test_configured_zone_decides_an_ambiguous_abbreviation():
    assert parse_time("2026-11-19 16:03 CST", "Asia/Shanghai") == "2026-11-19 16:03:00"


def test_date_at_midnight_utc_keeps_its_day():
    assert parse_time(datetime(2026, 11, 19, tzinfo=UTC), is_date=True) == "2026-11-19 00:00:00"


@pytest.mark.parametrize(
    "value",
    [
        "2026-11",
        "2026-45",
        "202611",
        "2026-W45",
        "Nov 2026",
        "2026-02-30",
        "2026-11-19 25:00",
        "2026-11-19 10:00 XYZ",
        "03/04/2026",
        "soon",
    ],
)
def test_what_is_not_one_date_fails(value):
    assert parse_time(value) is None


@pytest.mark.parametrize(
    ("value", "period", "expected"),
    [
        ("2026-11", "month", "2026-11-01"),
        ("Nov 2026", "month", "2026-11-01"),
        (202611, "month", "2026-11-01"),
        ("2026-W45", "week", "2026-11-02"),
    ],
)
def test_period_name_gives_its_first_day(value, period, expected):
    assert parse_time(value, period=period) == f"{expected} 00:00:00"


@pytest.mark.parametrize(
    "value",
    [
        "00000000",
        0,
        "0000-00-00 00:00:00",
        "00/00/0000",
        "  /  /",
        "1900-01-01",
        "1899-12-30",
        "1753-01-01",
        "0001-01-01",
        "1970-01-01T00:00:00Z",
        "9999-12-31",
        "31.12.9999",
        99999999,
        "2099-12-31",
        "4712-12-31",
        date.max,
    ],
)
def test_placeholder_dates_are_recognized(value):
    assert parse_times(to_column(value), TimeFormat("Asia/Tokyo")).is_placeholder[0]


@given(
    time=st.datetimes(datetime(2001, 1, 2), datetime(2038, 1, 1)),
    time_format=st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %I:%M:%S %p", "%a %d %B %y %H:%M:%S", "%Y%m%dT%H%M%S"]),
)
def test_formatted_time_round_trips(time, time_format):
    assert parse_time(time.strftime(time_format), is_day_first=True) == str(time.replace(microsecond=0))


@pytest.mark.parametrize(
    ("text", "decimal_mark", "expected"),
    [
        ("1,234.5", ".", 1234.5),
        ("1.234,5", ",", 1234.5),
        ("1\u202f234,5 €", ",", 1234.5),
        ("1'234.5", None, 1234.5),
        ("-$12", ".", -12),
        ("12-", ".", -12),
        ("(12)", ".", -12),
        ("'-12", ".", -12),
        ("\u221212", ".", -12),
        ("1.2E+3", ".", 1200),
        ("1,234", None, None),
        ("0,250", ".", None),
        ("1,5", ".", None),
        ("inf", ".", None),
    ],
)
def test_number_spellings(text, decimal_mark, expected):
    assert parse_numbers(to_column(text), decimal_mark).to_pylist() == [expected]


def read_units(*units, order_time="2026-11-19"):
    log = pd.DataFrame({"order_id": "1", "order_time": order_time, "zip": "1", "fc": "A", "units": units})
    return read_local_table(log, INPUTS["orders"]).units.tolist()


@pytest.mark.parametrize(("units", "order_time"), [(["1,000", "2,000"], "2026-11-19"), (["2", "2,000"], "19.11.2026")])
def test_comma_with_three_zeros_is_ambiguous(units, order_time):
    with pytest.raises(shipcast.InputError, match="read two ways"):
        read_units(*units, order_time=order_time)


@pytest.mark.parametrize(
    ("units", "expected"),
    [(["2", "2,000"], [2, 2000]), (["1,250", "2,000"], [1250, 2000]), (["1.000", "2.000"], [1, 2])],
)
def test_other_values_settle_the_decimal_mark(units, expected):
    assert read_units(*units) == expected


@pytest.mark.parametrize(
    "value",
    [
        "4711",
        4711,
        4711.0,
        "4711.0",
        "000000000000004711",
        " 4711\u00a0",
        "\u200b47\u00ad11\ufeff",
        "'04711",
        '="04711"',
        "\uff14\uff17\uff11\uff11",
        "4.711E+3",
    ],
)
def test_key_spellings_give_one_key(value):
    assert parse_keys(to_column(value)).to_pylist() == ["4711"]


@given(st.text(" aZ0ßé\u0301-\u2013\u00a0\u200b\t", min_size=1))
def test_arrow_keys_equal_config_keys(text):
    assert parse_keys(to_column(text)).to_pylist() == [normalize_key(text) or None]


@pytest.mark.parametrize("value", ["8.40123E+11", "8,40123E+11", "1E+12", 1.2345678901234568e17])
def test_rounded_identifier_is_detected(value):
    assert has_lost_digits(parse_text(to_column(value))).to_pylist() == [True]


def locate(zips, *postcodes):
    """Return the listed zip, or the zip3 in a tuple, or None."""
    names = [*zips.zips, *((zip3,) for zip3 in zips.zip3s)]
    return [None if index == UNKNOWN_LOCATION else names[index] for index in zips.locate(pd.Series(postcodes))]


def create_zips(*postcodes, lat=52.0, lon=0.0):
    return ZipTable.from_rows(pd.DataFrame({"zip": postcodes, "lat": lat, "lon": lon, "region": None}))


def test_us_zip_spellings():
    assert (
        locate(ZipTable.from_rows(ZIPS), "07030", "7030", "7030.0", " 07030-1234", "70301234", "'07030")
        == ["07030"] * 6
    )


def test_unlisted_zip_takes_its_zip3():
    assert locate(ZipTable.from_rows(ZIPS), "07099", "7", "", None, "ABCDE") == [("070",), None, None, None, None]


def test_foreign_postcodes_are_not_us_zips():
    assert (
        locate(load_us_zips(), "1012 AB", "1050XY", "1000-001", "114 55", "3000", "01310-100", "K1A 0B1") == [None] * 7
    )


def test_default_us_zips_have_real_coordinates():
    locations = load_us_zips().locations
    assert locations.loc[load_us_zips().zips.get_loc("43125"), ["lat", "lon"]].tolist() == pytest.approx(
        [39.85, -82.88], abs=0.1
    )
    assert not ((locations.lat == 0) & (locations.lon == 0)).any()


def test_store_numbers_match_as_written():
    zips = create_zips("1", "25", "120", lat=40.0, lon=-90.0)
    assert locate(zips, "1", "25", "120", "121") == ["00001", "00025", "00120", None]


def test_outward_codes_match_with_or_without_the_space():
    zips = create_zips("E1", "E16", "IV2", "IV23")
    assert locate(zips, "E16AN", "e1 6an", "E16 1AA", "IV23AA", "IV23", "E2 6AN") == [
        "E1",
        "E1",
        "E16",
        "IV2",
        "IV23",
        None,
    ]


def test_full_postcodes_match_with_or_without_the_space():
    assert locate(create_zips("SW1A 1AA", "M1 1AE"), "sw1a1aa", "M1 1AE", "SW1A 2AA") == ["SW1A1AA", "M11AE", ("SW1",)]


def test_extensions_of_numeric_postcodes_are_cut():
    assert locate(create_zips("01310", "22041"), "01310-100", "01310100", "1310", "220 41") == ["01310"] * 3 + ["22041"]
    assert locate(create_zips("1012", "3011"), "1012 AB", "3011AD") == ["1012", "3011"]
