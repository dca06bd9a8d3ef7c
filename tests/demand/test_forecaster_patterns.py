"""The forecaster against simulated series whose mean is known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulated_demand import (
    BLACK_FRIDAYS,
    build_mean,
    compute_max_error,
    compute_wape,
    forecast_units,
    run_forecaster,
    simulate_log,
)

LAST_DATE = "2026-08-20"


def forecast_mean(mean, last_date=LAST_DATE, noise=0.03, seed=0, **options):
    return forecast_units(simulate_log(mean, last_date, noise, seed), **options).expected_units


def test_forecast_does_not_repeat_launch_ramp():
    mean = build_mean(LAST_DATE, 395)
    mean *= np.minimum(np.arange(len(mean)) / 120, 1)
    assert compute_wape(forecast_mean(mean), mean) < 0.06


def test_forecast_does_not_repeat_last_years_step():
    mean = build_mean(LAST_DATE, 973)
    mean["2025-09-05":] *= 1.6
    assert compute_wape(forecast_mean(mean), mean) < 0.06


def test_forecast_follows_recent_drop():
    mean = build_mean(LAST_DATE, 200)
    mean["2026-08-06":] *= 0.5
    assert compute_wape(forecast_mean(mean), mean) < 0.04


def test_forecast_gives_mean_of_sparse_series():
    mean = build_mean(LAST_DATE, 456, level=0.6)
    assert compute_wape(forecast_mean(mean, noise=None, days=50), mean) < 0.25


def test_forecast_gives_mean_of_skewed_series():
    dates = pd.date_range(end=LAST_DATE, periods=300)
    units = pd.Series(np.random.default_rng(0).lognormal(np.log(1000), 0.6, len(dates)), dates)
    # The median, which a model of log units gives, is 16% lower.
    assert forecast_units(units).expected_units.mean() == pytest.approx(1000 * np.exp(0.6**2 / 2), rel=0.08)


def test_forecast_repeats_peak_on_fixed_date():
    mean = build_mean("2026-01-20", 1095)
    mean[(mean.index.month == 2) & mean.index.day.isin([10, 11, 12])] *= 2.5
    assert compute_wape(forecast_mean(mean, "2026-01-20")["2026-02-08":"2026-02-14"], mean) < 0.1


def test_forecast_repeats_peak_on_nth_weekday():
    mean = build_mean("2026-07-01", 760)
    for second_tuesday in ["2024-07-09", "2025-07-08", "2026-07-14"]:
        mean[pd.date_range(second_tuesday, periods=2)] *= 2.5
    assert compute_max_error(forecast_mean(mean, "2026-07-01"), mean) < 0.1


def test_forecast_repeats_yearly_month_of_high_demand():
    mean = build_mean("2026-06-10", 750)
    mean[mean.index.month == 7] *= 1.5
    assert compute_wape(forecast_mean(mean, "2026-06-10"), mean) < 0.03


def test_forecast_follows_smooth_season_from_one_year():
    mean = build_mean(LAST_DATE, 400)
    mean *= 1 + 0.3 * np.sin(2 * np.pi * mean.index.dayofyear.to_numpy() / 365)
    assert compute_wape(forecast_mean(mean), mean) < 0.03


def test_forecast_follows_trend():
    mean = build_mean(LAST_DATE, 243)
    mean *= 1.004 ** np.arange(len(mean))
    assert compute_wape(forecast_mean(mean), mean) < 0.07


@pytest.mark.parametrize("log_days", [150, 943])
def test_forecast_follows_day_of_month(log_days):
    mean = build_mean(LAST_DATE, log_days)
    mean[mean.index.day <= 2] *= 1.6
    assert compute_wape(forecast_mean(mean), mean) < 0.03


def test_forecast_moves_peak_with_thanksgiving():
    mean = build_mean("2024-10-31", 458)
    mean[BLACK_FRIDAYS[:2]] *= 3
    mean["2024-06-01":] *= 1.1
    assert compute_max_error(forecast_mean(mean, "2024-10-31", noise=0), mean) < 0.01


def test_forecast_moves_dip_with_easter():
    mean = build_mean("2026-03-10", 400)
    mean["2025-04-18":"2025-04-21"] *= 0.4
    mean["2026-04-03":"2026-04-06"] *= 0.4
    assert compute_max_error(forecast_mean(mean, "2026-03-10", holidays="de"), mean) < 0.1


@pytest.mark.parametrize(("offset_days", "peak_days", "holidays"), [(0, 1, "US"), (0, 4, "BR"), (-3, 10, "US")])
def test_forecast_repeats_black_friday_seen_once(offset_days, peak_days, holidays):
    mean = build_mean("2026-11-05", 400)
    for black_friday in BLACK_FRIDAYS[2:]:
        mean[pd.date_range(pd.Timestamp(black_friday) + pd.Timedelta(days=offset_days), periods=peak_days)] *= 2.5
    assert compute_max_error(forecast_mean(mean, "2026-11-05", holidays=holidays), mean) < 0.1


@settings(max_examples=4)
@given(peak_days=st.integers(1, 10), day_of_month=st.integers(1, 28), seed=st.integers(0, 1000))
def test_forecast_repeats_yearly_peak_of_any_length(peak_days, day_of_month, seed):
    mean = build_mean("2026-02-25", 740)
    for year in (2024, 2025, 2026):
        mean[pd.date_range(f"{year}-03-{day_of_month}", periods=peak_days)] *= 2.5
    assert compute_max_error(forecast_mean(mean, "2026-02-25", seed=seed), mean) < 0.1


def test_forecast_does_not_repeat_one_off_spike():
    mean = build_mean(LAST_DATE, 400)
    mean["2025-09-17":"2025-09-19"] *= 2.5
    assert compute_max_error(forecast_mean(mean), mean) < 0.04


def add_stray_date(units, position):
    distance = pd.Timedelta(days=10 + round(abs(2 * position - 1) * 390))
    units[units.index[-1] + distance if position > 0.5 else units.index[0] - distance] = 1


def remove_week(units, position):
    start = 1 + round(position * (len(units) - 9))
    units.iloc[start : start + 7] = 0


def thin_tail(units, position):
    day_count = 2 + round(position * 8)
    units.iloc[-day_count:] *= np.linspace(0.9, 0.15, day_count)


def add_promotion(units, position):
    start = round(position * (len(units) - 3))
    units.iloc[start : start + 3] *= 2.5


@pytest.mark.parametrize("disturb", [add_stray_date, remove_week, thin_tail, add_promotion])
@settings(max_examples=6)
@given(
    log_days=st.integers(35, 250),
    end_offset_days=st.integers(0, 364),
    level=st.sampled_from([100, 1000, 50_000]),
    position=st.one_of(st.just(1.0), st.floats(0, 1)),
    seed=st.integers(0, 1000),
)
def test_forecast_total_ignores_disturbance(disturb, log_days, end_offset_days, level, position, seed):
    last_date = pd.Timestamp("2026-01-01") + pd.Timedelta(days=end_offset_days)
    units = simulate_log(build_mean(last_date, log_days, level), last_date, seed=seed)
    expected = forecast_units(units).expected_units.sum()
    disturb(units, position)
    assert forecast_units(units).expected_units.sum() == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("stray_date", ["2026-08-30", "2026-10-19", "2025-07-16"])
def test_forecast_ignores_stray_row(stray_date):
    mean = build_mean(LAST_DATE, 300)
    units = simulate_log(mean, LAST_DATE)
    units[pd.Timestamp(stray_date)] = 1
    _, actual, warnings = run_forecaster(units)
    assert actual.index[0] == pd.Timestamp("2026-08-21")
    assert compute_wape(actual, mean) < 0.02
    assert stray_date in warnings


@pytest.mark.parametrize("scale", [1, 0.021])
def test_forecast_ignores_recent_missing_days(scale):
    mean = build_mean(LAST_DATE, 35, level=1000 * scale)
    units = simulate_log(mean, LAST_DATE)
    units["2026-08-03":"2026-08-07"] = 0
    assert forecast_units(units).expected_units.mean() == pytest.approx(1000 * scale, rel=0.03)


def test_forecast_is_zero_on_closed_days():
    mean = build_mean("2026-11-20", 400)
    mean[mean.index.weekday == 6] = 0
    mean[["2025-11-27", "2026-11-26", "2025-12-25", "2026-12-25"]] = 0
    actual = forecast_mean(mean, "2026-11-20")
    assert (actual == 0).tolist() == (mean[actual.index] == 0).tolist()
    assert compute_wape(actual, mean) < 0.02
