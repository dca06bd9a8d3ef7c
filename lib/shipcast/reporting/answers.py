"""The report's words and numbers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shipcast.config.settings import BASE
from shipcast.reporting.contents import Contents

NEAR_CAPACITY = 0.9
_NAMED = 4
# A change under this share of base is left to the table.
_TRIFLE = 0.0005
# Each measure's label and format.
_MEASURES = {
    "units": ("Units shipped", "{:,.0f}"),
    "unfulfilled": ("Unfulfilled units", "{:,.0f}"),
    "backlog": ("Closing backlog", "{:,.0f}"),
    "km": ("Mean distance, km", "{:,.0f}"),
    "in_region": ("In-region share", "{:.1%}"),
    "split_rate": ("Orders split", "{:.1%}"),
    "late": ("Late units", "{:,.0f}"),
    "cost": ("Shipping cost", "{:,.0f}"),
}


def day_name(day: pd.Timestamp) -> str:
    return f"{day.day} {day:%b %Y}"


def listing(names: Sequence[str]) -> str:
    shown = [*names[:_NAMED], f"{len(names) - _NAMED} more"] if len(names) > _NAMED + 1 else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def totals(contents: Contents) -> pd.DataFrame:
    """Scenarios x measures. NaN is withheld."""
    days = contents.network_drain.sort_values("date").eval("split = split_rate * expected_orders").groupby("scenario")
    sums = days.sum(numeric_only=True, min_count=1)
    lanes = contents.areas.groupby("scenario").sum(numeric_only=True)
    table = {
        "demand": sums.demand_units,
        "units": sums.expected_units,
        "unfulfilled": sums.unfulfilled_units,
        "backlog": days.backlog_units.last(),
        "km": lanes.unit_km / lanes.units,
        # With no regions, nothing is in one.
        "in_region": lanes.near / lanes.units if lanes.near.any() else np.nan,
        "split_rate": sums.split / sums.expected_orders,
        "late": sums.expected_late_units,
        "cost": sums.expected_shipping_cost,
    }
    return pd.DataFrame(table).reindex(contents.scenarios).astype(float)


def comparison(sums: pd.DataFrame) -> pd.DataFrame:
    """Each figure, and under it its change against base."""

    def cell(scenario: str, measure: str) -> str:
        value, form = sums.loc[scenario, measure], _MEASURES[measure][1]
        if np.isnan(value):
            return "not known"
        change = value - sums.loc[BASE, measure]
        size = f"{100 * abs(change):.1f} points" if "%" in form else form.format(abs(change))
        sign = "+" if change > 0 else "\N{MINUS SIGN}"
        moved = f"\n{sign}{size}" if size.strip("0. points") else "\nno change"
        return form.format(value) + moved * (scenario != BASE)

    shown = [name for name in _MEASURES if name not in ("backlog", "split_rate") or (sums[name] > 1e-6).any()]
    cells = {_MEASURES[name][0]: [cell(scenario, name) for scenario in sums.index] for name in shown}
    return pd.DataFrame({"Scenario": sums.index, **cells})


def near_capacity(drain: pd.DataFrame) -> pd.DataFrame:
    """By FC, the most days first."""
    tight = drain[drain.utilization > NEAR_CAPACITY].groupby("fc")
    table = tight.agg(first=("date", "min"), last=("date", "max"), days=("date", "size"), peak=("utilization", "max"))
    table["spilled"] = drain.groupby("fc").spilled_units.sum().reindex(table.index)
    return table.sort_values(["days", "first"], ascending=[False, True])


def near_capacity_table(tight: pd.DataFrame) -> pd.DataFrame:
    columns = {"FC": tight.index, "First day": tight["first"].map(day_name), "Last day": tight["last"].map(day_name)}
    columns |= {"Days above 90%": tight.days, "Peak": tight.peak.map("{:.0%}".format)}
    return pd.DataFrame(columns | {"Units spilled": tight.spilled.map("{:,.0f}".format)})


def closures(drain: pd.DataFrame, base: pd.DataFrame) -> tuple[list[str], pd.Series]:
    """The FCs that a scenario shuts, and each FC's change in units over the days when one is shut, or else all days."""
    both = drain.merge(base, "outer", ["date", "fc"], suffixes=("", "_base"))
    shut = both[(both.daily_capacity == 0) & (both.expected_units_base > 0)]
    during = both[both.date.isin(shut.date)] if len(shut) else both
    change = during.expected_units.fillna(0) - during.expected_units_base.fillna(0)
    return sorted(shut.fc.unique()), change.groupby(during.fc).sum().sort_values(ascending=False)


def sentences(scenario: str, contents: Contents, sums: pd.DataFrame) -> list[str]:
    drain, base = (contents.node_drain[contents.node_drain.scenario == name] for name in (scenario, BASE))
    own, tight = sums.loc[scenario], near_capacity(drain)
    if scenario == BASE:
        said = [f"The network ships {own.units:,.0f} units, {own.units / drain.date.nunique():,.0f} a day."]
    else:
        said = [_moved(*closures(drain, base)), _changed(own - sums.loc[BASE], sums.loc[BASE])]
    usual = set(near_capacity(base).index) if scenario != BASE else set()
    if not (drain.daily_capacity > 0).any():
        said += ["No FC has a capacity, so none can be said to be near it."] * (scenario == BASE)
    elif tight.empty:
        said.append("No FC passes 90% of its capacity.")
    else:
        new = [f"{fc} (from {day_name(first)})" for fc, first in tight["first"].items() if fc not in usual]
        count = f"{len(tight)} FCs pass" if len(tight) > 1 else "1 FC passes"
        which = f": {listing(new)}" if not usual else f", newly {listing(new)}" if new else ", none of them newly"
        said.append(f"{count} 90% of capacity{which}.")
    reasons = contents.unfulfilled[contents.unfulfilled.scenario == scenario].groupby("reason").expected_units.sum()
    if own.unfulfilled < 0.5:
        return [*filter(None, said), "All demand is fulfilled."]
    causes = listing(
        [f"{reason} ({units:,.0f})" for reason, units in reasons.nlargest(4).items() if units >= 0.5] or ["scattered"]
    )
    lost = f"{own.unfulfilled:,.0f} units go unfulfilled, {own.unfulfilled / own.demand:.2%} of demand: {causes}."
    return [*filter(None, said), lost]


def _moved(shut: list[str], change: pd.Series) -> str:
    gains = [f"{fc} (+{units:,.0f})" for fc, units in change[change >= 0.5].head(3).items()]
    if shut:
        return f"{listing(shut)} gives up {-change[shut].sum():,.0f} units" + (
            f", most to {listing(gains)}." if gains else "."
        )
    losses = [f"{fc} (\N{MINUS SIGN}{-units:,.0f})" for fc, units in change[change <= -0.5][::-1].head(3).items()]
    parts = [f"{word} {listing(fcs)}" for word, fcs in (("rise most at", gains), ("fall most at", losses)) if fcs]
    return f"Units {', and '.join(parts)}." if parts else "No FC's total changes."


def _changed(change: pd.Series, base: pd.Series) -> str:
    forms = {
        "km": "the mean distance {} by {:,.0f} km",
        "late": "late units {} by {:,.0f}",
        "cost": "shipping cost {} by {:,.0f}",
    }
    parts = [
        form.format(("rise" if change[name] > 0 else "fall") + "s" * (name != "late"), abs(change[name]))
        + (f" ({abs(change[name]) / base[name]:.1%})" if base[name] else "")
        for name, form in forms.items()
        if abs(change[name]) >= max(0.5, _TRIFLE * base[name])
    ]
    return f"Against base, {listing(parts)}." if parts else ""
