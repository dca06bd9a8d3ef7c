"""Put the report together."""

from typing import Any

import jinja2
import pandas as pd

from shipcast.config.settings import BASE
from shipcast.reporting import answers, charts, trust
from shipcast.reporting.contents import Contents

# What one picture can hold and stay readable.
_PANELS, _HEAT_ROWS, _BARS = 8, 40, 12
# Past this many scenarios, only the first get pictures, which keeps the file small enough to mail.
_PICTURED = 12


def page(contents: Contents, title: str) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("shipcast.reporting", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    sums, drain, policies = answers.totals(contents), contents.node_drain, trust.scores(contents, "delivery")
    points = policies[policies.index.astype(str).str.startswith("frontier/")]
    return templates.get_template("report.html.jinja").render(
        title=title,
        contents=contents,
        first=answers.day_name(drain.date.min()),
        last=answers.day_name(drain.date.max()),
        dated_by=drain.dated_by.iloc[0],
        answers={name: answers.sentences(name, contents, sums) for name in contents.scenarios},
        comparison=answers.comparison(sums),
        withheld=sums[["late", "cost"]].isna().any(axis=None),
        sections=[_section(name, contents) for name in contents.scenarios[:_PICTURED]],
        trust=trust,
        frontier=len(points)
        and charts.frontier(points.sort_values("late_cost"), policies.loc["logged"], policies.loc["policy"]),
    )


def _section(scenario: str, contents: Contents) -> dict[str, Any]:
    def of(table: pd.DataFrame, name: str) -> pd.DataFrame:
        return table[table.scenario == name].sort_values("date")

    drain, base, is_base = of(contents.node_drain, scenario), of(contents.node_drain, BASE), scenario == BASE
    units, tight = drain.groupby("fc").expected_units.sum(), answers.near_capacity(drain)
    shut, change = answers.closures(drain, base)
    moved = change[change.abs() >= 0.5].abs().sort_values(ascending=False).index
    panels = {"All FCs": (of(contents.network_drain, scenario), None if is_base else of(contents.network_drain, BASE))}
    for fc in list(dict.fromkeys([*moved[:5], *tight.index, *units.nlargest(_PANELS).index]))[:_PANELS]:
        panels[fc] = drain[drain.fc == fc], None if is_base else base[base.fc == fc]

    # A week with a day of no limit has none.
    weekly = (
        drain.fillna({"daily_capacity": float("inf")})
        .groupby(["fc", "week"])[["expected_units", "daily_capacity"]]
        .sum()
    )
    limited = weekly.daily_capacity.between(0, float("inf"), inclusive="neither")
    heat = (weekly.expected_units / weekly.daily_capacity).where(limited).unstack().dropna(how="all")
    heat = heat.loc[heat.max(axis=1).sort_values(ascending=False, kind="stable").index]
    return {
        "name": scenario,
        "shut": answers.listing(shut),
        "changes": len(moved) and charts.changes(change[moved[:_BARS]].sort_values(ascending=False)),
        "other_changes": change[moved[_BARS:]],
        "map": _map(scenario, contents, units, [*shut, *units.index.difference(base.fc)]),
        "drain": charts.drain_over_time(panels),
        "heat": len(heat) and charts.heat_map(heat.head(_HEAT_ROWS)),
        "heat_caption": f"The {_HEAT_ROWS} fullest of {len(heat)} FCs. " * (len(heat) > _HEAT_ROWS),
        "tight": answers.near_capacity_table(tight),
    }


def _map(scenario: str, contents: Contents, units: pd.Series, marked: list[str]) -> str | None:
    if contents.fc_points.empty:
        return None
    areas = contents.areas[contents.areas.scenario == scenario].join(contents.area_points, "zip3", "inner")
    fcs = contents.fc_points.loc[scenario].join(units.rename("units"), how="inner")
    # Neighbours get different colours, and an FC keeps its own in every scenario.
    colours = {fc: at for at, fc in enumerate(contents.fc_points.sort_values("lon").index.get_level_values(1).unique())}
    return charts.service_map(areas, fcs, colours, marked) if len(areas) and len(fcs) else None
