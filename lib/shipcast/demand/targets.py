"""The totals that generated orders add up to: the forecaster's, or those of the user's `demand` input."""

import numpy as np
import pandas as pd

from shipcast.dates import DAYS_PER_WEEK, Horizon, get_weekday, to_date
from shipcast.errors import InputError

# A row of targets has first_day, last_day, units and these keys, which are "" where the row holds for any value.
ORDER_KEYS = ["region", "ship_option"]
ITEM_KEYS = ["sku", "category"]
TARGET_KEYS = [*ITEM_KEYS, *ORDER_KEYS]
# The key of the lines without a ship option. No real key is in lower case.
NO_SHIP_OPTION = "none"
# This many dates that all start a week or a month are not single days.
MIN_PERIODIC_DATES = 3


def build_weekly_targets(daily_units: np.ndarray, horizon: Horizon) -> pd.DataFrame:
    """Return one row of targets for each seven days of the horizon."""
    start_indexes = np.arange(0, horizon.length, DAYS_PER_WEEK)
    first_days = horizon.first + start_indexes
    columns = {
        "first_day": first_days,
        "last_day": np.minimum(first_days + DAYS_PER_WEEK - 1, horizon.last),
        "units": np.add.reduceat(daily_units, start_indexes),
    }
    return pd.DataFrame(columns | dict.fromkeys([*TARGET_KEYS, "sku_name"], ""))


def build_user_targets(rows: pd.DataFrame, order_days: np.ndarray) -> pd.DataFrame:
    """Convert the valid rows of `demand`. `order_days` are the days on which the log has orders."""
    if rows[["date", "week", "month"]].isna().all(axis=1).any():
        raise InputError("demand has rows whose date, week and month are all empty: fill one of them in.")
    _validate_dates(rows.date.dropna().unique().astype(np.int64), order_days)
    months = rows.month.fillna(0).to_numpy(np.int64).astype("datetime64[D]").astype("datetime64[M]")
    month_starts = pd.Series(months.astype("datetime64[D]").astype(np.int64), rows.index)
    month_ends = pd.Series((months + 1).astype("datetime64[D]").astype(np.int64) - 1, rows.index)
    targets = (
        rows[[*TARGET_KEYS, "sku_name"]]
        .astype(object)
        .fillna("")
        .assign(
            first_day=rows.date.fillna(rows.week).fillna(month_starts).astype(np.int64),
            last_day=rows.date.fillna(rows.week + DAYS_PER_WEEK - 1).fillna(month_ends).astype(np.int64),
            units=rows.units,
        )
    )
    has_key = (targets[TARGET_KEYS] != "").any(axis=1)
    if has_key.any() and not has_key.all():
        raise InputError(
            "demand has rows with no sku, category, region or ship_option beside rows with one. If they are totals "
            "they would count twice: remove them, or fill them in."
        )
    return targets


def _validate_dates(days: np.ndarray, order_days: np.ndarray) -> None:
    """Refuse weekly or monthly totals in the column `date`, which would put each period's demand on one day."""
    days = np.sort(days)
    if len(days) < MIN_PERIODIC_DATES:
        return
    spacings = np.diff(days)
    is_weekly = (spacings == DAYS_PER_WEEK).all() and len(set(get_weekday(order_days))) > 1
    is_monthly = ((spacings >= 28) & (spacings <= 31)).all()
    if is_weekly or is_monthly:
        period = "week" if is_weekly else "month"
        raise InputError(
            f"demand has one date a {period} ({to_date(days[0])}, {to_date(days[1])}, ...), and other days would have "
            f'no demand. If its units are for the whole {period}, name the column "{period}", or map {period} to it '
            "under [columns.demand]. If not, add a row with 0 units for another day."
        )


def spread_over_days(first_day: int, last_day: int, shape: pd.Series) -> pd.Series:
    """Return the fraction of a period's units on each of its days. `shape` is expected units, indexed by day."""
    weights = shape.loc[first_day:last_day]
    if weights.sum() <= 0:
        weights = weights + 1
    return weights / weights.sum()


def compute_daily_units(targets: pd.DataFrame, shape: pd.Series) -> pd.Series:
    """Return the targets' total on each day of `shape`."""
    daily_units = pd.Series(0.0, shape.index)
    for (first_day, last_day), units in targets.groupby(["first_day", "last_day"]).units.sum().items():
        daily_units.loc[first_day:last_day] += units * spread_over_days(first_day, last_day, shape)
    return daily_units


def clip_to_horizon(targets: pd.DataFrame, shape: pd.Series, horizon: Horizon) -> pd.DataFrame:
    """Cut each period to the horizon, and keep the part of its units that falls inside."""
    targets = targets[(targets.last_day >= horizon.first) & (targets.first_day <= horizon.last)]
    periods = targets[["first_day", "last_day"]].drop_duplicates()
    periods["fraction"] = [
        spread_over_days(first_day, last_day, shape).loc[horizon.first : horizon.last].sum().round(12)
        for first_day, last_day in periods.itertuples(index=False)
    ]
    clipped = targets.merge(periods, on=["first_day", "last_day"])
    return clipped.assign(
        first_day=clipped.first_day.clip(lower=horizon.first),
        last_day=clipped.last_day.clip(upper=horizon.last),
        units=clipped.units * clipped.fraction,
    ).drop(columns="fraction")
