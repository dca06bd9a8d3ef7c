"""How long orders may wait, and what is still to ship when a forecast starts."""

import numpy as np
import pandas as pd

from shipcast.config.settings import ForecastSettings
from shipcast.dates import Horizon, get_weekday
from shipcast.demand.future_demand import DemandForecast
from shipcast.engine.lags import Lags
from shipcast.engine.scenario import CompiledScenario
from shipcast.engine.shipping_calendar import ShippingCalendar, ship_opening_backlog
from shipcast.inputs.orders import OrderLines
from shipcast.routing.features import Featurizer
from shipcast.routing.lags import LONGEST_LAG
from shipcast.scenarios.worlds import TransferWeights
from shipcast.schema.keys import normalize_key
from shipcast.warning_log import WarningLog
from shipcast_models.inference.line_encoder import UNKNOWN

_DEFAULT_WAIT = 2
EPSILON = 1e-9
BACKLOG_COLUMNS = ["age", "ship_day", "fc_index", "units"]
# A log with less than this fraction of an earlier week's open units does not list its open orders.
MIN_BACKLOG_FRACTION = 0.1


def build_shipping(
    lags: Lags | None, settings: ForecastSettings, options: list[str], featurizer: Featurizer
) -> ShippingCalendar | None:
    """None when every line ships on the day of its order, or not at all."""
    waits = waits_by_option(settings, options, _DEFAULT_WAIT if lags else 0) * settings.feedback
    if lags is None and not waits.any():
        return None
    known = featurizer.line_encoder.ship_option_indexes <= (lags.cells[:, 1].max() if lags else UNKNOWN)
    return ShippingCalendar(
        lags, waits, np.where(known, featurizer.line_encoder.ship_option_indexes, UNKNOWN), featurizer.embedding_indexes
    )


def compute_opening_backlog(
    shipping: ShippingCalendar, log: OrderLines | None, demand: DemandForecast, horizon: Horizon, notes: WarningLog
) -> np.ndarray:
    """Days x sites: when the units are due that were ordered before the forecast and have not shipped."""
    due = np.zeros((horizon.length, len(shipping.embedding_indexes)))
    if shipping.lags is None:
        return due
    lines = _list_open_lines(log, horizon.first)
    earlier_lines = lines
    if log:
        week_count = max(1, -(-(horizon.first + shipping.lags.length - int(log.daily.day.max())) // 7))
        earlier_lines = _list_open_lines(log, horizon.first - 7 * week_count)
    # Then the log stops short of the forecast, or lists lines only once they ship.
    is_missing = lines.empty or lines.units.sum() < MIN_BACKLOG_FRACTION * earlier_lines.units.sum()
    if is_missing and demand.daily_forecast and not earlier_lines.empty:
        lines = earlier_lines
    elif is_missing and shipping.lags.length > 1:
        notes.add(
            "The log shows hardly any order waiting when the forecast starts, so its first days ship new orders only."
        )
    overall = shipping.lags.overall()
    for age, ship_day, site, units in lines.itertuples(index=False):
        if ship_day >= 0:
            due[min(ship_day, horizon.length - 1), site] += units
            continue
        days = np.arange(-age, horizon.length)
        days = days[shipping.lags.works[shipping.embedding_indexes[site], get_weekday(horizon.first + days)]][
            : shipping.lags.length
        ]
        chances = overall[shipping.embedding_indexes[site], get_weekday(np.array(horizon.first - age))][: len(days)] * (
            days >= 0
        )
        if chances.sum() > 0:
            due[days[days >= 0], site] += units * chances[days >= 0] / chances.sum()
        else:
            due[0, site] += units
    return due


def reroute_backlog(due_units: np.ndarray, scenario: CompiledScenario, get_weights: TransferWeights) -> np.ndarray:
    """Give what an FC has not shipped when it closes to the FCs that take over its demand. Shapes are (days, fcs)."""
    due_units = due_units.copy()
    is_closed = ~scenario.is_open & scenario.fc_exists
    closing_fcs = np.flatnonzero(is_closed.any(axis=0))
    for day_index, fc_index in sorted(zip(is_closed.argmax(axis=0)[closing_fcs], closing_fcs, strict=True)):
        column = (slice(day_index), [fc_index])
        shipped_units = ship_opening_backlog(due_units[column], scenario.capacity[column])[:, 0]
        remaining_units = due_units[:, fc_index].copy()
        remaining_units[day_index] += due_units[column].sum() - shipped_units.sum()
        remaining_units[:day_index] = 0
        if remaining_units.sum() > EPSILON and scenario.is_open[day_index].any():
            weights = get_weights(int(fc_index), scenario.is_open[day_index])
            due_units[:, fc_index] = np.pad(shipped_units, (0, len(due_units) - day_index))
            due_units += np.outer(remaining_units, weights / weights.sum())
    return due_units


def _list_open_lines(log: OrderLines | None, first_day: int) -> pd.DataFrame:
    """Return BACKLOG_COLUMNS, with days counted from `first_day`. An unknown ship day is negative.

    Of the lines without a ship time, as many are left out as never shipped in earlier weeks.
    """
    if log is None or log.shipments is None or log.daily.day.max() < first_day - 1:
        return pd.DataFrame(columns=BACKLOG_COLUMNS)
    lines = log.shipments.assign(age=first_day - log.shipments.day)
    lines["unshipped_units"] = lines.units * (lines.ship_day < 0)
    by_age = lines.groupby("age")[["units", "unshipped_units"]].sum()
    old_days = by_age.loc[LONGEST_LAG + 1 : 3 * LONGEST_LAG]
    cancellation_rate = (old_days.unshipped_units / old_days.units).median() if len(old_days) else 0
    open_fractions = (1 - cancellation_rate * by_age.units / by_age.unshipped_units.clip(lower=1)).clip(lower=0)
    lines["units"] = lines.units * lines.age.map(open_fractions).where(lines.ship_day < 0, 1)
    is_open = lines.age.between(1, LONGEST_LAG) & ((lines.ship_day < 0) | (lines.ship_day >= first_day))
    return lines.assign(ship_day=lines.ship_day - first_day).loc[is_open & (lines.units > EPSILON), BACKLOG_COLUMNS]


def waits_by_option(settings: ForecastSettings, options: list[str], default: int) -> np.ndarray:
    given = settings.max_wait
    if not isinstance(given, dict):
        return np.full(len(options), default if given is None else given)
    days = {normalize_key(option): wait for option, wait in given.items()}
    return np.array([days.get(option, default) for option in options])
