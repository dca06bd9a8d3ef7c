"""The public function: its inputs, its result and the pretrained model."""

import subprocess
import sys

import pandas as pd
import pytest

import shipcast
from simulated_demand import build_mean, compute_wape, forecast_units, simulate_log

LAST_DATE = "2026-08-20"


@pytest.fixture
def daily():
    return simulate_log(build_mean(LAST_DATE, 35), LAST_DATE).rename_axis("date").reset_index(name="units")


def test_forecast_demand_returns_next_dates(daily):
    actual = shipcast.forecast_demand(daily, days=3)
    assert list(actual.columns) == ["date", "expected_units", "units_p10", "units_p90"]
    assert actual.date.tolist() == list(pd.date_range("2026-08-21", "2026-08-23"))
    assert ((actual.units_p10 < actual.expected_units) & (actual.expected_units < actual.units_p90)).all()


def test_forecast_demand_adds_repeated_unsorted_dates(daily):
    halves = daily.assign(date=daily.date.dt.strftime("%Y-%m-%d"), units=daily.units / 2)
    actual = shipcast.forecast_demand(pd.concat([halves[::-1], halves]))
    pd.testing.assert_frame_equal(actual, shipcast.forecast_demand(daily))


def test_forecast_demand_survives_negative_total(daily, caplog):
    daily.loc[daily.date == "2026-08-12", "units"] = -5000
    assert shipcast.forecast_demand(daily).expected_units.mean() == pytest.approx(1000, rel=0.03)
    assert "negative on 2026-08-12" in caplog.text


def test_forecast_demand_applies_events_table(daily):
    events = pd.DataFrame({"name": ["sale"], "from": ["2026-08-22"], "to": ["2026-08-23"], "factor": [2]})
    with_event = shipcast.forecast_demand(daily, days=4, events=events).expected_units
    without_event = shipcast.forecast_demand(daily, days=4).expected_units
    assert (with_event / without_event).tolist() == pytest.approx([1, 2, 2, 1], rel=0.01)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"date": ["2026-08-20"]}, "no column 'units'"),
        ({"date": ["soon"], "units": [1]}, "daily .*soon.*date is not a date"),
        ({"date": ["2026-08-20"], "units": ["many"]}, "daily .*many.*units is not a number"),
        ({"date": [], "units": []}, "0 dates"),
    ],
)
def test_forecast_demand_rejects_invalid_daily(columns, message):
    with pytest.raises(shipcast.InputError, match=message):
        shipcast.forecast_demand(pd.DataFrame(columns))


def test_forecast_demand_rejects_invalid_days(daily):
    with pytest.raises(shipcast.ConfigError, match="days is 0"):
        shipcast.forecast_demand(daily, days=0)


def test_forecast_demand_imports_neither_spark_nor_torch():
    script = (
        "import sys, pandas, shipcast;"
        "shipcast.forecast_demand(pandas.DataFrame({'date': ['2026-08-20'], 'units': [1]}));"
        "print(sorted({'pyspark', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "[]"


def test_forecast_demand_beats_seasonal_naive_on_favorita(public_data):
    rows = pd.read_csv(public_data / "favorita" / "transactions.csv", parse_dates=["date"])
    units = rows[rows.store_nbr == 3].set_index("date").transactions
    history = units["2014-06-01":"2015-08-19"]
    actual = forecast_units(history, holidays="EC").expected_units
    naive = pd.Series(history.iloc[-7:].tolist() * 8, actual.index)
    assert compute_wape(actual, units) < compute_wape(naive, units)


def test_pretrained_model_without_package_names_extra(daily, monkeypatch):
    monkeypatch.setitem(sys.modules, "chronos", None)
    with pytest.raises(shipcast.SetupError, match=r"shipcast\[chronos\]"):
        shipcast.forecast_demand(daily, model="some/model")


def test_pretrained_model_rejects_empty_directory(daily, tmp_path):
    pytest.importorskip("chronos")
    with pytest.raises(shipcast.SetupError, match="Cannot load the demand model"):
        shipcast.forecast_demand(daily, model=str(tmp_path))


def test_pretrained_model_joins_ensemble():
    pytest.importorskip("chronos")
    mean = build_mean(LAST_DATE, 120)
    mean[mean.index.weekday == 6] = 0
    units = simulate_log(mean, LAST_DATE)
    actual = forecast_units(units, model="amazon/chronos-2").expected_units
    assert compute_wape(actual, mean) < 0.02
    assert actual.tolist() != pytest.approx(forecast_units(units).expected_units.tolist(), rel=1e-4)
