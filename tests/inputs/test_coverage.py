import numpy as np
import pandas as pd
import pytest

from shipcast.dates import to_date
from shipcast.errors import ConfigError, InputError
from shipcast.inputs.coverage import find_isolated_days, find_log_coverage
from shipcast.warning_log import WarningLog
from simulated_demand import build_daily, build_event, build_mean, parse_day, simulate_log

LAST_DATE = "2026-08-20"


def simulate_units(log_days=120, level=1000, noise=0.03, last_date=LAST_DATE, seed=0):
    return simulate_log(build_mean(last_date, log_days, level), last_date, noise, seed)


def find_missing_dates(units, holidays="US", events=(), **columns):
    """Return the reason by missing date, and the warnings as one text."""
    warnings = WarningLog(quiet=True)
    coverage = find_log_coverage(build_daily(units).assign(**columns), holidays, warnings, events)
    reasons = {str(to_date(day)): reason for day, reason in coverage.missing_reason.dropna().items()}
    return reasons, " ".join(warnings)


def list_dates(first_date, last_date):
    return list(pd.date_range(first_date, last_date).strftime("%Y-%m-%d"))


def find_isolated_offsets(counts_by_offset):
    return find_isolated_days(pd.Series(counts_by_offset)).tolist()


@pytest.mark.parametrize("level", [12, 1000])
@pytest.mark.parametrize("offsets", [[44], [94], [380], [-200], [-400, 380], [-90, -61, -33, -20, -12, -9, -4, -2]])
def test_isolated_days_finds_stray_rows(level, offsets):
    counts = dict.fromkeys(range(35), level) | dict.fromkeys(offsets, 1)
    assert find_isolated_offsets(counts) == offsets


def test_isolated_days_finds_full_day_with_mistyped_year():
    assert find_isolated_offsets(dict.fromkeys([*range(35), 380], 1000)) == [380]


@pytest.mark.parametrize("rate", [0.1, 0.6])
def test_isolated_days_keeps_sparse_log(rate):
    for seed in range(10):
        assert find_isolated_offsets(np.random.default_rng(seed).poisson(rate, 450)) == []


@pytest.mark.parametrize("level", [10, 1000])
def test_isolated_days_keeps_launch_ramp(level):
    mean = level * np.minimum(np.arange(300) / 120, 1) ** 2
    for seed in range(10):
        assert find_isolated_offsets(np.random.default_rng(seed).poisson(mean)) == []


def test_isolated_days_keeps_small_block_before_long_gap():
    assert find_isolated_offsets(dict.fromkeys(range(30), 100) | dict.fromkeys(range(300, 600), 1000)) == []


def test_coverage_drops_and_names_isolated_date():
    units = simulate_units()
    units[pd.Timestamp("2027-08-01")] = 2
    warnings = WarningLog(quiet=True)
    coverage = find_log_coverage(build_daily(units), "US", warnings)
    assert coverage.next_day == parse_day("2026-08-21")
    assert "2027-08-01" in warnings[0]


@pytest.mark.parametrize(("level", "noise"), [(1000, 0.03), (1000, 0.15), (21, None), (3, None), (0.6, None)])
def test_coverage_accepts_complete_log(level, noise):
    assert find_missing_dates(simulate_units(300, level, noise)) == ({}, "")


@pytest.mark.parametrize(
    ("level", "noise", "first_date", "last_date"),
    [
        (1000, 0.03, "2026-08-05", "2026-08-05"),
        (1000, 0.03, "2026-06-10", "2026-07-25"),
        (21, None, "2026-08-03", "2026-08-09"),
    ],
)
def test_coverage_names_gap(level, noise, first_date, last_date):
    units = simulate_units(level=level, noise=noise)
    units[first_date:last_date] = 0
    reasons, warnings = find_missing_dates(units)
    assert reasons == dict.fromkeys(list_dates(first_date, last_date), "gap in the log")
    assert first_date in warnings


def test_coverage_includes_stray_rows_in_gap():
    units = simulate_units()
    units["2026-07-10":"2026-07-30"] = 0
    units[["2026-07-14", "2026-07-15", "2026-07-22"]] = 3
    assert list(find_missing_dates(units)[0]) == list_dates("2026-07-10", "2026-07-30")


def test_coverage_counts_closed_weekdays_as_zero():
    units = simulate_units()
    units[units.index.weekday >= 5] = 0
    units["2026-07-12"] = 2
    assert find_missing_dates(units) == ({}, "")


def test_coverage_counts_holiday_closure_as_zero():
    units = simulate_units(300)
    units["2025-12-24":"2026-01-02"] = 0
    units["2026-05-25"] = 0
    assert find_missing_dates(units)[0] == {}


def test_coverage_counts_missing_week_with_holiday_as_gap():
    units = simulate_units()
    units["2026-05-22":"2026-05-28"] = 0
    assert list(find_missing_dates(units)[0]) == list_dates("2026-05-22", "2026-05-28")


def test_coverage_counts_listed_closure_as_zero():
    units = simulate_units()
    units["2026-07-20":"2026-07-26"] = 0
    assert find_missing_dates(units, events=[build_event("move", "2026-07-20", "2026-07-26", 0)])[0] == {}


@pytest.mark.parametrize("fractions", [[0.3], [0.7, 0.3], [0.9, 0.7, 0.4, 0.15], np.linspace(0.85, 0.05, 20)])
def test_coverage_marks_filling_tail_incomplete(fractions):
    units = simulate_units(noise=0.01)
    units.iloc[-len(fractions) :] *= fractions
    reasons, warnings = find_missing_dates(units)
    assert reasons == dict.fromkeys(units.index[-len(fractions) :].strftime("%Y-%m-%d"), "incomplete")
    assert LAST_DATE in warnings


def test_coverage_marks_early_cutoff_incomplete():
    units = simulate_units(noise=0.1)
    reasons, warnings = find_missing_dates(units, line_count=500, last_second=[86_000] * 119 + [70_000])
    assert reasons == {LAST_DATE: "incomplete"}
    assert "2026-08-20, looks partial" in warnings


def test_coverage_marks_partial_first_day_incomplete():
    units = simulate_units()
    units.iloc[0] *= 0.4
    assert find_missing_dates(units)[0] == {"2026-04-23": "incomplete"}


def test_coverage_bounds_exclude_incomplete_days():
    units = simulate_units()
    units.iloc[[0, -1]] *= 0.3
    coverage = find_log_coverage(build_daily(units), "US", WarningLog(quiet=True))
    expected = [parse_day(when) for when in ("2026-04-24", "2026-08-19", "2026-08-21")]
    assert [coverage.first_day, coverage.last_day, coverage.next_day] == expected


@pytest.mark.parametrize("day_count", [12, 20, 40])
def test_coverage_keeps_lasting_drop(day_count):
    units = simulate_units()
    units.iloc[-day_count:] *= 0.4
    assert find_missing_dates(units) == ({}, "")


def test_coverage_keeps_dip_after_promotion():
    units = simulate_units()
    units.iloc[-7:] *= [2.5, 2.5, 2.5, 0.7, 0.7, 0.7, 0.7]
    assert find_missing_dates(units) == ({}, "")


def test_coverage_keeps_dip_after_christmas():
    units = simulate_units(last_date="2026-12-30")
    units["2026-12-01":"2026-12-23"] *= 1.6
    units["2026-12-24":] *= 0.6
    assert find_missing_dates(units) == ({}, "")


def test_coverage_rejects_unknown_country():
    with pytest.raises(ConfigError, match="'Narnia'"):
        find_missing_dates(simulate_units(), holidays="Narnia")


def test_coverage_rejects_log_without_units():
    with pytest.raises(InputError, match="none with units above 0"):
        find_missing_dates(-simulate_units())


def test_coverage_finds_no_gap_in_online_retail(public_data):
    lines = pd.read_parquet(public_data / "online_retail" / "online_retail.parquet", columns=["InvoiceDate"])
    reasons, _ = find_missing_dates(lines.groupby(lines.InvoiceDate.dt.normalize()).size(), holidays="GB")
    # The late summer bank holiday is not in the national calendar.
    assert [when for when, reason in reasons.items() if reason == "gap in the log"] == ["2011-08-29"]


def test_coverage_finds_olist_tail(public_data):
    orders = pd.read_csv(public_data / "olist" / "olist_orders_sample.csv.gz", parse_dates=["order_purchase_timestamp"])
    reasons, _ = find_missing_dates(orders.groupby(orders.order_purchase_timestamp.dt.normalize()).size(), "BR")
    assert {reasons.get(when) for when in list_dates("2018-08-24", "2018-08-29")} == {"incomplete"}
