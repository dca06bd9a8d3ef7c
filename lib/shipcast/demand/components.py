"""The additive components of log demand, each as a Gaussian prior over a range of consecutive days."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pandas as pd
from scipy import sparse

from shipcast.dates import DAYS_PER_WEEK, get_weekday
from shipcast.demand.anomalies import MONTH_END_DAY_COUNT, Anomalies
from shipcast.inputs.calendar import (
    BLACK_FRIDAY,
    BLACK_FRIDAY_OFFSETS,
    CHRISTMAS,
    SATURDAY,
    HolidayCalendar,
)

MEAN_DAYS_PER_YEAR = 365.25
MEAN_DAYS_PER_MONTH = MEAN_DAYS_PER_YEAR / 12
TRANSIENT_DAYS = 2.5
SWING_DAYS = 15
DRIFT_DAYS = 90
SLOPE_DAMPING_DAYS = 300
WEEKDAY_MEMORY_DAYS = 300
SEASON_MEMORY_DAYS = 15 * MEAN_DAYS_PER_YEAR
BROAD_SEASON_WIDTH_DAYS = 55
NARROW_SEASON_WIDTH_DAYS = 10
WEEKDAY_SEASON_WIDTH_DAYS = 25
PEAK_VARIANCE = 0.01
CHRISTMAS_LIFT_STARTS = (-54, -47, -40, -31, -24, -17, -10, -5)
HOLIDAY_OFFSETS = range(-3, 4)
CHRISTMAS_SEASON_OFFSETS = np.arange(-54, 13)


class Role(Enum):
    """What a component describes."""

    LEVEL = auto()
    TREND = auto()
    TRANSIENT = auto()
    WEEKDAY = auto()
    MONTH = auto()
    SEASON = auto()
    HOLIDAY = auto()


@dataclass(frozen=True)
class Component:
    """A covariance function with an unknown scale. Exactly one of `lag_covariance` and `features` is set.

    Attributes:
        role: What it describes.
        prior_variance: The median of the scale's prior, in squared log units.
        lag_covariance: Shape (days,). The covariance of two days by their distance.
        features: Shape (days, coefficients). Regressors whose coefficients are independent.
        is_fixed: The scale is `prior_variance` and is not estimated.
        is_large: The effect may be large however low the noise is, so its scale is estimated downwards from above.
    """

    role: Role
    prior_variance: float
    lag_covariance: np.ndarray | None = None
    features: sparse.csr_array | None = None
    is_fixed: bool = False
    is_large: bool = False

    def multiply(self, weights: np.ndarray) -> np.ndarray:
        """Multiply the unscaled covariance matrix by `weights`, shape (days,)."""
        if self.features is not None:
            return self.features @ (self.features.T @ weights)
        assert self.lag_covariance is not None
        return np.convolve(np.concatenate([self.lag_covariance[:0:-1], self.lag_covariance]), weights, mode="valid")


def build_components(
    days: np.ndarray, calendar: HolidayCalendar, anomalies: Anomalies, weekday_effects: np.ndarray, history_length: int
) -> dict[str, Component]:
    """Build the components that `history_length` days of history can support.

    Args:
        days: Consecutive epoch days, from the start of the history to the end of the forecast.
        calendar: Holidays on those days.
        anomalies: The history's yearly and monthly peaks, each of which gets a variance of its own.
        weekday_effects: Shape (7,). Rough log effects, which a holiday may cancel.
        history_length: Days from the first to the last usable day.
    """
    components = _build_level_components(len(days))
    if history_length >= DAYS_PER_WEEK:
        components |= _build_weekday_components(days)
    if history_length >= 2 * MEAN_DAYS_PER_MONTH:
        components |= _build_month_components(days)
    if has_season(history_length):
        components |= _build_season_components(days, calendar)
    for index, peak_days in enumerate(anomalies.yearly_peaks):
        features = _encode_day_sets(days, list(peak_days.T))
        components[f"yearly_peak_{index}"] = Component(Role.HOLIDAY, PEAK_VARIANCE, features=features, is_large=True)
    if anomalies.monthly_days:
        features = _encode_day_sets(days, anomalies.monthly_days)
        components["monthly_peak"] = Component(Role.MONTH, PEAK_VARIANCE, features=features, is_large=True)
    return components | _build_holiday_components(days, calendar, weekday_effects)


def has_season(history_length: int) -> bool:
    """Test whether a history is long enough for a yearly season."""
    return history_length >= int(MEAN_DAYS_PER_YEAR) - DAYS_PER_WEEK


def _build_level_components(day_count: int) -> dict[str, Component]:
    lags = np.arange(day_count, dtype=float)
    # The random walk and the damped slope have no stationary covariance. Beside a diffuse intercept, a constant minus
    # the variogram is equivalent.
    scaled_lags = lags / SLOPE_DAMPING_DAYS
    slope_variogram = SLOPE_DAMPING_DAYS**2 * (scaled_lags + np.expm1(-scaled_lags))
    return {
        "intercept": Component(Role.LEVEL, 10.0, np.ones(day_count), is_fixed=True),
        "random_walk": Component(Role.LEVEL, 3e-6, (day_count - lags) / 2),
        "slope": Component(Role.TREND, 1e-7, slope_variogram[-1] - slope_variogram),
        "swing": Component(Role.LEVEL, 3e-4, np.exp(-lags / SWING_DAYS)),
        "drift": Component(Role.LEVEL, 5e-4, np.exp(-lags / DRIFT_DAYS)),
        "transient": Component(Role.TRANSIENT, 5e-4, np.exp(-lags / TRANSIENT_DAYS)),
    }


def _build_weekday_components(days: np.ndarray) -> dict[str, Component]:
    lags = np.arange(len(days))
    contrast = _compute_weekday_contrast(lags)
    return {
        "weekday": Component(Role.WEEKDAY, 3e-2, contrast, is_large=True),
        "weekday_drift": Component(Role.WEEKDAY, 3e-4, contrast * np.exp(-lags / WEEKDAY_MEMORY_DAYS)),
    }


def _build_month_components(days: np.ndarray) -> dict[str, Component]:
    dates = pd.DatetimeIndex(days.astype("datetime64[D]"))
    day_indices = np.asarray(dates.day) - 1
    days_to_end = np.asarray(dates.days_in_month - dates.day)
    is_month_end = days_to_end < MONTH_END_DAY_COUNT
    phases = 2 * np.pi * day_indices / np.asarray(dates.days_in_month)
    harmonics = np.column_stack([wave(order * phases) / order for order in (1, 2, 3) for wave in (np.sin, np.cos)])
    is_weekend = get_weekday(days) >= SATURDAY
    day_features = sparse.hstack([_encode(day_indices), _encode(days_to_end, is_month_end)], format="csr")
    weekend_features = harmonics[:, :4] * (is_weekend - is_weekend.mean())[:, None]
    return {
        "month_day": Component(Role.MONTH, 5e-5, features=day_features),
        "month_cycle": Component(Role.MONTH, 1e-4, features=sparse.csr_array(harmonics)),
        "month_weekend": Component(Role.MONTH, 3e-5, features=sparse.csr_array(weekend_features)),
    }


def _build_season_components(days: np.ndarray, calendar: HolidayCalendar) -> dict[str, Component]:
    lags = np.arange(len(days))
    memory = np.exp(-lags / SEASON_MEMORY_DAYS)
    weekday_season = _compute_weekday_contrast(lags) * _compute_periodic_covariance(lags, WEEKDAY_SEASON_WIDTH_DAYS)
    dates = pd.DatetimeIndex(days.astype("datetime64[D]"))
    # Overlapping triangles, 4 days apart, cover the weeks around Christmas.
    christmas_offsets = _compute_nearest_offsets(days, calendar.retail[CHRISTMAS])
    christmas_features = np.maximum(1 - np.abs(christmas_offsets[:, None] - CHRISTMAS_SEASON_OFFSETS[2::4]) / 4, 0)
    # A lift that starts in November or December and ends at Christmas or at New Year.
    has_started = christmas_offsets[:, None] >= np.array(CHRISTMAS_LIFT_STARTS)
    lift_features = np.hstack([has_started & (christmas_offsets[:, None] < stop) for stop in (0, DAYS_PER_WEEK)])
    return {
        "broad_season": Component(Role.SEASON, 2e-3, _compute_periodic_covariance(lags, BROAD_SEASON_WIDTH_DAYS)),
        "narrow_season": Component(
            Role.SEASON, 2e-4, _compute_periodic_covariance(lags, NARROW_SEASON_WIDTH_DAYS) * memory
        ),
        "rough_season": Component(Role.SEASON, 2e-4, np.exp(-_compute_chord_days(lags) / NARROW_SEASON_WIDTH_DAYS)),
        "month_of_year": Component(Role.SEASON, 5e-5, features=_encode(np.asarray(dates.month))),
        "christmas_season": Component(Role.SEASON, 1e-3, features=sparse.csr_array(christmas_features)),
        "christmas_lift": Component(Role.SEASON, 2e-4, features=sparse.csr_array(lift_features.astype(float))),
        "weekday_season": Component(Role.WEEKDAY, 1e-4, weekday_season),
        "yearly_weekday": Component(Role.HOLIDAY, 3e-5, (lags % (52 * DAYS_PER_WEEK) == 0).astype(float)),
        "date": Component(Role.HOLIDAY, 3e-5, features=_encode(np.asarray(dates.month * 31 + dates.day))),
    }


def _build_holiday_components(
    days: np.ndarray, calendar: HolidayCalendar, weekday_effects: np.ndarray
) -> dict[str, Component]:
    weekdays = get_weekday(days)
    anchors = [*calendar.observed.values(), *calendar.retail.values()]
    named_days = anchors + [calendar.retail[BLACK_FRIDAY] + offset for offset in BLACK_FRIDAY_OFFSETS[1:]]
    adjacent_days = [anchor + offset for anchor in anchors for offset in HOLIDAY_OFFSETS if offset]
    days_off = calendar.days_off
    is_day_off = np.isin(days, days_off)
    is_workday_off = is_day_off & (weekdays < SATURDAY)
    # The days around a day off respond by its weekday: a long weekend, or a bridge day.
    long_weekend_days = [
        days_off[get_weekday(days_off) == weekday] + offset for weekday in range(SATURDAY) for offset in HOLIDAY_OFFSETS
    ]
    christmas_offsets = _compute_nearest_offsets(days, calendar.retail[CHRISTMAS])
    is_before_christmas = (christmas_offsets >= -4) & (christmas_offsets < 0)
    is_after_christmas = (christmas_offsets >= 0) & (christmas_offsets < DAYS_PER_WEEK)
    year_end_days = [calendar.retail[CHRISTMAS] + offset for offset in range(-4, 10)]
    # These let a holiday cancel the weekday pattern, so that it can reach the same volume on any weekday.
    masks = np.column_stack([is_day_off, is_before_christmas, is_after_christmas])
    overrides = masks * weekday_effects[weekdays, None]
    pooled = np.column_stack([is_workday_off, is_day_off & ~is_workday_off]).astype(float)
    return {
        "day_off": Component(Role.HOLIDAY, 3e-3, features=sparse.csr_array(pooled)),
        "weekday_override": Component(Role.HOLIDAY, 5e-2, features=sparse.csr_array(overrides)),
        "named_holiday": Component(Role.HOLIDAY, 2e-3, features=_encode_day_sets(days, named_days)),
        "adjacent_day": Component(Role.HOLIDAY, 3e-4, features=_encode_day_sets(days, adjacent_days)),
        "long_weekend": Component(Role.HOLIDAY, 3e-4, features=_encode_day_sets(days, long_weekend_days)),
        "year_end": Component(Role.HOLIDAY, 2e-3, features=_encode_day_sets(days, year_end_days)),
    }


def _compute_weekday_contrast(lags: np.ndarray) -> np.ndarray:
    """Return the covariance of weekday effects that add up to 0 over a week."""
    return (lags % DAYS_PER_WEEK == 0) - 1 / DAYS_PER_WEEK


def _compute_periodic_covariance(lags: np.ndarray, width_days: float) -> np.ndarray:
    """Return the covariance of a smooth yearly shape whose features are about `width_days` wide."""
    return np.exp(-0.5 * (_compute_chord_days(lags) / width_days) ** 2)


def _compute_chord_days(lags: np.ndarray) -> np.ndarray:
    """Return the distance between two days on a circle whose circumference is a year."""
    return MEAN_DAYS_PER_YEAR / np.pi * np.abs(np.sin(np.pi * lags / MEAN_DAYS_PER_YEAR))


def _compute_nearest_offsets(days: np.ndarray, anchor_days: np.ndarray) -> np.ndarray:
    """Return each day's signed distance from the nearest of `anchor_days`."""
    return days - anchor_days[np.abs(days[:, None] - anchor_days).argmin(axis=1)]


def _encode(keys: np.ndarray, mask: np.ndarray | None = None) -> sparse.csr_array:
    """One-hot encode `keys`, on the rows in `mask` only."""
    rows = np.arange(len(keys)) if mask is None else np.flatnonzero(mask)
    unique_keys, columns = np.unique(keys[rows], return_inverse=True)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(keys), len(unique_keys)))


def _encode_day_sets(days: np.ndarray, day_sets: list[np.ndarray]) -> sparse.csr_array:
    """Return one indicator column for each set of epoch days."""
    rows = np.concatenate(day_sets) - days[0]
    columns = np.repeat(np.arange(len(day_sets)), [len(day_set) for day_set in day_sets])
    is_inside = (rows >= 0) & (rows < len(days))
    return sparse.csr_array(
        (np.ones(is_inside.sum()), (rows[is_inside], columns[is_inside])), shape=(len(days), len(day_sets))
    )
