"""Validate a table of shipments, past or future, and make one row of each order's lines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from shipcast.dates import SECONDS_PER_DAY, to_epoch_day
from shipcast.engine.hashing import hash_columns
from shipcast.errors import ConfigError, InputError, suggestion
from shipcast.inputs.aggregation import Aggregation, Measures
from shipcast.inputs.batches import encode_keys, set_columns
from shipcast.inputs.parsing import find_display_names
from shipcast.inputs.rows import Rows
from shipcast.inputs.tables import InputTable
from shipcast.inputs.validation import REASON, reject_rows
from shipcast.inputs.validator import InputValidator
from shipcast.schema.keys import normalize_keys
from shipcast.schema.limits import check_limit

# Tasks import this module, and these would load pydantic.
if TYPE_CHECKING:
    from shipcast.config.delivery import DeliveryFeatures, DeliverySettings

SAMPLING_MODULUS = 2**40


@dataclass(frozen=True)
class ShipmentRows:
    # order_id, time, mode, promise, profit, fc, zip, ship_option, and text_N and number_N for each feature. The log's
    # also have day, days (null until delivered) and cost.
    lines: Rows
    features: DeliveryFeatures
    is_log: bool
    count: int
    # By day: `row_count`, and the sum and count of each number_N.
    daily: pd.DataFrame
    # Each mode's display name, by its key.
    modes: dict[str, str]
    available_columns: frozenset[str]
    last_day: int

    def combine_lines(self, lines: Rows) -> Rows:
        """Return a row for each order, or in a log each parcel, with its count of `lines`. `lines` has whole orders."""
        if not self.is_log and lines.count_distinct("order_id", self.count) == self.count:
            return lines.transform(_count_single_lines)
        columns = {"mode": F.min("mode"), "promise": F.max("promise"), "profit": F.sum("profit"), "fc": F.min("fc")}
        keys: list[Column | str] = ["order_id"]
        if self.is_log:
            columns |= {"days": F.when(F.count("days") == F.count("*"), F.max("days")), "cost": F.sum("cost")}
            # An id may be used again, and an order may leave in several parcels.
            keys += ["day", F.col("mode").alias("_mode"), F.col("fc").alias("_fc")]
        return lines.query(lambda frame: combine_order_lines(frame, keys, self.features, columns))


def sample_orders(fraction: float, seeds: Sequence[int], lines: pa.Table) -> pa.Table:
    """Keep the lines of `fraction` of the orders, by a hash of their id and `seeds`."""
    hashes = hash_columns(lines["order_id"], *(np.full(len(lines), seed).astype(np.int32) for seed in seeds))
    return lines.filter(hashes % SAMPLING_MODULUS < fraction * SAMPLING_MODULUS)


def _count_single_lines(lines: pa.Table) -> pa.Table:
    return lines.append_column("lines", [np.ones(len(lines), np.int64)])


def _select_line_columns(names: list[str], lines: pa.Table) -> pa.Table:
    return set_columns(lines.select(names), {"time": lines["order_time"], "days": lines["delivery_days"]})


def read_shipments(
    table: InputTable,
    settings: DeliverySettings,
    validator: InputValidator,
    to_score: bool = False,
    pooled: list[str] | None = None,
) -> ShipmentRows:
    """`pooled` names the numbers to sum by day, where a model has settled which features are numbers."""
    needs_promise = not (to_score and settings.own_promise)
    _validate_promise_columns(table, settings, needs_promise)
    numbers = [f"number_{index}" for index in range(len(settings.features.listed))] if pooled is None else pooled
    promises = dict(zip(normalize_keys(settings.promise), settings.promise.values(), strict=True))
    encode = partial(_encode_shipments, promise_by_mode=promises, needs_promise=needs_promise, numbers=numbers)
    measures: Measures = {
        f"{function}_{number}": (f"log_{number}", function) for function in ("sum", "count") for number in numbers
    }
    by_day = Aggregation([REASON, "day", "mode", "mode_name"], {"last_day": ("last_day", "max"), **measures})
    table = table.transform(encode).materialize([by_day])
    rows = validator.validate_table(table)
    groups = table.aggregate(by_day)
    groups = groups[groups[REASON].isna()].astype({"day": int})
    modes = find_display_names(groups, "mode", "mode_name")
    check_limit("modes", len(modes), f"check that mode in {table.name} is a shipping mode")
    last_day = int(groups.last_day.max())
    if table.name == "shipments":
        for mode in sorted({*promises, *normalize_keys(settings.ship_options)} - modes.keys()):
            validator.warnings.add(f"[delivery] names the mode {mode}{suggestion(mode, modes)}, which shipments lacks.")
        if settings.as_of and to_epoch_day(settings.as_of) < last_day:
            raise ConfigError(
                f"delivery.as_of is {settings.as_of}, but shipments has later dates: correct or remove it."
            )

    names = [
        "order_id",
        "day",
        "mode",
        "promise",
        "profit",
        "fc",
        "zip",
        "ship_option",
        *([] if to_score else ["cost"]),
    ]
    names += [f"{kind}_{index}" for index in range(len(settings.features.listed)) for kind in ("text", "number")]
    return ShipmentRows(
        lines=rows.transform(partial(_select_line_columns, names)),
        features=settings.features,
        is_log=not to_score,
        count=int(groups.row_count.sum()),
        daily=groups.groupby("day")[["row_count", *measures]].sum(),
        modes=modes,
        available_columns=table.available_columns,
        last_day=to_epoch_day(settings.as_of) if settings.as_of else last_day,
    )


def _validate_promise_columns(table: InputTable, settings: DeliverySettings, needs_promise: bool) -> None:
    if table.available_columns & {"promised_days", "promised_time"}:
        return
    if needs_promise and not settings.promise:
        raise InputError(
            f"{table.name} has no promised_days or promised_time: add one, or days by mode in [delivery.promise]."
        )
    if "mode" not in table.available_columns and not settings.own_promise:
        raise InputError(f"{table.name} has no promise, and no mode to look one up by: add promised_days.")


def _encode_shipments(
    table: pa.Table, promise_by_mode: dict[str, int], needs_promise: bool, numbers: list[str]
) -> pa.Table:
    """Add whole days, counted from the order's date, and each number's signed logarithm."""

    def get_floats(name: str) -> np.ndarray:
        return table[name].to_numpy().astype(float) if name in table.column_names else np.full(len(table), np.nan)

    order_days = get_floats("order_time") // SECONDS_PER_DAY

    def count_days(days_column: str, time_column: str) -> np.ndarray:
        days = np.ceil(get_floats(days_column))
        return np.where(np.isnan(days), get_floats(time_column) // SECONDS_PER_DAY - order_days, days)

    mode_promises = np.array([*promise_by_mode.values(), np.nan])[encode_keys(table["mode"], list(promise_by_mode))]
    promises = count_days("promised_days", "promised_time")
    promises = np.where(np.isnan(promises), mode_promises, promises)
    delivery_days = count_days("days", "delivered_time")
    table = reject_rows(table, delivery_days < 0, "delivered before it was ordered")
    table = reject_rows(table, promises < 0, "promised before it was ordered")
    table = reject_rows(table, np.isnan(promises) & needs_promise, "no promise, here or in delivery.promise")
    days = {
        "day": order_days,
        "promise": promises,
        "delivery_days": delivery_days,
        "last_day": order_days + np.nan_to_num(delivery_days),
    }
    logarithms = {f"log_{name}": np.sign(get_floats(name)) * np.log1p(np.abs(get_floats(name))) for name in numbers}
    columns = {name: pa.array(values, from_pandas=True).cast(pa.int32()) for name, values in days.items()}
    return set_columns(
        table, columns | {name: pa.array(values, from_pandas=True) for name, values in logarithms.items()}
    )


def combine_order_lines(
    lines: DataFrame, keys: Sequence[Column | str], features: DeliveryFeatures, aggregations: dict[str, Column]
) -> DataFrame:
    """`aggregations` combine the columns beside the features."""
    aggregations = aggregations | {name: F.min(name) for name in ("time", "zip", "ship_option")}
    for index, (group, _) in enumerate(features.listed):
        aggregations[f"text_{index}"] = F.min(f"text_{index}")
        aggregations[f"number_{index}"] = (F.sum if group == "product" else F.mean)(f"number_{index}")
    columns = [aggregation.alias(name) for name, aggregation in aggregations.items()]
    return lines.groupBy(*keys).agg(*columns, F.count("*").alias("lines")).select("order_id", *aggregations, "lines")
