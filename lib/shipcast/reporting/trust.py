"""The report's tables on how far to trust it. Each is empty when there is nothing to show."""

import pandas as pd

from shipcast.reporting.contents import Contents

_PERCENT, _DECIMAL, _COUNT = "{:.1%}", "{:,.3f}", "{:,.0f}"
_NAMES = {
    "shipcast": "Shipcast",
    "zip2": "Past shares by zip",
    "nearest_fc": "Nearest FC",
    "mode_shares": "Past days by mode",
    "same_weekday_last_week": "Same weekday last week",
}
_ROUTING = {
    "order_accuracy": ("Chance given to the true FC", _PERCENT),
    "node_wmape_fc_day": ("FC x day error", _PERCENT),
    "calibration_error": ("Calibration error", _DECIMAL),
    "nll": ("NLL", _DECIMAL),
}
_DELIVERY = {
    "on_time_accuracy": ("On time or not, called right", _PERCENT),
    "days_accuracy": ("Days, called right", _PERCENT),
    "calibration_error": ("Calibration error", _DECIMAL),
    "perfect_calibration_error": ("A perfect model's", _DECIMAL),
}


def scores(contents: Contents, kind: str, split: str = "test") -> pd.DataFrame:
    """Models x metrics."""
    rows = contents.metrics[(contents.metrics.kind == kind) & (contents.metrics.split == split)]
    return rows.pivot(index="model", columns="metric", values="value")


def _shown(table: pd.DataFrame, label: str, columns: dict[str, tuple[str, str]]) -> pd.DataFrame:
    cells = {
        title: table[name].map(form.format, na_action="ignore").fillna("").to_numpy()
        for name, (title, form) in columns.items()
        if name in table
    }
    return pd.DataFrame({label: [_NAMES.get(name, name) for name in table.index], **cells})


def _known(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[[name for name in _NAMES if name in table.index]]


def routing(contents: Contents) -> pd.DataFrame:
    return _shown(_known(scores(contents, "routing")), "Method", _ROUTING)


def by_order_size(contents: Contents) -> pd.DataFrame:
    sizes = {size: scores(contents, "routing", f"test/order={size}") for size in ("single-line", "multi-line")}
    ours = {size: table.loc["shipcast"] for size, table in sizes.items() if "shipcast" in table.index}
    return _shown(pd.DataFrame(ours if len(ours) > 1 else {}).T, "Orders", _ROUTING)


def lambdas(contents: Contents) -> pd.DataFrame:
    table = scores(contents, "routing")
    tried = [name for name in table.index if name.startswith("lambda=")]
    return _shown(table.loc[sorted(tried, key=lambda name: float(name.partition("=")[2]))], "Regulariser", _ROUTING)


def delivery(contents: Contents) -> pd.DataFrame:
    return _shown(_known(scores(contents, "delivery")), "Method", _DELIVERY)


def backtest(contents: Contents) -> pd.DataFrame:
    columns = {
        "weeks_ahead": ("Weeks ahead", _COUNT),
        "wmape": ("FC x day error", _PERCENT),
        "bias": ("Bias", "{:+.1%}"),
    }
    columns |= {"coverage": ("Inside the 80% interval", _PERCENT), "given": ("Told in advance", "{}")}
    return _shown(contents.backtest.sort_values(["weeks_ahead", "method"]).set_index("method"), "Method", columns)


def plans(contents: Contents) -> pd.DataFrame:
    rows = contents.plan_accuracy
    sums = rows.groupby(rows.plan.fillna("No label") + ": " + rows.scenario).sum(numeric_only=True)
    shares = sums.div(sums.actual_units, axis=0).assign(fc_days=sums.fc_days)
    columns = {"fc_days": ("FC-days", _COUNT), "absolute_error_units": ("FC x day error", _PERCENT)}
    return _shown(shares, "Plan", columns | {"demand_error_units": ("Bias of the total", "{:+.1%}")})


def rejected(contents: Contents) -> pd.DataFrame:
    table = contents.rejected.sort_values("rows", ascending=False).set_index("input")
    return _shown(table, "Input", {"reason": ("Reason", "{}"), "rows": ("Rows", _COUNT)})
