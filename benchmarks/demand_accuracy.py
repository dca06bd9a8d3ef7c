"""Measure the demand forecaster against seasonal naive on rolling windows of public daily series.

    python benchmarks/demand_accuracy.py DATA_DIRECTORY [--model amazon/chronos-2] [--data-sets favorita olist]

Each window is forecast from the rows before it. Seasonal naive repeats the last week, with 0 for a date without a row.
"""

import argparse
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import shipcast
from shipcast.dates import DAYS_PER_WEEK, Horizon, to_epoch_day
from shipcast.demand.forecaster import build_daily_forecast
from shipcast.demand.intervals import NORMAL_HALF_WIDTH
from shipcast.demand.pretrained import load_pipeline
from shipcast.inputs.calendar import build_holiday_calendar
from shipcast.inputs.coverage import find_log_coverage
from shipcast.warning_log import WarningLog

WINDOW_DAYS = 56


@dataclass(frozen=True)
class DataSet:
    """Daily series, and the consecutive windows on which they are scored."""

    read_series: Callable[[Path], list[pd.Series]]
    holidays: str
    first_date: str
    window_count: int


def sum_by_date(times: pd.Series, units: pd.Series) -> list[pd.Series]:
    return [units.groupby(times.dt.normalize().to_numpy()).sum()]


def read_favorita(directory: Path) -> list[pd.Series]:
    rows = pd.read_csv(directory / "favorita" / "transactions.csv", parse_dates=["date"], index_col="date")
    return [store_rows.transactions for store, store_rows in rows.groupby("store_nbr") if store % 5 == 0]


def read_online_retail(directory: Path) -> list[pd.Series]:
    lines = pd.read_parquet(directory / "online_retail" / "online_retail.parquet").query("Quantity > 0")
    return sum_by_date(lines.InvoiceDate, lines.Quantity)


def read_olist(directory: Path) -> list[pd.Series]:
    orders = pd.read_csv(directory / "olist" / "olist_orders_sample.csv.gz")
    lines = orders.merge(pd.read_csv(directory / "olist" / "olist_order_items_sample.csv.gz")).assign(units=1)
    return sum_by_date(pd.to_datetime(lines.order_purchase_timestamp), lines.units)


def read_dataco(directory: Path) -> list[pd.Series]:
    lines = pd.read_csv(directory / "dataco" / "dataco.csv.gz")
    return sum_by_date(pd.to_datetime(lines["order date (DateOrders)"]), lines["Order Item Quantity"])


def read_superstore(directory: Path) -> list[pd.Series]:
    lines = pd.read_csv(directory / "global_superstore" / "Global_Superstore2.csv.gz", encoding="cp1252")
    return sum_by_date(pd.to_datetime(lines["Order Date"], dayfirst=True), lines.Quantity)


DATA_SETS = {
    "favorita": DataSet(read_series=read_favorita, holidays="EC", first_date="2016-09-01", window_count=6),
    "online_retail": DataSet(read_series=read_online_retail, holidays="GB", first_date="2011-03-01", window_count=5),
    "olist": DataSet(read_series=read_olist, holidays="BR", first_date="2017-05-25", window_count=8),
    "dataco": DataSet(read_series=read_dataco, holidays="US", first_date="2016-07-01", window_count=8),
    "superstore": DataSet(read_series=read_superstore, holidays="US", first_date="2013-10-01", window_count=8),
}


def forecast_with_chronos_alone(history: pd.Series, dates: pd.DatetimeIndex, holidays: str, model: str) -> pd.Series:
    """Return Chronos-2's median on `dates`, from the raw series (0 without a row) and holiday flags."""
    all_dates = pd.date_range(history.index[0], dates[-1])
    days = all_dates.to_numpy().astype("datetime64[D]").astype(int)
    flags = np.isin(days, build_holiday_calendar(holidays, days[0], days[-1]).days_off).astype(float)
    series = {
        "target": history.reindex(all_dates[: -len(dates)], fill_value=0).to_numpy(dtype=float),
        "past_covariates": {"holiday": flags[: -len(dates)]},
        "future_covariates": {"holiday": flags[-len(dates) :]},
    }
    quantiles, _ = load_pipeline(model).predict_quantiles([series], prediction_length=len(dates), quantile_levels=[0.5])
    return pd.Series(np.maximum(quantiles[0][0, :, 0].numpy(), 0), dates)


def check_weekly_intervals(history: pd.Series, actual: pd.Series, holidays: str) -> list[bool]:
    """Return whether the normal 80% interval of each week's sum holds, over the dates that have a row."""
    warnings = WarningLog(quiet=True)
    daily = pd.DataFrame({"day": [to_epoch_day(when.date()) for when in history.index], "units": history.to_numpy()})
    horizon = Horizon(to_epoch_day(actual.index[0].date()), len(actual))
    forecast = build_daily_forecast(find_log_coverage(daily, holidays, warnings), horizon, warnings, holidays=holidays)
    hits = []
    for week in np.arange(len(actual)).reshape(-1, DAYS_PER_WEEK):
        indices = week[actual.notna().to_numpy()[week]]
        expected = forecast.expected_units[indices]
        deviation = np.sqrt(expected @ forecast.relative_covariance[np.ix_(indices, indices)] @ expected)
        if len(indices):
            hits.append(abs(actual.iloc[indices].sum() - expected.sum()) <= NORMAL_HALF_WIDTH * deviation)
    return hits


def forecast_window(history: pd.Series, dates: pd.DatetimeIndex, holidays: str, model: str | None) -> pd.DataFrame:
    """Forecast `dates` through the public function, and add the seconds that it took."""
    daily = history.rename_axis("date").reset_index(name="units")
    start_time = time.perf_counter()
    forecast = shipcast.forecast_demand(daily, (dates[-1] - history.index[-1]).days, holidays, model=model)
    return forecast.set_index("date").reindex(dates).assign(seconds=time.perf_counter() - start_time)


def evaluate_data_set(data_set: DataSet, directory: Path, model: str | None) -> dict[str, float]:
    """Return a data set's figures. Errors are pooled over all of its series and windows."""
    windows = []
    weekly_hits = []
    for units in data_set.read_series(directory):
        for first_date in pd.date_range(data_set.first_date, periods=data_set.window_count, freq=f"{WINDOW_DAYS}D"):
            dates = pd.date_range(first_date, periods=WINDOW_DAYS)
            history = units[units.index < first_date]
            last_week = history.reindex(dates[:DAYS_PER_WEEK] - pd.Timedelta(days=DAYS_PER_WEEK), fill_value=0)
            window = forecast_window(history, dates, data_set.holidays, None)
            window["actual"] = units.reindex(dates)
            window["naive"] = np.resize(last_week.to_numpy(), WINDOW_DAYS)
            if model is not None:
                ensemble = forecast_window(history, dates, data_set.holidays, model)
                window["ensemble"] = ensemble.expected_units
                window["ensemble_seconds"] = ensemble.seconds
                window["chronos"] = forecast_with_chronos_alone(history, dates, data_set.holidays, model)
            windows.append(window)
            weekly_hits += check_weekly_intervals(history, window.actual, data_set.holidays)
    return summarize_windows(pd.concat(windows, ignore_index=True)) | {"weekly coverage": float(np.mean(weekly_hits))}


def summarize_windows(all_rows: pd.DataFrame) -> dict[str, float]:
    """Score the dates that have a row, and again all dates, with 0 for those without one."""
    rows = all_rows.dropna(subset="actual")
    figures = {"WAPE": (rows.expected_units - rows.actual).abs().sum() / rows.actual.sum()}
    methods = {"default": "expected_units", "with Chronos-2": "ensemble", "Chronos-2 alone": "chronos"}
    for suffix, scored in [("", rows), (", all dates", all_rows.fillna({"actual": 0}))]:
        naive_error = (scored.naive - scored.actual).abs().sum()
        for label, column in methods.items():
            if column in scored:
                figures[f"{label} / naive{suffix}"] = (scored[column] - scored.actual).abs().sum() / naive_error
    figures["forecast / actual total"] = rows.expected_units.sum() / rows.actual.sum()
    figures["mean seconds"] = all_rows.seconds.mean()
    figures["max seconds"] = all_rows.seconds.max()
    if "ensemble_seconds" in all_rows:
        figures["mean seconds with Chronos-2"] = all_rows.ensemble_seconds.mean()
    figures["daily coverage"] = rows.actual.between(rows.units_p10, rows.units_p90).mean()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--model", help="a Chronos-2 hub name or directory, to score in the ensemble and alone")
    parser.add_argument("--data-sets", nargs="+", choices=list(DATA_SETS), default=list(DATA_SETS))
    arguments = parser.parse_args()
    logging.getLogger("shipcast").setLevel(logging.ERROR)
    if arguments.model is not None:
        load_pipeline(arguments.model)
    figures = {
        name: evaluate_data_set(DATA_SETS[name], arguments.data_directory, arguments.model)
        for name in arguments.data_sets
    }
    print(pd.DataFrame(figures).round(3).to_string())


if __name__ == "__main__":
    main()
