"""The report's pictures. Each is SVG in a data URI, where a browser runs no script."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import ParamSpec

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

_BLUE, _RED, _GREY = "#1f5fa8", "#c0392b", "#777777"
_WIDTH, _MAP_LABELS, _NAME_LENGTH = 10, 70, 24
_HEAT_STEPS = (0, 0.5, 0.7, 0.8, 0.9, 0.98, 1.5)
_HEAT_COLOURS = ("#eef3f9", "#c9dbef", "#93b8de", "#fde3a7", "#f39c4f", "#c0392b")
_STYLE: dict = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    # Names stay text: a dollar sign starts no formula, and the browser supplies the letters of any alphabet.
    "text.parse_math": False,
    "svg.fonttype": "none",
}
P = ParamSpec("P")


def _picture(draw: Callable[P, Figure]) -> Callable[P, str]:
    @wraps(draw)
    def as_uri(*args: P.args, **kwargs: P.kwargs) -> str:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")
            draw(*args, **kwargs).savefig(file := io.BytesIO(), format="svg", dpi=110, metadata={"Date": None})
        return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()

    return as_uri


def _short(name: str) -> str:
    name = "".join(filter(str.isprintable, name))
    return name if len(name) <= _NAME_LENGTH else name[: _NAME_LENGTH - 1] + "…"


@_picture
def service_map(areas: pd.DataFrame, fcs: pd.DataFrame, colours: dict[str, int], marked: Sequence[str]) -> Figure:
    """Both have lat, lon and units. `areas` has each one's main fc, and `fcs` is indexed by name."""
    figure = Figure((_WIDTH, 5.4), layout="constrained")
    axes, palette = figure.subplots(), matplotlib.colormaps["tab20"]

    def colours_of(names: Sequence[str]) -> np.ndarray:
        return palette([colours.get(name, 0) * 7 % 20 for name in names])

    size = 6 + 90 * np.sqrt(areas.units / areas.units.max())
    axes.scatter(areas.lon, areas.lat, size, colours_of(areas.fc), alpha=0.75, linewidths=0, rasterized=True)
    shipping, shut = fcs[fcs.units > 0], fcs[(fcs.units <= 0) & fcs.index.isin(marked)]
    size = 15 + 70 * shipping.units / shipping.units.max()
    axes.scatter(
        shipping.lon, shipping.lat, size, colours_of(shipping.index), marker="s", edgecolors="black", rasterized=True
    )
    axes.scatter(shut.lon, shut.lat, 110, _RED, marker="X", edgecolors="white")
    # A few far islands would shrink the mainland to a corner.
    usual = areas[areas.units >= areas.units.quantile(0.1)]
    low, high = (pd.concat([usual[["lon", "lat"]].quantile([q]), fcs[["lon", "lat"]]]) for q in (0.005, 0.995))
    margin = 0.04 * (high.max() - low.min()) + 0.3
    (west, south), (east, north) = low.min() - margin, high.max() + margin
    axes.set(xlim=(west, east), ylim=(south, north), aspect=1 / max(0.2, np.cos(np.radians(fcs.lat.mean()))))
    taken: list[np.ndarray] = []
    for name in [*fcs.index.intersection(marked), *shipping.units.nlargest(_MAP_LABELS).index]:
        point = fcs.loc[name, ["lon", "lat"]].to_numpy(float)
        if not any((abs(point - other) < ((east - west) / 22, (north - south) / 32)).all() for other in taken):
            taken.append(point)
            weight = "bold" if name in marked else "normal"
            axes.annotate(_short(name), tuple(point), (5, 4), textcoords="offset points", size=8, weight=weight)
    axes.set_axis_off()
    return figure


@_picture
def drain_over_time(panels: dict[str, tuple[pd.DataFrame, pd.DataFrame | None]]) -> Figure:
    """For each title, its days and, in a what-if, the same days in base."""
    rows = -(-len(panels) // 3)
    figure = Figure((_WIDTH, 0.5 + 2 * rows))
    figure.subplots_adjust(0.06, 0.35 / (0.5 + 2 * rows), 0.99, 1 - 0.55 / (0.5 + 2 * rows), 0.22, 0.45)
    legend: dict = {}
    for at, (title, (days, base)) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, 3, at + 1)
        axes.fill_between(days.date, days.units_p10, days.units_p90, color=_BLUE, alpha=0.2, lw=0, label="80% interval")
        if base is not None and len(base):
            axes.plot(base.date, base.expected_units, color=_GREY, lw=0.8, label="base")
        axes.plot(
            days.date, days.expected_units, color=_BLUE, lw=1.2, marker="o" * (len(days) < 3), label="expected units"
        )
        if "daily_capacity" in days and (days.daily_capacity > 0).any():
            axes.step(
                days.date,
                days.daily_capacity.where(days.daily_capacity > 0),
                "--",
                where="mid",
                color=_RED,
                lw=1,
                label="capacity",
            )
        axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
        axes.set_title(_short(title), loc="left", weight="bold", size=9)
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        legend |= dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
    figure.legend(list(legend.values()), list(legend), loc="upper right", ncols=4)
    return figure


@_picture
def heat_map(utilization: pd.DataFrame) -> Figure:
    """FCs x weeks."""
    figure = Figure((_WIDTH, 1.1 + 0.17 * len(utilization)), layout="constrained")
    axes, colours = figure.subplots(), ListedColormap(_HEAT_COLOURS).with_extremes(bad="#d5d5d5")
    cells = axes.pcolormesh(
        utilization, cmap=colours, norm=BoundaryNorm(_HEAT_STEPS, colours.N), rasterized=True, ec="white", lw=0.5
    )
    every = 1 + len(utilization.columns) // 14
    weeks = [f"{week.day} {week:%b}" for week in utilization.columns[::every]]
    axes.set_xticks(np.arange(len(utilization.columns))[::every] + 0.5, weeks)
    axes.set_yticks(np.arange(len(utilization)) + 0.5, map(_short, utilization.index), size=8)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    figure.colorbar(cells, format=PercentFormatter(1), ticks=_HEAT_STEPS[:-1], location="top", shrink=0.4, aspect=30)
    return figure


@_picture
def changes(units: pd.Series) -> Figure:
    figure = Figure((_WIDTH, 0.6 + 0.24 * len(units)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(range(len(units)), units, color=np.where(units > 0, _BLUE, _RED))
    axes.bar_label(bars, fmt="{:+,.0f}", padding=3)
    axes.set_yticks(range(len(units)), map(_short, units.index))
    axes.margins(x=0.1, y=0.02)
    axes.invert_yaxis()
    axes.xaxis.set_visible(False)
    axes.spines["bottom"].set_visible(False)
    return figure


@_picture
def frontier(points: pd.DataFrame, logged: pd.Series, policy: pd.Series) -> Figure:
    figure = Figure((_WIDTH, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(points.simulated_on_time, points.simulated_profit, ":", color=_GREY, label="by the simulator alone")
    axes.plot(points.on_time, points.profit, "o-", color=_BLUE, ms=4, label="checked against logged outcomes")
    axes.plot(logged.on_time, logged.profit, "s", color="black", ms=8, label="as logged")
    axes.plot(policy.on_time, policy.profit, "*", color=_RED, ms=14, label="your trade-off")
    axes.set(xlabel="Orders on time", ylabel="Profit an order, after shipping")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure
