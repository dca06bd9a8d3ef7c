"""From a scenario's sums to the rows of its small tables. Dates are days since 1970."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shipcast.demand.future_demand import DemandForecast
from shipcast.engine.allocation import REASONS
from shipcast.engine.shipping_calendar import ship_opening_backlog
from shipcast.engine.totals import SimulationTotals
from shipcast.engine.transfers import CHANGES
from shipcast.forecast.intervals import SiteDrift, by_period, network_interval, node_interval, remove_counting_noise
from shipcast.forecast.passes import ScenarioResult

_NOTHING = 1e-7
_BY_DAY = set(SimulationTotals.__dataclass_fields__) - {"stock_changes", "novelties"}


@dataclass(frozen=True)
class Meaning:
    """What a pass's sums stand for, and which of them there is an honest figure for."""

    fcs: list[str]
    drift: SiteDrift
    feedback: bool
    dated_by: str
    has_late: bool
    has_cost: bool


def small_tables(result: ScenarioResult, demand: DemandForecast, meaning: Meaning) -> dict[str, pd.DataFrame]:
    scenario, horizon, fcs = result.scenario, demand.horizon, np.array(meaning.fcs, object)
    totals, within = _with_opening_backlog(result, meaning.feedback, horizon.length), slice(horizon.length)
    binding = scenario.get_effective_capacity(meaning.feedback)[within]
    backlog = scenario.opening_backlog.sum(axis=0) + (totals.accepted_units - totals.units).cumsum(axis=0)
    backlog = np.vstack([scenario.opening_backlog.sum(axis=0), np.where(backlog > 1e-6, backlog, 0)])
    flows = {
        "expected_parcels": (totals.lines - totals.consolidated_lines).clip(0),
        "expected_late_units": totals.late_units * (1 if meaning.has_late else np.nan),
        "expected_shipping_cost": totals.shipping_cost * (1 if meaning.has_cost else np.nan),
    }
    noise = remove_counting_noise(demand.daily_forecast.relative_covariance, totals) if demand.daily_forecast else None
    tables = {}
    for suffix, period, labels in (("", "date", horizon.days), ("_weekly", "week", horizon.weeks)):
        dates, starts, days = np.unique(labels, return_index=True, return_counts=True)
        capacity = by_period(scenario.capacity[within], starts)
        units = by_period(totals.units, starts)
        # Sums of quotas can pass a limit by a rounding error. Any larger excess stays, for `check_invariants` to find.
        limits = by_period(binding, starts)
        units = np.where((units > limits) & np.isclose(units, limits, rtol=1e-9, atol=1e-7), limits, units)
        low, high = node_interval(totals, binding, starts, meaning.drift, noise)
        low = np.minimum(low, units)
        high = np.minimum(high, limits)
        unconstrained_units = by_period(totals.requested_units, starts)
        if totals.due_units.any():
            # Units that wait for several days of a period could have shipped only once.
            waiting_units = totals.waiting_units
            unconstrained_units += waiting_units[starts + days - 1] - by_period(waiting_units, starts)
        summed = {name: by_period(daily, starts) for name, daily in flows.items()}
        columns = summed | {
            "week": horizon.weeks[starts, None],
            period: dates[:, None],
            "days_ahead": starts[:, None] + 1,
            "fc": fcs,
            "days": days[:, None],
            "expected_units": units,
            "expected_lines": by_period(totals.lines, starts).clip(0),
            "units_p10": low,
            "units_p90": high,
            "capacity" if suffix else "daily_capacity": np.where(np.isfinite(capacity), capacity, np.nan),
            "utilization": units / np.where(np.isfinite(capacity) & (capacity > 0), capacity, np.nan),
            "unconstrained_units": unconstrained_units,
            "backlog_units": backlog[starts + days],
            "spilled_units": by_period(totals.overflow_out_units, starts),
            "taken_in_units": by_period(totals.overflow_in_units, starts),
        }
        tables[f"node_drain{suffix}"] = pd.DataFrame(
            {
                name: np.broadcast_to(values, units.shape)[:, scenario.fc_exists].ravel()
                for name, values in columns.items()
            }
        )
        network_low, network_high = network_interval(totals, binding, starts, noise)
        orders = by_period(totals.orders, starts)
        tables[f"network_drain{suffix}"] = pd.DataFrame(
            {
                period: dates,
                "days": days,
                "demand_units": by_period(totals.demand_units, starts),
                "expected_units": units.sum(axis=1),
                # Errors that cancel between FCs can only narrow the sum of their intervals.
                "units_p10": np.maximum(network_low, low.sum(axis=1)),
                "units_p90": np.minimum(network_high, high.sum(axis=1)),
                "unfulfilled_units": by_period(totals.unfulfilled_units.sum(axis=1), starts),
                "opening_backlog_units": backlog[starts].sum(axis=1),
                "backlog_units": backlog[starts + days].sum(axis=1),
                "expected_orders": orders,
                "split_rate": by_period(totals.split_orders, starts) / np.where(orders > _NOTHING, orders, np.nan),
                **{name: by_site.sum(axis=1) for name, by_site in summed.items()},
            }
        )
    day, reason = np.nonzero(totals.unfulfilled_units > _NOTHING)
    tables["unfulfilled"] = pd.DataFrame(
        {
            "date": horizon.days[day],
            "reason": np.array(REASONS, object)[reason],
            "expected_units": totals.unfulfilled_units[day, reason],
        }
    )
    change, site = np.nonzero((totals.stock_changes > _NOTHING) & scenario.fc_exists)
    tables["stock_changes"] = pd.DataFrame(
        {"fc": fcs[site], "change": np.array(CHANGES, object)[change], "units": totals.stock_changes[change, site]}
    )
    return {name: table.assign(scenario=scenario.name, dated_by=meaning.dated_by) for name, table in tables.items()}


def _with_opening_backlog(result: ScenarioResult, feedback: bool, days: int) -> SimulationTotals:
    """Within the horizon. Its units are taken to be like the FC's others in lines, parcels, lateness and cost."""
    scenario, totals = result.scenario, result.totals
    shipped = ship_opening_backlog(scenario.opening_backlog, scenario.get_effective_capacity(feedback))
    arrays = vars(totals) | {
        name: getattr(totals, name) + scenario.opening_backlog for name in ("unconstrained_units", "due_units")
    }
    weights = totals.units.sum(axis=0) + 1e-9
    for name in ("units", "lines", "consolidated_lines", "late_units", "shipping_cost"):
        overall = arrays[name].sum() / weights.sum() if name != "units" else 1
        arrays[name] = arrays[name] + shipped * (arrays[name].sum(axis=0) + 1e-9 * overall) / weights
    return SimulationTotals(**{name: array[:days] if name in _BY_DAY else array for name, array in arrays.items()})
