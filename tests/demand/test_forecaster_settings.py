"""Events, peaks, growth, horizons, intervals and warnings."""

import numpy as np
import pandas as pd
import pytest

from shipcast.errors import InputError
from simulated_demand import (
    BLACK_FRIDAYS,
    build_event,
    build_mean,
    compute_max_error,
    compute_wape,
    parse_day,
    run_forecaster,
    simulate_log,
)

LAST_DATE = "2026-08-20"
PAST_SALE = build_event("Summer Sale", "2026-08-03", "2026-08-05")
NORMAL_HALF_WIDTH = 1.2816


@pytest.fixture
def mean():
    return build_mean(LAST_DATE, 90)


@pytest.fixture
def units_with_sale(mean):
    units = simulate_log(mean, LAST_DATE)
    units["2026-08-03":"2026-08-05"] *= 2.5
    return units


def simulate_black_friday():
    """Return ordinary demand, and a 400-day log in which Black Friday to Cyber Monday is 2.5 times that."""
    ordinary = build_mean("2026-11-05", 400)
    units = simulate_log(ordinary, "2026-11-05")
    units[pd.date_range(BLACK_FRIDAYS[2], periods=4)] *= 2.5
    return ordinary, units


def test_unlisted_spike_is_named_in_warning(units_with_sale):
    _, _, warnings = run_forecaster(units_with_sale)
    assert "2026-08-03 to 2026-08-05" in warnings
    assert "list it in `events`" in warnings


def test_unlisted_spike_stays_out_of_level(units_with_sale):
    assert run_forecaster(units_with_sale)[0].expected_units[:28].mean() == pytest.approx(1000, rel=0.02)


def test_closed_weekday_lowers_weekly_mean(mean):
    mean[mean.index.weekday == 6] = 0
    forecast, _, _ = run_forecaster(simulate_log(mean, LAST_DATE))
    assert forecast.expected_units[:28].mean() == pytest.approx((7000 - 700) / 7, rel=0.02)


def test_history_gives_reason_for_each_excluded_day(units_with_sale):
    units_with_sale["2026-07-14"] = 0
    units_with_sale["2026-07-22"] *= 3
    history = run_forecaster(units_with_sale, events=[PAST_SALE])[0].history
    expected = {parse_day("2026-07-14"): "gap in the log", parse_day("2026-07-22"): "unlisted spike"}
    expected |= dict.fromkeys(range(PAST_SALE.first_day, PAST_SALE.last_day + 1), "event: Summer Sale")
    assert history.set_index("day").excluded_reason.dropna().to_dict() == expected


def test_event_effect_is_learned_by_name(mean, units_with_sale):
    events = [PAST_SALE, build_event("summer sale", "2026-09-17", "2026-09-20")]
    _, actual, warnings = run_forecaster(units_with_sale, events=events)
    mean["2026-09-17":"2026-09-20"] *= 2.5
    assert compute_max_error(actual, mean) < 0.06
    assert "spiked" not in warnings


def test_event_daily_profile_is_learned(mean):
    mean["2026-08-03":"2026-08-05"] *= [4, 2, 1.5]
    mean["2026-09-17":"2026-09-19"] *= [4, 2, 1.5]
    events = [PAST_SALE, build_event("Summer Sale", "2026-09-17", "2026-09-19")]
    assert compute_max_error(run_forecaster(simulate_log(mean, LAST_DATE), events=events)[1], mean) < 0.1


def test_event_factor_overrides_learned_effect(mean, units_with_sale):
    events = [PAST_SALE, build_event("Summer Sale", "2026-09-17", "2026-09-20", 1.5)]
    mean["2026-09-17":"2026-09-20"] *= 1.5
    assert compute_max_error(run_forecaster(units_with_sale, events=events)[1], mean) < 0.04


def test_event_without_factor_or_past_is_rejected(units_with_sale):
    with pytest.raises(InputError, match=r"'Sumer Sale'.*did you mean 'Summer Sale'"):
        run_forecaster(units_with_sale, events=[PAST_SALE, build_event("Sumer Sale", "2026-09-17", "2026-09-20")])


def test_listed_event_does_not_return_as_season():
    mean = build_mean(LAST_DATE, 740)
    events = [build_event("sale", f"{year}-09-15", f"{year}-09-20") for year in (2024, 2025)]
    for year in (2024, 2025):
        mean[f"{year}-09-15" : f"{year}-09-20"] *= 2
    assert compute_max_error(run_forecaster(simulate_log(mean, LAST_DATE), events=events)[1], mean) < 0.04


def test_listed_black_friday_returns():
    ordinary, units = simulate_black_friday()
    _, actual, _ = run_forecaster(units, events=[build_event("Black Friday", "2025-11-28", "2025-12-01")])
    ordinary["2026-11-27":"2026-11-30"] *= 2.5
    assert compute_max_error(actual, ordinary) < 0.1


def test_long_holiday_event_at_log_end_stays_out_of_level():
    mean = build_mean("2026-12-02", 120)
    units = simulate_log(mean, "2026-12-02")
    units["2026-11-19":] *= 1.8
    _, actual, _ = run_forecaster(units, events=[build_event("Black Friday weeks", "2026-11-19", "2026-12-02")])
    assert compute_wape(actual, mean) < 0.03


def test_unlisted_spike_on_holiday_is_named_in_warning(mean):
    mean["2026-07-03":"2026-07-05"] *= 2.5
    assert "2026-07-03 to 2026-07-05, around a holiday" in run_forecaster(simulate_log(mean, LAST_DATE))[2]


def test_peak_replaces_last_years_peak():
    ordinary, units = simulate_black_friday()
    _, actual, _ = run_forecaster(units, peaks=[build_event("peak", "2026-11-27", "2026-11-30", 2)])
    ordinary["2026-11-27":"2026-11-30"] *= 2
    assert compute_max_error(actual, ordinary) < 0.04


def test_peak_replaces_last_years_december():
    mean = build_mean("2026-11-20", 400)
    mean[mean.index.month == 12] *= 1.5
    peaks = [build_event("peak", "2026-12-01", "2026-12-31", 1.5)]
    assert compute_wape(run_forecaster(simulate_log(mean, "2026-11-20"), peaks=peaks)[1], mean) < 0.04


def test_growth_replaces_estimated_trend(mean):
    mean *= 1.004 ** np.arange(len(mean))
    _, actual, _ = run_forecaster(simulate_log(mean, LAST_DATE), days=392, growth=0.2)
    assert actual.iloc[364:].sum() / actual.iloc[:28].sum() == pytest.approx(1.2, rel=0.01)


@pytest.mark.parametrize(("first_date", "days"), [("2026-07-01", 80), ("2027-02-01", 30), ("2026-08-21", 731)])
def test_horizon_may_start_inside_or_after_log(first_date, days):
    mean = build_mean(LAST_DATE, 120, future_days=731)
    assert compute_wape(run_forecaster(simulate_log(mean, LAST_DATE), days, first_date)[1], mean) < 0.03


def test_short_log_keeps_weekday_pattern_without_season():
    mean = build_mean(LAST_DATE, 21)
    _, actual, warnings = run_forecaster(simulate_log(mean, LAST_DATE, noise=0))
    assert compute_max_error(actual, mean) < 0.01
    assert "no seasonal shape" in warnings


@pytest.mark.parametrize("log_days", [7, 10])
def test_one_week_log_keeps_most_of_weekday_pattern(log_days):
    mean = build_mean(LAST_DATE, log_days)
    # A flat forecast is off by 17%.
    assert compute_wape(run_forecaster(simulate_log(mean, LAST_DATE))[1], mean) < 0.08


def test_one_day_log_gives_flat_forecast():
    _, actual, warnings = run_forecaster(pd.Series([40.0], pd.to_datetime([LAST_DATE])), days=14)
    assert actual.tolist() == pytest.approx([40] * 14, rel=0.001)
    assert "no weekday pattern" in warnings


def test_history_covers_log_longer_than_training_window():
    mean = build_mean(LAST_DATE, 7300)
    history = run_forecaster(simulate_log(mean, LAST_DATE))[0].history
    assert len(history) == 7300
    assert history.expected_units.to_numpy().reshape(20, 365).mean(axis=1) == pytest.approx(1000, rel=0.02)


def test_covariance_is_positive_semidefinite(units_with_sale):
    covariance = run_forecaster(units_with_sale, days=120, first_date="2026-08-01")[0].relative_covariance
    assert covariance == pytest.approx(covariance.T)
    assert np.linalg.eigvalsh(covariance).min() >= 0


def test_intervals_cover_days_and_weeks_of_wandering_level():
    day_hits = []
    week_hits = []
    for seed in range(24):
        generator = np.random.default_rng(seed)
        units = build_mean(LAST_DATE, 250)
        units *= np.exp(np.cumsum(generator.normal(0, 0.008, len(units))) + generator.normal(0, 0.08, len(units)))
        forecast, _, _ = run_forecaster(units[:LAST_DATE])
        future = units.to_numpy()[-56:]
        day_hits.extend((forecast.units_p10 <= future) & (future <= forecast.units_p90))
        for week in np.arange(56).reshape(8, 7):
            expected = forecast.expected_units[week]
            variance = expected @ forecast.relative_covariance[np.ix_(week, week)] @ expected
            week_hits.append(abs(future[week].sum() - expected.sum()) <= NORMAL_HALF_WIDTH * np.sqrt(variance))
    assert np.mean(day_hits) == pytest.approx(0.8, abs=0.05)
    # The weeks of one series share their level, so there are far fewer independent trials.
    assert np.mean(week_hits) == pytest.approx(0.8, abs=0.1)
