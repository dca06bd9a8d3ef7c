"""Draw whole orders from a pool of logged ones, to exact totals. It needs only NumPy, and runs inside tasks.

A job is a run of days, with the units of each day and a quota of units for each SKU group. Its orders are drawn in
three steps:

1. Each pool order gets a weight, so that the weighted pool has about the quotas' mix.
2. Orders are drawn by systematic sampling, so that each is used in proportion to its weight, until the total is met.
3. Units of a group that is over its quota become units of a group that is under it, in the same order.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

GOLDEN_RATIO = 0.6180339887498949
RAKING_ITERATIONS = 40
# In lines. A group with far fewer expected lines than this hardly changes its orders' weights.
RAKING_PRIOR_LINES = 3


@dataclass(frozen=True)
class Stratum:
    """The pool lines that a job may draw, sorted by order. Orders are sorted by destination.

    Attributes:
        line_indexes: Each line's row in the pool, shape (lines,).
        order_indexes: Consecutive from 0, shape (lines,).
        group_indexes: Each line's SKU group, shape (lines,).
        units: Shape (lines,).
    """

    line_indexes: np.ndarray
    order_indexes: np.ndarray
    group_indexes: np.ndarray
    units: np.ndarray

    @cached_property
    def order_units(self) -> np.ndarray:
        return np.bincount(self.order_indexes, self.units)

    @cached_property
    def order_sizes(self) -> np.ndarray:
        return np.bincount(self.order_indexes)


@dataclass(frozen=True)
class GenerationJob:
    """`daily_units`, shape (days,), and `quotas`, shape (groups,), are whole numbers with the same sum."""

    first_day: int
    daily_units: np.ndarray
    group_indexes: np.ndarray
    quotas: np.ndarray
    # How many times over the stratum's earlier jobs have used it. The draw continues from there.
    cycle_offset: float


@dataclass(frozen=True)
class DrawnLines:
    """Each array has shape (lines,)."""

    days: np.ndarray
    # Lines with one order number are one order.
    order_numbers: np.ndarray
    # The pool row that gives the destination, the time and the ship option.
    line_indexes: np.ndarray
    # The group whose SKU replaces that row's own, or -1.
    substitute_groups: np.ndarray
    units: np.ndarray


def draw_lines(stratum: Stratum, job: GenerationJob) -> DrawnLines:
    quotas = np.zeros(1 + max(stratum.group_indexes.max(), job.group_indexes.max()), np.int64)
    quotas[job.group_indexes] = job.quotas
    orders = _draw_orders(stratum, _compute_order_weights(stratum, quotas), job.cycle_offset, int(quotas.sum()))

    sizes = stratum.order_sizes[orders]
    order_numbers = np.repeat(np.arange(len(orders)), sizes)
    line_positions = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
    lines = (stratum.order_sizes.cumsum() - stratum.order_sizes)[orders][order_numbers] + line_positions

    drawn_indexes, day_indexes, units = intersect_intervals(stratum.units[lines], job.daily_units)
    lines = lines[drawn_indexes]
    piece_indexes, substitute_groups, units = _substitute_surplus(stratum.group_indexes[lines], units, quotas)
    return DrawnLines(
        days=job.first_day + day_indexes[piece_indexes],
        order_numbers=order_numbers[drawn_indexes][piece_indexes],
        line_indexes=stratum.line_indexes[lines[piece_indexes]],
        substitute_groups=substitute_groups,
        units=units,
    )


def intersect_intervals(left_lengths: np.ndarray, right_lengths: np.ndarray) -> tuple[np.ndarray, ...]:
    """Lay both lists of lengths end to end from 0, and return each overlap's left index, right index and length."""
    left_ends = left_lengths.cumsum(dtype=np.int64)
    right_ends = right_lengths.cumsum(dtype=np.int64)
    ends = np.union1d(left_ends, right_ends)
    ends = ends[(ends > 0) & (ends <= min(left_lengths.sum(), right_lengths.sum()))]
    return np.searchsorted(left_ends, ends), np.searchsorted(right_ends, ends), np.diff(ends, prepend=0)


def _compute_order_weights(stratum: Stratum, quotas: np.ndarray) -> np.ndarray:
    """Return each order's expected number of copies, by iterative proportional fitting to the quotas."""
    weights = np.full(len(stratum.order_units), quotas.sum() / stratum.units.sum())
    if len(quotas) == 1:
        return weights

    def sum_by_group(order_weights: np.ndarray) -> np.ndarray:
        return np.bincount(stratum.group_indexes, order_weights[stratum.order_indexes] * stratum.units, len(quotas))

    unweighted_units = sum_by_group(weights)
    prior_units = RAKING_PRIOR_LINES * stratum.units.mean()
    targets = unweighted_units * (quotas + prior_units) / (unweighted_units + prior_units)
    is_in_pool = unweighted_units > 0
    unit_fractions = stratum.units / stratum.order_units[stratum.order_indexes]
    log_ratios = np.zeros(len(quotas))
    for _ in range(RAKING_ITERATIONS):
        log_ratios[is_in_pool] = np.log(targets[is_in_pool] / sum_by_group(weights)[is_in_pool])
        weights *= np.exp(np.bincount(stratum.order_indexes, unit_fractions * log_ratios[stratum.group_indexes]))
    return weights * quotas.sum() / (weights @ stratum.order_units)


def _draw_orders(stratum: Stratum, weights: np.ndarray, cycle_offset: float, total_units: int) -> np.ndarray:
    """Return order indexes that cover `total_units`. Any run of them is spread over the map as the pool is.

    An order's copies arrive at intervals of 1 / weight. Golden-ratio phases interleave neighbouring destinations.
    """
    phases = (np.arange(len(weights)) * GOLDEN_RATIO - cycle_offset) % 1
    duration = 1.02
    while (copy_counts := np.ceil(duration * weights - phases).astype(np.int64)) @ stratum.order_units < total_units:
        duration *= 1.25
    orders = np.repeat(np.arange(len(weights)), copy_counts)
    copy_indexes = np.arange(len(orders)) - np.repeat(copy_counts.cumsum() - copy_counts, copy_counts)
    return orders[np.argsort((copy_indexes + phases[orders]) / weights[orders], kind="stable")]


def _substitute_surplus(group_indexes: np.ndarray, units: np.ndarray, quotas: np.ndarray) -> tuple[np.ndarray, ...]:
    """Split lines so that each group has exactly its quota. Return each piece's line, substitute group and units."""
    drawn_units = np.bincount(group_indexes, units, len(quotas)).astype(np.int64)
    if np.array_equal(drawn_units, quotas):
        return np.arange(len(units)), np.full(len(units), -1), units
    # Surplus is taken from all days alike, and not from the last ones.
    scrambled = np.argsort(np.arange(len(units)) * GOLDEN_RATIO % 1)
    by_group = scrambled[np.argsort(group_indexes[scrambled], kind="stable")]
    sorted_groups = group_indexes[by_group]
    earlier_units = units[by_group].cumsum() - units[by_group] - (drawn_units.cumsum() - drawn_units)[sorted_groups]
    kept_units = np.empty_like(units)
    kept_units[by_group] = np.clip(quotas[sorted_groups] - earlier_units, 0, units[by_group])

    surplus_indexes, substitute_groups, substituted_units = intersect_intervals(
        (units - kept_units)[scrambled], np.maximum(quotas - drawn_units, 0)
    )
    kept_indexes = np.flatnonzero(kept_units)
    return (
        np.concatenate([kept_indexes, scrambled[surplus_indexes]]),
        np.concatenate([np.full(len(kept_indexes), -1), substitute_groups]),
        np.concatenate([kept_units[kept_indexes], substituted_units]),
    )
