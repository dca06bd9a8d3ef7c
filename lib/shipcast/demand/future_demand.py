"""The lines to score: the user's future_orders, or lines that are generated from the log."""

import pickle
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import functions as F

from shipcast.config.settings import ForecastSettings
from shipcast.dates import Horizon, to_date, to_epoch_day
from shipcast.demand.forecaster import DailyForecast, build_daily_forecast
from shipcast.demand.generation_plan import OrderPool, plan_generation
from shipcast.demand.order_generation import GenerationJob
from shipcast.demand.seasonal_mix import apply_seasonal_mix, find_season_windows
from shipcast.demand.source_lines import MAX_POOL_LINES, sample_lines, select_pool_days
from shipcast.demand.targets import build_user_targets, build_weekly_targets, clip_to_horizon, compute_daily_units
from shipcast.errors import ConfigError, InputError
from shipcast.inputs import rows
from shipcast.inputs.calendar import Event
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.inventory import Stock
from shipcast.inputs.orders import OrderLines
from shipcast.inputs.rows import DistributedRows, LocalRows, Rows
from shipcast.schema.limits import check_limit
from shipcast.warning_log import WarningLog, logger

DEFAULT_FORECAST_DAYS = 91
STALE_AFTER_DAYS = 7
MAX_LAST_YEAR_LINES = 1_000_000


@dataclass(frozen=True)
class DemandForecast:
    orders: OrderLines
    horizon: Horizon
    # None for given orders, which are taken as certain.
    daily_forecast: DailyForecast | None = None
    # If `orders` are only some of a forecast's, all of them. Scenarios are checked and compiled against these.
    all_orders: OrderLines | None = None

    @property
    def units(self) -> np.ndarray:
        """Shape (horizon days,)."""
        return self.orders.daily.set_index("day").units.reindex(self.horizon.days, fill_value=0).to_numpy(float)

    @property
    def line_count(self) -> int:
        return int(self.orders.daily.line_count.sum())

    def build_table(self) -> pd.DataFrame:
        """Return the rows of `demand_forecast`. Where the horizon overlaps the log, the forecast is what is shown."""
        forecast = self.daily_forecast
        names = ["expected_units", "units_p10", "units_p90"]
        if forecast is None:
            future = pd.DataFrame({"expected_units": self.units}, self.horizon.days)
            history = pd.DataFrame()
        else:
            future = pd.DataFrame({name: getattr(forecast, name) for name in names}, self.horizon.days)
            history = forecast.history.set_index("day")
        table = future.combine_first(history).reindex(columns=["actual_units", *names, "excluded_reason"])
        return table.astype({"excluded_reason": "string"}).rename_axis("date").reset_index()


def list_ordinary_days(forecast: DailyForecast) -> np.ndarray:
    """Return the log's complete days without an event or a spike, or all of its days if those have no orders."""
    history = forecast.history
    ordinary = history[history.excluded_reason.isna()]
    return (ordinary if ordinary.actual_units.any() else history).day.to_numpy()


def build_demand_forecast(inputs: Inputs) -> DemandForecast:
    if "future_orders" in inputs:
        return _use_future_orders(inputs)
    if "orders" not in inputs:
        raise ConfigError(
            "There is nothing to score: add future_orders, or orders to generate them from, under [inputs]."
        )
    settings = inputs.config.forecast
    order_log = inputs.order_log
    user_targets = None
    if "demand" in inputs:
        user_targets = build_user_targets(inputs.collect_rows("demand"), order_log.daily.day.unique())
    horizon = _select_horizon(settings, inputs.coverage.next_day, user_targets, inputs.warnings)
    if user_targets is None:
        forecast = _forecast_units(inputs, horizon)
        shape = pd.Series(forecast.expected_units, horizon.days)
        targets = build_weekly_targets(forecast.expected_units, horizon)
    else:
        forecast, shape, targets = _spread_user_targets(inputs, user_targets, horizon)
    check_limit(
        "generated units", int(targets.units.sum()), "check demand, forecast.growth and the factors of peaks and events"
    )

    logger.info("Generating orders for %d days from %s", horizon.length, to_date(horizon.first))
    source_lines, targets = _select_source_lines(inputs, forecast, targets, follows_season=user_targets is None)
    pool, jobs = plan_generation(source_lines, targets, shape, settings.seed)
    if not jobs:
        raise InputError(
            f"There is no demand from {to_date(horizon.first)} to {to_date(horizon.last)}: check the dates."
        )
    daily_units = np.zeros(horizon.length, np.int64)
    for _, job in jobs:
        start_index = job.first_day - horizon.first
        daily_units[start_index : start_index + len(job.daily_units)] += job.daily_units
    # The lines are drawn only when they are staged, so until then their number is an estimate.
    line_counts = np.ceil(daily_units / source_lines.units.mean()).astype(np.int64)
    daily = pd.DataFrame({"day": horizon.days, "line_count": line_counts, "units": daily_units})
    orders = replace(order_log, rows=_generate_lines(inputs, pool, jobs), daily=daily, shipments=None)
    return DemandForecast(orders, horizon, forecast)


def _use_future_orders(inputs: Inputs) -> DemandForecast:
    if "demand" in inputs:
        raise ConfigError("inputs has both future_orders and demand, which give two different demands: keep one.")
    settings = inputs.config.forecast
    orders = inputs.future_orders
    first_day = int(orders.daily.day.min())
    last_day = int(orders.daily.day.max())
    day_count = last_day - first_day + 1
    check_limit("forecast days", day_count, f"future_orders runs from {to_date(first_day)} to {to_date(last_day)}")
    if settings.growth or settings.peaks or settings.start or settings.days or "events" in inputs:
        inputs.warnings.add(
            "future_orders is scored as it is: events and forecast.start, days, growth and peaks do not change it."
        )
    return DemandForecast(orders, Horizon(first_day, day_count, settings.week_start))


def _select_horizon(
    settings: ForecastSettings, day_after_log: int, user_targets: pd.DataFrame | None, warnings: WarningLog
) -> Horizon:
    first_day = to_epoch_day(settings.start) if settings.start else day_after_log
    day_count = settings.days or DEFAULT_FORECAST_DAYS
    if user_targets is not None:
        first_target_day = int(user_targets.first_day.min())
        last_target_day = int(user_targets.last_day.max())
        if not settings.start and not first_target_day <= first_day <= last_target_day:
            first_day = first_target_day
        day_count = settings.days or max(1, last_target_day - first_day + 1)
        if first_day < first_target_day or first_day + day_count - 1 > last_target_day:
            raise InputError(
                f"demand covers {to_date(first_target_day)} to {to_date(last_target_day)}, but the forecast runs from "
                f"{to_date(first_day)} to {to_date(first_day + day_count - 1)}: extend it, or set forecast.start "
                "and days."
            )
    check_limit("forecast days", day_count, "set forecast.days")
    age_days = to_epoch_day(date.today()) - first_day
    if first_day - day_after_log > STALE_AFTER_DAYS:
        warnings.add(
            f"The log ends on {to_date(day_after_log - 1)}, {first_day - day_after_log} days before the forecast."
        )
    elif not settings.start and age_days > STALE_AFTER_DAYS:
        warnings.add(f"The log is stale: it ends {age_days + 1} days ago, and so the forecast starts in the past.")
    return Horizon(first_day, day_count, settings.week_start)


def _forecast_units(inputs: Inputs, horizon: Horizon) -> DailyForecast:
    settings = inputs.config.forecast
    peaks = [Event("peak", to_epoch_day(peak.start), to_epoch_day(peak.end), peak.factor) for peak in settings.peaks]
    return build_daily_forecast(
        inputs.coverage,
        horizon,
        inputs.warnings,
        holidays=settings.holidays,
        events=inputs.events,
        peaks=peaks,
        growth=settings.growth,
        model=settings.demand_model,
    )


def _spread_user_targets(
    inputs: Inputs, targets: pd.DataFrame, horizon: Horizon
) -> tuple[DailyForecast, pd.Series, pd.DataFrame]:
    """Return the forecast scaled to the user's totals, the shape that spreads them, and the totals in the horizon."""
    settings = inputs.config.forecast
    if settings.growth or settings.peaks:
        inputs.warnings.add(
            "Generated orders add up to demand, so forecast.growth and peaks only move units within its weeks or "
            "months."
        )
    targets = targets[(targets.last_day >= horizon.first) & (targets.first_day <= horizon.last)]
    # A period that the horizon cuts needs the shape of all of its days.
    first_day = int(np.min(targets.first_day.to_numpy(), initial=horizon.first))
    whole_periods = Horizon(first_day, int(np.max(targets.last_day.to_numpy(), initial=horizon.last)) - first_day + 1)
    forecast = _forecast_units(inputs, whole_periods)
    shape = pd.Series(forecast.expected_units, whole_periods.days)
    inside = slice(horizon.first - first_day, horizon.last - first_day + 1)
    units = compute_daily_units(targets, shape).to_numpy()[inside]
    own_units = forecast.expected_units[inside]
    scaled_quantiles = {
        name: units
        * np.divide(getattr(forecast, name)[inside], own_units, out=np.ones(len(units)), where=own_units > 0)
        for name in ("units_p10", "units_p90")
    }
    covariance = forecast.relative_covariance[inside, inside]
    scaled = replace(forecast, expected_units=units, relative_covariance=covariance, **scaled_quantiles)
    clipped = clip_to_horizon(targets, shape, horizon)
    # A SKU with no units stays, so that its category's units are not drawn from it.
    return scaled, shape, clipped[(clipped.units > 0) | (clipped.sku != "")]


def _select_source_lines(
    inputs: Inputs, forecast: DailyForecast, targets: pd.DataFrame, follows_season: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the logged lines to draw from, and the targets, split by last year's mix if they are to follow it."""
    order_log = inputs.order_log
    ordinary_days = list_ordinary_days(forecast)
    pool_days = select_pool_days(order_log, ordinary_days)
    sample = partial(sample_lines, order_log, inputs.catalogue, seed=inputs.config.forecast.seed)
    lines = sample(pool_days, MAX_POOL_LINES)
    if lines.empty:
        raise InputError(
            f"orders has no valid line since {to_date(pool_days[0])} to generate orders from: see rejected_rows."
        )
    line_counts = order_log.daily.groupby("day").line_count.sum().reindex(ordinary_days, fill_value=0)
    windows = find_season_windows(targets, pool_days, line_counts) if follows_season else None
    if windows is not None:
        last_year = sample(windows.all_days, MAX_LAST_YEAR_LINES)
        select_stocked = partial(_select_stocked_skus, inputs.stock, int(pool_days[-1]))
        targets, lines = apply_seasonal_mix(targets, lines, last_year, windows, select_stocked)
    regions = inputs.fc_network.zips.locations.region.astype("string[pyarrow]")
    return lines.assign(region=regions.array.take(lines.location_index.to_numpy())), targets


def _select_stocked_skus(stock: Stock | None, last_log_day: int, skus: Collection[str]) -> Collection[str]:
    """Return those of `skus` that are in the latest snapshot or arrive after it. Without an inventory, all of them."""
    if stock is None:
        return skus
    snapshot_days = stock.inventory.dates.day
    since_day = int(snapshot_days.to_numpy()[snapshot_days <= last_log_day + 1].max(initial=0))
    supply = stock.inventory.rows.unionByName(stock.receipts.rows) if stock.receipts else stock.inventory.rows
    is_supplied = (F.col("day") >= since_day) & (F.col("units") > 0) & F.col("sku").isin(list(skus))
    return supply.where(is_supplied).select("sku").distinct().toArrow()["sku"].to_pylist()


def _generate_lines(inputs: Inputs, pool: OrderPool, jobs: list[tuple[int, GenerationJob]]) -> Rows:
    """Run the jobs on the driver if they are small, and otherwise in tasks."""
    if sum(job.quotas.sum() for _, job in jobs) <= rows.MAX_LOCAL_ROWS:
        tables = [pool.generate_lines(job_number, *job) for job_number, job in enumerate(jobs)]
        return LocalRows(inputs.spark, inputs.storage, pa.concat_tables(tables))

    def run_jobs(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        for row in (row for batch in batches for row in batch.to_pylist()):
            yield pool.generate_lines(row["job_number"], *pickle.loads(row["job"]))

    job_table = pa.table({"job_number": range(len(jobs)), "job": [pickle.dumps(job) for job in jobs]})
    source = LocalRows(inputs.spark, inputs.storage, job_table).frame
    sample = replace(pool).generate_lines(0, *min(jobs, key=lambda job: job[1].quotas.sum())).slice(0, 0)
    return DistributedRows(source, inputs.storage, sample, run_jobs)
