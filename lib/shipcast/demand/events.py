"""Learn the effects of listed events by name, and apply them to ordinary demand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shipcast.dates import DAYS_PER_WEEK, to_date
from shipcast.errors import InputError, suggestion
from shipcast.inputs.calendar import BLACK_FRIDAY, BLACK_FRIDAY_OFFSETS, Event, HolidayCalendar
from shipcast.inputs.daily_series import get_values_on

MAX_HOLIDAY_DISTANCE_DAYS = 21
MAX_HOLIDAY_EVENT_DAYS = 45


@dataclass(frozen=True)
class OrdinaryDemand:
    """Demand without holidays, peaks or events, on consecutive days from `first_day`.

    Attributes:
        first_day: An epoch day.
        deseasonalized_units: Shape (days,). 0 on closed weekdays.
        log_season: Shape (days,). The yearly season's log effect.
    """

    first_day: int
    deseasonalized_units: np.ndarray
    log_season: np.ndarray

    def compute_units(self, event: Event) -> np.ndarray:
        """Return ordinary units on each day of an event, NaN outside the known days.

        The season is interpolated from a week before the event to a week after it, because within the event it may
        hold last year's peak, which the event's factor replaces.
        """
        days = np.arange(event.first_day, event.last_day + 1)
        edge_days = np.array([event.first_day - DAYS_PER_WEEK, event.last_day + DAYS_PER_WEEK])
        edge_effects = self.log_season[np.clip(edge_days - self.first_day, 0, len(self.log_season) - 1)]
        log_season = np.minimum(
            np.interp(days, edge_days, edge_effects), get_values_on(self.log_season, self.first_day, days)
        )
        return get_values_on(self.deseasonalized_units, self.first_day, days) * np.exp(log_season)


def validate_events(events: Sequence[Event]) -> None:
    """Raise InputError for an event whose dates are reversed or whose factor is not a non-negative number."""
    for event in events:
        if event.last_day < event.first_day:
            raise InputError(f"{_describe_event(event)} ends before it starts. Swap `from` and `to`.")
        if event.factor is not None and not 0 <= event.factor < np.inf:
            raise InputError(f"{_describe_event(event)} has factor {event.factor}. Give a number of at least 0.")


def project_holiday_event(event: Event, calendar: HolidayCalendar) -> np.ndarray | None:
    """Return a holiday event's days in every year, shape (years, event days), or None for any other event.

    A holiday event covers part of Black Friday's weekend, or is named after a holiday near its dates.
    """
    if event.last_day - event.first_day >= MAX_HOLIDAY_EVENT_DAYS:
        return None
    for name, anchor_days in [*calendar.retail.items(), *calendar.public.items()]:
        distances = np.maximum(event.first_day - anchor_days, anchor_days - event.last_day)
        nearest_day = anchor_days[distances.argmin()]
        is_named = f" {_normalize_name(name).removesuffix(' day')} " in f" {_normalize_name(event.key)} "
        is_black_friday = name == BLACK_FRIDAY and event.contains(nearest_day + np.array(BLACK_FRIDAY_OFFSETS)).any()
        if is_black_friday or (is_named and distances.min() <= MAX_HOLIDAY_DISTANCE_DAYS):
            return anchor_days[:, None] + np.arange(event.first_day, event.last_day + 1) - nearest_day
    return None


def apply_events(
    expected_units: np.ndarray,
    events: Sequence[Event],
    ordinary: OrdinaryDemand,
    actual_units: np.ndarray,
    *,
    noise_variance: float,
    required_days: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Replace expected units on each event's days by ordinary units times its factor or learned effect.

    Where events overlap, a given factor overrides a learned effect, and a later event overrides an earlier one.

    Args:
        expected_units: Shape (days,), from `ordinary.first_day`.
        events: Past and future events.
        ordinary: Demand without events.
        actual_units: Shape (days,). NaN where unknown or closed.
        noise_variance: The relative variance of one day's units.
        required_days: The future days to forecast. An event on one of them must have an effect.

    Returns:
        Expected units, and the relative variance of each day's learned effect. Both have shape (days,).
    """
    days = ordinary.first_day + np.arange(len(expected_units))
    expected_units = expected_units.copy()
    effect_variances = np.zeros(len(days))
    for event in sorted(events, key=lambda event: event.factor is not None):
        is_in_event = event.contains(days)
        if not is_in_event.any():
            continue
        if event.factor is not None:
            effect: tuple[np.ndarray | float, float] | None = (event.factor, 0.0)
        else:
            occurrences = [other for other in events if other.key == event.key]
            effect = _learn_effect(event, occurrences, ordinary, actual_units, noise_variance)
        if effect is not None:
            event_units = ordinary.compute_units(event) * effect[0]
            expected_units[is_in_event] = event_units[days[is_in_event] - event.first_day]
            effect_variances[is_in_event] = effect[1]
        elif event.contains(required_days).any():
            other_names = {other.name for other in events if other.key != event.key}
            raise InputError(
                f"{_describe_event(event)} has no factor, and the log has no complete day of an event with that name"
                f"{suggestion(event.name, other_names)}. Give it a factor, or list a past occurrence in `events`."
            )
    return expected_units, effect_variances


def _learn_effect(
    event: Event, occurrences: list[Event], ordinary: OrdinaryDemand, actual_units: np.ndarray, noise_variance: float
) -> tuple[np.ndarray | float, float] | None:
    """Return an event's factor (by day, if past occurrences have its length) and the factor's relative variance."""
    observations = []
    for occurrence in occurrences:
        days = np.arange(occurrence.first_day, occurrence.last_day + 1)
        pair = np.stack([get_values_on(actual_units, ordinary.first_day, days), ordinary.compute_units(occurrence)])
        is_known = np.isfinite(pair).all(axis=0) & (pair[1] > 0)
        if is_known.any():
            observations.append(np.where(is_known, pair, 0))
    if not observations:
        return None
    totals = np.array([pair.sum(axis=1) for pair in observations])
    factor = float(totals[:, 0].sum() / totals[:, 1].sum())
    if factor == 0:
        return 0.0, 0.0
    variance = noise_variance / sum(np.count_nonzero(pair[1]) for pair in observations)
    if len(observations) > 1:
        variance = max(variance, float(np.var(totals[:, 0] / totals[:, 1] / factor, ddof=1)))

    same_length = [pair for pair in observations if pair.shape[1] == event.last_day - event.first_day + 1]
    if not same_length:
        return factor, variance
    actual_by_day, ordinary_by_day = np.sum(same_length, axis=0)
    if not actual_by_day.any():
        return factor, variance
    flat_by_day = ordinary_by_day * actual_by_day.sum() / ordinary_by_day.sum()
    profile = np.divide(actual_by_day, flat_by_day, out=np.ones(len(flat_by_day)), where=flat_by_day > 0)
    # The profile is shrunk towards flat by the part of its variance that noise explains.
    shrinkage = max(1 - 2 * noise_variance / len(same_length) / max(float(np.var(profile)), 1e-12), 0)
    return factor * (1 + shrinkage * (profile - 1)), variance


def _normalize_name(name: str) -> str:
    return "".join(character for character in name.casefold() if character.isalnum() or character == " ")


def _describe_event(event: Event) -> str:
    return f"The event '{event.name}' ({to_date(event.first_day)} to {to_date(event.last_day)})"
