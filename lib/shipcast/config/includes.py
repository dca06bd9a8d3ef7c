"""Resolve scenarios' `include` lists, so that each scenario lists all of its changes, once each, with their dates."""

from datetime import date
from graphlib import CycleError, TopologicalSorter
from typing import Any

from shipcast.config.base import Dated
from shipcast.config.scenarios import CapacityChange, Closure, Scenario

CHANGE_TYPES = ("close", "open", "capacity", "scale_demand", "move_orders", "block", "mode_policy")
REPLACED_INPUTS = ("inventory", "receipts")

# Each change as it is written (its scenario, its type and its index there), with its copies for disjoint dates.
Changes = dict[tuple[str, str, int], list[Dated]]


def resolve_includes(scenarios: dict[str, Scenario]) -> dict[str, Scenario]:
    changes_by_name: dict[str, Changes] = {}
    resolved: dict[str, Scenario] = {}
    for name in _sort_by_includes(scenarios):
        scenario = scenarios[name]
        changes: Changes = {}
        for inherited in [*(changes_by_name[included] for included in scenario.include), _list_changes(name, scenario)]:
            for origin, copies in inherited.items():
                for change in copies:
                    changes[origin] = _add_copy(changes.get(origin, []), _apply_defaults(change, scenario))
        fields: dict[str, Any] = {change_type: [] for change_type in CHANGE_TYPES}
        for (_, change_type, _), copies in changes.items():
            fields[change_type] += copies
        for part in [*(resolved[included] for included in scenario.include), scenario]:
            fields |= {
                input_name: getattr(part, input_name) for input_name in REPLACED_INPUTS if getattr(part, input_name)
            }
        changes_by_name[name] = changes
        resolved[name] = Scenario(**fields)
    return {name: resolved[name] for name in scenarios}


def _sort_by_includes(scenarios: dict[str, Scenario]) -> list[str]:
    unknown_names = [name for scenario in scenarios.values() for name in scenario.include if name not in scenarios]
    if unknown_names:
        raise ValueError(f"cannot include '{unknown_names[0]}', which is not a scenario")
    try:
        return list(TopologicalSorter({name: scenario.include for name, scenario in scenarios.items()}).static_order())
    except CycleError as error:
        raise ValueError(f"cannot include '{error.args[1][0]}', which includes itself") from None


def _list_changes(name: str, scenario: Scenario) -> Changes:
    shorthand = tuple(CapacityChange(fc=(fc,), units=units) for fc, units in scenario.daily_capacity.items())
    scenario = scenario.model_copy(update={"capacity": shorthand + scenario.capacity})
    return {
        (name, change_type, index): [change]
        for change_type in CHANGE_TYPES
        for index, change in enumerate(getattr(scenario, change_type))
    }


def _apply_defaults(change: Dated, scenario: Scenario) -> Dated:
    defaults: dict[str, Any] = {"start": change.start or scenario.start, "end": change.end or scenario.end}
    if isinstance(change, Closure):
        defaults["closed_stock"] = change.closed_stock or scenario.closed_stock
    if all(getattr(change, field) == value for field, value in defaults.items()):
        return change
    return type(change)(**change.model_dump() | defaults)


def _add_copy(copies: list[Dated], change: Dated) -> list[Dated]:
    """Add a change that has arrived by another path. Copies whose dates overlap become one, so no day has it twice."""
    if change in copies:
        return copies
    overlapping = [copy for copy in copies if _overlaps(copy, change)]
    if overlapping:
        start = min((copy.start for copy in [*overlapping, change]), key=lambda start: start or date.min)
        end = max((copy.end for copy in [*overlapping, change]), key=lambda end: end or date.max)
        change = change.model_copy(update={"start": start, "end": end})
    return [*(copy for copy in copies if copy not in overlapping), change]


def _overlaps(left: Dated, right: Dated) -> bool:
    return max(left.start or date.min, right.start or date.min) <= min(left.end or date.max, right.end or date.max)
