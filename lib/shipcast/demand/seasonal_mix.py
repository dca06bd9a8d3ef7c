"""Split weekly totals among SKUs and ship options as the same weeks of last year suggest.

Each key's share of recent orders is multiplied by last year's ratio between the week to come and the recent days. A
ratio is used only if it is well beyond chance, and if the change has reverted since: a launch is not a season.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shipcast.demand.targets import NO_SHIP_OPTION

# 52 weeks, which keeps the weekday.
DAYS_PER_YEAR = 364
MIN_REFERENCE_DAYS = 7
# A week's window is widened on both sides by these numbers of days, until it has MIN_WINDOW_LINES.
WINDOW_MARGINS_DAYS = (0, 7, 14)
MIN_WINDOW_LINES = 2_000
MIN_Z_SCORE = 4
MIN_SEASONAL_RATIO = 1.2
# A change of which this fraction is still there a year later is a launch or a decline, and not a season.
MAX_LASTING_FRACTION = 0.5
OUT_OF_SEASON_FRACTION = 0.1
# A share below that of this many orders cannot be told from 0.
SMOOTHING_ORDERS = 1
FITTING_ITERATIONS = 10


@dataclass(frozen=True)
class SeasonWindows:
    """Days of the log: last year's counterparts of the recent days, and of each row of the weekly targets."""

    reference_days: np.ndarray
    week_days: list[np.ndarray]

    @property
    def all_days(self) -> np.ndarray:
        return np.unique(np.concatenate([self.reference_days, *self.week_days]))


def find_season_windows(targets: pd.DataFrame, pool_days: np.ndarray, line_counts: pd.Series) -> SeasonWindows | None:
    """`line_counts` is indexed by the log's ordinary days. Return None if they do not go back a year."""
    days = line_counts.index.to_numpy()
    reference_days = np.intersect1d(pool_days - DAYS_PER_YEAR, days)
    if len(reference_days) < MIN_REFERENCE_DAYS:
        return None
    week_days = []
    for first_day, last_day in zip(targets.first_day, targets.last_day, strict=True):
        shift = DAYS_PER_YEAR * max(1, -((days[-1] - last_day) // DAYS_PER_YEAR))
        windows = [
            days[(days >= first_day - shift - margin) & (days <= last_day - shift + margin)]
            for margin in WINDOW_MARGINS_DAYS
        ]
        week_days.append(
            next((window for window in windows if line_counts[window].sum() >= MIN_WINDOW_LINES), windows[-1])
        )
    return SeasonWindows(reference_days, week_days)


def apply_seasonal_mix(
    targets: pd.DataFrame,
    recent: pd.DataFrame,
    last_year: pd.DataFrame,
    windows: SeasonWindows,
    select_stocked: Callable[[Collection[str]], Collection[str]],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the targets by SKU, category and ship option, and the source lines to draw them from.

    Args:
        targets: Weekly totals.
        recent: The lines of the recent days, from `sample_lines`.
        last_year: The lines of the days in `windows`.
        windows: The days of `last_year` to compare.
        select_stocked: Returns those of some SKUs that can be shipped. Only they come back from last year.
    """
    shares = {
        column: _forecast_shares(column, recent, last_year, windows)
        for column in ("sku", "item_category", "ship_option")
    }
    absent_skus = shares["sku"].index.difference(recent.sku.dropna().unique())
    returning_skus = select_stocked(absent_skus.tolist()) if len(absent_skus) else []
    shares["sku"] = shares["sku"].drop(absent_skus.difference(list(returning_skus)))
    if all(table.empty for table in shares.values()):
        return targets, recent
    absent_options = shares["ship_option"].index.difference(recent.ship_option.dropna().unique())
    is_current = last_year.sku.isin(recent.sku.unique()) | last_year.sku.isna()
    is_returning = last_year.sku.isin(returning_skus) | (last_year.ship_option.isin(absent_options) & is_current)
    lines = pd.concat([recent, last_year[is_returning]], ignore_index=True)

    cells = _sum_cells(lines, shares)
    weeks = []
    for week_index, week in enumerate(targets.itertuples()):
        fractions = _fit_cells(cells, {column: table[week_index] for column, table in shares.items()})
        weeks.append(cells.assign(first_day=week.first_day, last_day=week.last_day, units=week.units * fractions))
    mixed = pd.concat(weeks, ignore_index=True).rename(columns={"item_category": "category"})
    return mixed.assign(region="", sku_name=mixed.sku), lines


def _estimate_shares(keys: pd.Series, lines: pd.DataFrame) -> pd.DataFrame:
    """Return each key's share of the units, and its sampling variance when whole orders are the independent draws."""
    order_units = lines.units.groupby([keys, lines.order_hash], observed=True).sum().astype(float)
    total_units = max(lines.units.sum(), 1)
    sums = pd.DataFrame({"share": order_units / total_units, "variance": (order_units / total_units) ** 2})
    return sums.groupby(level=0).sum()


def _forecast_shares(
    column: str, recent: pd.DataFrame, last_year: pd.DataFrame, windows: SeasonWindows
) -> pd.DataFrame:
    """Return the share of each key that changed last year, with one row a key and one column a week."""
    reference_lines = last_year[last_year.day.isin(windows.reference_days)]
    keys = pd.Index(last_year[column].dropna().unique()).sort_values()

    def estimate_shares(lines: pd.DataFrame) -> pd.DataFrame:
        return _estimate_shares(lines[column], lines).reindex(keys, fill_value=0.0)

    current = estimate_shares(recent)
    reference = estimate_shares(reference_lines)
    smoothing = SMOOTHING_ORDERS / max(min(reference_lines.order_hash.nunique(), recent.order_hash.nunique()), 1)
    shares = {}
    is_listed = pd.Series(False, keys)
    for week_index, days in enumerate(windows.week_days):
        week_lines = last_year[last_year.day.isin(days)]
        week = estimate_shares(week_lines)
        change = week.share - reference.share
        is_significant = change.abs() > MIN_Z_SCORE * np.sqrt(week.variance + reference.variance + smoothing**2)
        is_large = np.maximum(week.share, reference.share) > MIN_SEASONAL_RATIO * np.minimum(
            week.share, reference.share
        )
        has_reverted = (current.share - reference.share) / change < MAX_LASTING_FRACTION
        has_changed = is_significant & is_large & (len(week_lines) > 0) & (len(reference_lines) > 0)
        # Out of season a share says little about the season's size, so there last year's change is added as it was.
        is_out_of_season = reference.share < OUT_OF_SEASON_FRACTION * week.share
        scale = (current.share / reference.share).mask(is_out_of_season, 1)
        is_seasonal = has_changed & has_reverted
        seasonal_shares = (current.share + scale * change).clip(0, 1)[is_seasonal]
        other_scale = max(1 - seasonal_shares.sum(), 0) / max(1 - current.share[is_seasonal].sum(), smoothing)
        shares[week_index] = seasonal_shares.reindex(keys).fillna(current.share * other_scale)
        # A key with a lasting change is listed too, so that its category's change does not move it.
        is_listed |= has_changed
    table = pd.DataFrame(shares)
    return table[is_listed & table.any(axis=1)]


def _sum_cells(lines: pd.DataFrame, shares: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Return the units of each combination of seasonal keys, with "" for the other SKUs and categories."""
    keys = {column: lines[column].where(lines[column].isin(table.index), "") for column, table in shares.items()}
    if len(shares["ship_option"]):
        keys["ship_option"] = lines.ship_option.fillna(NO_SHIP_OPTION)
    return (
        pd.DataFrame(keys)
        .astype(object)
        .assign(units=lines.units.astype(float))
        .groupby(list(keys), as_index=False)
        .sum()
    )


def _fit_cells(cells: pd.DataFrame, shares: dict[str, pd.Series]) -> np.ndarray:
    """Return each cell's fraction of the units, such that each seasonal key has its share."""
    units = cells.units.to_numpy() / cells.units.sum()
    codes = {column: shares[column].index.get_indexer(cells[column]) + 1 for column in shares}
    for _ in range(FITTING_ITERATIONS):
        for column in ("ship_option", "item_category", "sku"):
            key_shares = shares[column].to_numpy()
            target = np.concatenate([[max(1 - key_shares.sum(), 0)], key_shares]) + 1e-12
            units = units * (target / np.bincount(codes[column], units, len(target)).clip(1e-300))[codes[column]]
    return units / units.sum()
