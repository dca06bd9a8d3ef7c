"""80% intervals, from the noise of routing each line, the router's drift, and the noise of demand."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from shipcast.engine.allocation import OUT_OF_STOCK
from shipcast.engine.totals import SimulationTotals
from shipcast.routing.model import RoutingMetadata
from shipcast_models.routing.drift import Z_90

Interval = tuple[np.ndarray, np.ndarray]


def by_period(daily: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.add.reduceat(daily, starts, axis=0)


@dataclass(frozen=True)
class SiteDrift:
    """The router's drift by day and site. See Drift."""

    daily: np.ndarray
    weekly: np.ndarray

    @classmethod
    def of(cls, card: RoutingMetadata, fc_keys: pd.Series, conditions_known: np.ndarray) -> "SiteDrift":
        blind, told = card.drift, card.drift_given_conditions
        lasting = blind.new_fc * ~fc_keys.isin(card.encoder.fcs).to_numpy()
        daily, weekly = (
            np.where(conditions_known, told.daily, blind.daily),
            np.where(conditions_known, told.weekly, blind.weekly),
        )
        return cls(np.hypot(daily, lasting), np.hypot(weekly, lasting))


def node_interval(
    totals: SimulationTotals, limits: np.ndarray, starts: np.ndarray, drift: SiteDrift, noise: np.ndarray | None
) -> Interval:
    """Periods x sites. `starts` holds each period's first day, and `limits` is infinite where capacity is ignored."""
    days = np.diff(starts, append=len(limits))
    wander = drift.daily + (drift.weekly - drift.daily) * (np.repeat(days, days)[:, None] - 1) / 6
    variance = (
        by_period(totals.routing_variance if noise is None else totals.second_moment, starts)
        + by_period(wander * totals.load_sensitivity, starts) ** 2
    )
    if noise is not None:
        variance += _demand_variance(totals.units, starts, noise)
    spread = Z_90 * np.sqrt(variance.clip(0))
    # A full FC stays full until what it would ship without its limit falls below that limit.
    centre = by_period(
        np.minimum(
            totals.requested_units,
            limits + Z_90 * np.sqrt(totals.second_moment + (drift.daily * totals.load_sensitivity) ** 2),
        ),
        starts,
    )
    return _around(by_period(totals.units, starts), centre, spread, by_period(limits, starts))


def network_interval(
    totals: SimulationTotals, limits: np.ndarray, starts: np.ndarray, noise: np.ndarray | None
) -> Interval:
    """By period. Drift moves units between FCs and not in or out of the network."""
    units, most = totals.units.sum(axis=1, keepdims=True), limits.sum(axis=1, keepdims=True)
    if noise is not None:
        variance = by_period(totals.second_moment.sum(axis=1, keepdims=True), starts) + _demand_variance(
            units, starts, noise
        )
    else:
        # Given orders leave only which of them find no stock, and on which day each ships.
        variance = by_period(np.minimum(totals.unfulfilled_units[:, [OUT_OF_STOCK]], units), starts)
        variance += _compute_lag_variance(totals, starts)[:, None]
        if not totals.due_units.any():
            most = np.minimum(most, totals.demand_units[:, None])
    expected = by_period(units, starts)
    low, high = _around(expected, expected, Z_90 * np.sqrt(variance), by_period(most, starts))
    return low[:, 0], high[:, 0]


def _compute_lag_variance(totals: SimulationTotals, starts: np.ndarray) -> np.ndarray:
    """By period. A lag within a period of several days changes nothing, so only its two ends count."""
    day_counts = np.diff(starts, append=len(totals.units))
    at_boundaries = np.append(0, totals.cumulative_lag_variance)
    return np.where(
        day_counts == 1, totals.lag_variance[starts], at_boundaries[starts] + at_boundaries[starts + day_counts]
    )


def remove_counting_noise(relative_covariance: np.ndarray, totals: SimulationTotals) -> np.ndarray:
    """Return the demand forecast's covariance less the variance of counting lines, which is added for each FC.

    A day keeps at least the variance that it shares with the next one.
    """
    counting_variances = totals.second_moment.sum(axis=1) / np.maximum(totals.units.sum(axis=1), 1) ** 2
    variances = np.diag(relative_covariance)
    shared_variances = np.append(np.diag(relative_covariance, 1), 0).clip(0, variances)
    return relative_covariance - np.diag(np.minimum(counting_variances, variances - shared_variances))


def _demand_variance(units: np.ndarray, starts: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return shape (periods, sites). `noise` is the covariance of the days' relative errors."""
    periods = [slice(start, stop) for start, stop in pairwise([*starts, len(units)])]
    return np.array([(units[days] * (noise[days, days] @ units[days])).sum(axis=0) for days in periods]).clip(0)


def _around(expected: np.ndarray, centre: np.ndarray, spread: np.ndarray, most: np.ndarray) -> Interval:
    return np.clip(centre - spread, 0, expected), np.maximum(np.minimum(centre + spread, most), expected)
