"""Forecast a log's daily units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shipcast.dates import DAYS_PER_WEEK, Horizon, get_weekday, to_date
from shipcast.demand.anomalies import is_in_peaks
from shipcast.demand.components import Role, build_components, has_season
from shipcast.demand.ensemble import ORIGIN_HORIZON_DAYS, Ensemble, build_ensemble, compute_weights
from shipcast.demand.estimation import FittedModel, fit_model
from shipcast.demand.events import OrdinaryDemand, apply_events, validate_events
from shipcast.demand.intervals import OriginErrors, calibrate_covariance, compute_quantiles
from shipcast.demand.pretrained import load_pipeline, predict_means
from shipcast.demand.training_data import DIP, LAUNCH, SPIKE, TrainingData, select_training_data
from shipcast.errors import ConfigError
from shipcast.inputs.calendar import DAYS_PER_YEAR, Event, HolidayCalendar, build_holiday_calendar
from shipcast.inputs.closures import find_closed_days, find_closed_weekdays
from shipcast.inputs.coverage import LogCoverage
from shipcast.inputs.daily_series import compute_weekday_factors, format_day_ranges, get_values_on
from shipcast.warning_log import WarningLog

__all__ = ["DailyForecast", "Event", "build_daily_forecast"]

LOCAL_MEAN_WINDOW_DAYS = 29
PRETRAINED_ORIGIN_STRIDE = 10
PRETRAINED_MAX_LEAD_DAYS = 365
PRETRAINED_EVIDENCE = 0.15
PRETRAINED_PRIOR_WEIGHT = 0.3


@dataclass(frozen=True)
class DailyForecast:
    """A forecast of total units.

    Attributes:
        expected_units: Shape (horizon days,). The mean.
        units_p10: Shape (horizon days,).
        units_p90: Shape (horizon days,).
        relative_covariance: Shape (horizon days, horizon days). The covariance of actual / expected - 1.
        history: One row for each day of the log: day, actual_units, expected_units (fitted) and excluded_reason.
    """

    expected_units: np.ndarray
    units_p10: np.ndarray
    units_p90: np.ndarray
    relative_covariance: np.ndarray
    history: pd.DataFrame


@dataclass(frozen=True)
class _Fit:
    """An ensemble on consecutive `days`, which cover the training data and the horizon. Arrays have their shape."""

    days: np.ndarray
    units: np.ndarray
    is_special: np.ndarray
    model: FittedModel
    ensemble: Ensemble

    @property
    def last_index(self) -> int:
        """The index of the last observation."""
        return int(self.model.process.indices[-1])

    def list_origin_forecasts(self) -> list[tuple[slice, np.ndarray]]:
        """Return each rolling origin's window of observations, and their units as forecast from that origin."""
        pairs = zip(self.ensemble.windows, self.ensemble.origin_forecasts, strict=True)
        return [(window, np.exp(forecast + self.model.log_offset)) for window, forecast in pairs]


def build_daily_forecast(
    coverage: LogCoverage,
    horizon: Horizon,
    warnings: WarningLog,
    *,
    holidays: str = "US",
    events: Sequence[Event] = (),
    peaks: Sequence[Event] = (),
    growth: float | None = None,
    model: str | None = None,
) -> DailyForecast:
    """Forecast total units on each day of `horizon`, which may start inside the log or after it.

    Args:
        coverage: The log's daily units and its missing days.
        horizon: The days to forecast.
        warnings: Receives unlisted spikes, and the patterns that the log is too short for.
        holidays: An ISO country code.
        events: Past and future events. A future one needs a factor, or a past occurrence with its name.
        peaks: Events with a factor, which take precedence over `events`.
        growth: Yearly growth after the log (0.1 is 10%), in place of the estimated trend.
        model: The hub name or directory of a Chronos-2 model that joins the ensemble.

    Raises:
        ConfigError: `holidays` or `growth` is invalid.
        InputError: An event is invalid or has no known effect, or the log has no ordinary day.
        SetupError: `model` cannot be loaded.
    """
    if growth is not None and not growth > -1:
        raise ConfigError(f"growth is {growth}. Give a yearly fraction above -1, such as 0.1 for 10%.")
    all_events = [*events, *peaks]
    validate_events(all_events)
    if model is not None:
        load_pipeline(model)
    log_days = coverage.units.index.to_numpy()
    days = np.arange(min(log_days[0], horizon.first), max(log_days[-1], horizon.last) + DAYS_PER_WEEK + 1)
    calendar = build_holiday_calendar(holidays, days[0], days[-1])
    training = select_training_data(coverage, calendar, all_events, int(days[-1]))
    _warn_of_limits(training, warnings)

    fit = _fit_ensemble(training, calendar, days[days >= min(training.units.index[0], horizon.first)])
    log_units = _compute_log_units(fit, growth)
    if model is not None:
        log_units += _compute_pretrained_adjustment(fit, model, growth)

    known_units = coverage.units.where(coverage.missing_reason.isna())
    actual_units = get_values_on(known_units.to_numpy(), log_days[0], fit.days)
    regular_units = known_units.mask(training.excluded_reason.str.startswith("event", na=False) & (known_units == 0))
    is_closed = find_closed_days(regular_units, calendar, fit.days)
    ordinary = _build_ordinary_demand(fit, log_units, find_closed_weekdays(regular_units, fit.days))
    expected_units, effect_variances = apply_events(
        np.where(is_closed, 0, np.exp(log_units)),
        all_events,
        ordinary,
        np.where(is_closed, np.nan, actual_units),
        noise_variance=training.anomalies.noise_scale**2,
        required_days=horizon.days[horizon.days > coverage.last_day],
    )

    indices = horizon.days - fit.days[0]
    covariance = _compute_relative_covariance(fit, indices, np.exp(log_units[indices]), effect_variances[indices])
    units_p10, units_p90 = compute_quantiles(expected_units[indices], np.diag(covariance))
    return DailyForecast(
        expected_units=expected_units[indices],
        units_p10=units_p10,
        units_p90=units_p90,
        relative_covariance=covariance,
        history=_build_history(coverage, training, get_values_on(expected_units, fit.days[0], log_days)),
    )


def _fit_ensemble(training: TrainingData, calendar: HolidayCalendar, days: np.ndarray) -> _Fit:
    training_days = training.units.index.to_numpy()
    anomalies = training.anomalies
    units = get_values_on(training.units.to_numpy(), training_days[0], days)
    weekday_effects = np.log(compute_weekday_factors(training_days, anomalies.baseline))
    components = build_components(
        days, calendar, anomalies, weekday_effects - weekday_effects.mean(), len(training_days)
    )
    is_special = is_in_peaks(days, [calendar.all_days, *anomalies.yearly_peaks])
    model = fit_model(
        components,
        days,
        units,
        get_values_on(anomalies.baseline, training_days[0], days),
        anomalies.noise_scale,
        is_special=is_special,
    )
    indices = model.process.indices
    ensemble = build_ensemble(model.process, units[indices] / np.exp(model.log_offset), ~is_special[indices])
    return _Fit(days=days, units=units, is_special=is_special, model=model, ensemble=ensemble)


def _compute_log_units(fit: _Fit, growth: float | None) -> np.ndarray:
    """Return the log of mean units on every day, before closures and events."""
    log_units = fit.ensemble.sum_effects(*Role)
    # Transient effects fade to 0 in a forecast, but their exponential averages above 1. This restores the mean.
    transient = fit.ensemble.sum_effects(Role.TRANSIENT)
    is_observed = np.isfinite(fit.units)
    log_units += np.log(fit.units[is_observed].sum() / np.exp(log_units - transient)[is_observed].sum())
    if growth is not None:
        level = fit.ensemble.sum_effects(Role.LEVEL, Role.TREND)[fit.last_index :]
        years_ahead = np.arange(len(level)) / DAYS_PER_YEAR
        log_units[fit.last_index :] += level[0] - level + np.log1p(growth) * years_ahead
    return log_units


def _compute_pretrained_adjustment(fit: _Fit, model: str, growth: float | None) -> np.ndarray:
    """Return the change in log units from adding a pretrained model to the ensemble, shape (days,).

    The model forecasts units without the yearly and monthly effects, which are multiplied back afterwards.
    """
    calendar_factors = np.exp(fit.ensemble.sum_effects(Role.HOLIDAY, Role.SEASON, Role.MONTH))
    adjusted_units = fit.units / calendar_factors
    indices = fit.model.process.indices
    origin_forecasts = fit.list_origin_forecasts()[::-PRETRAINED_ORIGIN_STRIDE][::-1]
    origins = [indices[window.start] for window, _ in origin_forecasts] + [fit.last_index + 1]
    lead_count = min(len(fit.days) - origins[-1], PRETRAINED_MAX_LEAD_DAYS)
    histories = [adjusted_units[indices[0] : origin] for origin in origins]
    forecasts = np.maximum(predict_means(model, histories, max(lead_count, ORIGIN_HORIZON_DAYS)), 0)

    errors = np.zeros((2, len(origin_forecasts)))
    for origin_index, (window, origin_units) in enumerate(origin_forecasts):
        window_indices = indices[window]
        pretrained_units = forecasts[origin_index, window_indices - window_indices[0]]
        predictions = np.stack([origin_units, pretrained_units * calendar_factors[window_indices]])
        errors[:, origin_index] = np.abs(predictions - fit.units[window_indices]) @ ~fit.is_special[window_indices]
    weights = compute_weights(errors, PRETRAINED_EVIDENCE) * [1 - PRETRAINED_PRIOR_WEIGHT, PRETRAINED_PRIOR_WEIGHT]
    weight = weights[1] / weights.sum()

    future = slice(origins[-1], origins[-1] + lead_count)
    statistical_units = np.exp(_compute_log_units(fit, growth=None)[future])
    ratios = forecasts[-1, :lead_count] * calendar_factors[future] / statistical_units
    # A weekday that the model never saw, because it is closed, has no meaningful forecast.
    is_seen = np.isin(get_weekday(fit.days[future]), get_weekday(fit.days[indices]))
    changes = np.where(is_seen, np.log1p(weight * (ratios - 1)), 0)
    if growth is not None:
        changes -= pd.Series(changes).rolling(DAYS_PER_WEEK, center=True, min_periods=1).mean().to_numpy()
    adjustment = np.zeros(len(fit.days))
    adjustment[future] = changes
    # Beyond the model's reach, its last week repeats.
    adjustment[future.stop :] = np.resize(changes[-DAYS_PER_WEEK:], len(fit.days) - future.stop)
    return adjustment


def _build_ordinary_demand(fit: _Fit, log_units: np.ndarray, is_closed_weekday: np.ndarray) -> OrdinaryDemand:
    log_season = fit.ensemble.sum_effects(Role.SEASON)
    units = np.exp(log_units - log_season - fit.ensemble.sum_effects(Role.HOLIDAY, Role.TRANSIENT))
    return OrdinaryDemand(int(fit.days[0]), np.where(is_closed_weekday, 0, units), log_season)


def _compute_relative_covariance(
    fit: _Fit, indices: np.ndarray, expected_units: np.ndarray, effect_variances: np.ndarray
) -> np.ndarray:
    """Return the calibrated covariance of actual / expected - 1 on the days at `indices`."""
    process = fit.model.process
    origins = []
    for window, origin_units in fit.list_origin_forecasts():
        window_indices = process.indices[window]
        origins.append(
            OriginErrors(
                lead_days=window_indices - window_indices[0] + 1,
                expected_units=origin_units,
                actual_units=fit.units[window_indices],
                model_covariance=process.compute_origin_covariance(window),
                noise_variances=fit.model.compute_noise_variances(origin_units, fit.is_special[window_indices]),
            )
        )
    covariance = calibrate_covariance(
        process.compute_posterior_covariance(indices),
        fit.model.compute_noise_variances(expected_units, fit.is_special[indices]),
        indices - fit.last_index,
        origins,
    )
    effect_scales = np.sqrt(effect_variances)
    return covariance + np.outer(effect_scales, effect_scales)


def _build_history(coverage: LogCoverage, training: TrainingData, fitted_units: np.ndarray) -> pd.DataFrame:
    """Tabulate the log. Days before the training data, which have no fit, get a moving average."""
    known_units = coverage.units.where(coverage.missing_reason.isna())
    local_means = known_units.rolling(LOCAL_MEAN_WINDOW_DAYS, center=True, min_periods=1).mean()
    local_means = local_means.interpolate(limit_direction="both").to_numpy()
    days = coverage.units.index.to_numpy()
    return pd.DataFrame(
        {
            "day": days,
            "actual_units": coverage.units.to_numpy(),
            "expected_units": np.where(days < training.units.index[0], local_means, fitted_units),
            "excluded_reason": training.excluded_reason.to_numpy(),
        }
    )


def _warn_of_limits(training: TrainingData, warnings: WarningLog) -> None:
    """Warn of the patterns that the history is too short for, and of the days that were left out."""
    reasons = training.excluded_reason
    history_length = len(training.units)
    subject = "The log"
    if (reasons == LAUNCH).any():
        subject = f"After its launch ramp, which ends on {to_date(training.units.index[0] - 1)}, the log"
    if history_length < DAYS_PER_WEEK:
        warnings.add(f"{subject} holds less than a week, so the demand forecast has no weekday pattern.")
    if not has_season(history_length):
        warnings.add(f"{subject} holds less than a year, so the demand forecast has no seasonal shape.")
    if (reasons == SPIKE).any():
        warnings.add(
            f"Demand spiked on {format_day_ranges(reasons.index[reasons == SPIKE])}. These days are kept out of the "
            "level and are not forecast to recur. If one was a promotion, list it in `events`, with its future dates."
        )
    if training.anomalies.is_assumed_peak.any():
        warnings.add(
            f"Demand spiked on {format_day_ranges(training.units.index[training.anomalies.is_assumed_peak])}, around a "
            "holiday that the log holds once. These days are kept out of the level, and the peak is forecast to recur "
            "with the holiday. If it was a promotion, list it in `events`."
        )
    if (reasons == DIP).any():
        warnings.add(
            f"Demand dipped on {format_day_ranges(reasons.index[reasons == DIP])}. These days are kept out of the "
            "level and are not forecast to recur. If the cause is known, list it in `events`."
        )
