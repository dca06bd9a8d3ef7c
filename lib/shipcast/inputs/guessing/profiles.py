"""What each column's values show: dates, zips, quantities, and keys that join across tables."""

from dataclasses import dataclass, field
from itertools import permutations

import numpy as np
import pandas as pd
import pyarrow as pa

from shipcast.inputs.guessing.names import matches_header
from shipcast.inputs.parsing import parse_keys, parse_numbers, parse_text
from shipcast.inputs.time_parsing import FIRST_SECOND, LAST_SECOND, TimeFormat, parse_times
from shipcast.inputs.zips import ZipTable
from shipcast.schema.limits import LIMITS

# The fraction of a column's values that must agree.
MIN_FRACTION = 0.8
# Two samples of one catalogue share at least this fraction of their lines' SKUs.
MIN_SKU_OVERLAP = 0.3
# An order has few lines, so its id is distinct in at least this fraction of the rows.
MIN_ORDER_ID_FRACTION = 0.03
# Joins between numbers below this, such as quantities and line numbers, are chance.
MIN_NUMERIC_KEY = 100


@dataclass
class ColumnProfile:
    name: str
    # The keys of the values that are not empty.
    keys: pd.Series
    # Among "date", "number", "count", "zip", "id", "fc" and "sku".
    roles: set[str] = field(default_factory=set)
    # Of the values as dates, or as numbers.
    median: float = np.nan
    # Whether any values are dates at all. An Excel serial number is one only under a date's name.
    can_be_date: bool = False

    @property
    def is_unique(self) -> bool:
        return len(self.keys) > 0 and self.keys.nunique() >= MIN_FRACTION * len(self.keys)

    def measure_containment(self, other: "ColumnProfile") -> float:
        """Return the fraction of this column's values that `other` has."""
        return float(self.keys.isin(other.keys).mean()) if len(self.keys) else 0.0


def profile_column(name: str, values: pa.ChunkedArray, zips: ZipTable) -> ColumnProfile:
    text = parse_text(values).drop_null()
    profile = ColumnProfile(name, parse_keys(text).to_pandas())
    if not len(text):
        return profile
    readings = [parse_times(text, TimeFormat(None, is_day_first)) for is_day_first in (False, True)]
    times = max(readings, key=lambda reading: np.isfinite(reading.seconds).sum())
    is_time = (times.seconds >= FIRST_SECOND) & (times.seconds <= LAST_SECOND)
    numbers = parse_numbers(text, ".").to_numpy(zero_copy_only=False)
    numbers = numbers[np.isfinite(numbers)]
    is_numeric = len(numbers) >= MIN_FRACTION * len(text)
    profile.can_be_date = bool(is_time.any() or times.is_placeholder.all())
    location_indexes = zips.locate(text)
    is_zip = (location_indexes >= 0) & (location_indexes < len(zips.zips))

    is_compact_date = is_numeric and 19_900_101 <= numbers.max() <= 99_991_231
    if (
        is_time.any()
        and (is_time | times.is_placeholder).mean() >= MIN_FRACTION
        and (is_compact_date or not is_numeric)
    ):
        profile.roles.add("date")
        profile.median = float(np.median(times.seconds[is_time]))
        return profile
    if is_numeric:
        profile.roles.add("number")
        profile.median = float(np.median(numbers))
        if (numbers == np.round(numbers)).all():
            profile.roles.add("count")
    if is_zip.mean() >= MIN_FRACTION and _is_spread_out(location_indexes[is_zip], zips):
        profile.roles.add("zip")
    elif profile.keys.nunique() >= max(MIN_ORDER_ID_FRACTION * len(text), 2) and not _is_measure(profile):
        profile.roles.add("id")
    return profile


def _is_spread_out(location_indexes: np.ndarray, zips: ZipTable) -> bool:
    """Tell zips from consecutive numbers, such as order ids, which can all be zips of one area by chance."""
    return len(set(location_indexes)) == 1 or zips.locations.zip3.take(location_indexes).str[:2].nunique() > 1


def _is_measure(profile: ColumnProfile) -> bool:
    return "number" in profile.roles and ("count" not in profile.roles or profile.median < MIN_NUMERIC_KEY)


def mark_joins(tables: list[list[ColumnProfile]]) -> None:
    """Add the roles "fc" and "sku" to the columns whose values join across tables."""
    for table, other_table in permutations(tables, 2):
        for key, column in _pair_key_columns(table, other_table):
            if _could_be_fcs(table) and key.is_unique and column.measure_containment(key) >= MIN_FRACTION:
                is_named = matches_header(key.name, "fcs", "fc") and matches_header(column.name, "orders", "fc")
                if not column.is_unique and (is_named or not _is_measure(key)):
                    key.roles.add("fc")
                    column.roles.add("fc")
    for table, other_table in permutations(tables, 2):
        for key, column in _pair_key_columns(table, other_table):
            is_candidate = "fc" not in key.roles | column.roles and key.keys.nunique() > 2 and not _is_measure(key)
            if is_candidate and column.measure_containment(key) >= MIN_SKU_OVERLAP:
                key.roles.add("sku")
                column.roles.add("sku")


def _could_be_fcs(table: list[ColumnProfile]) -> bool:
    has_location = any(
        "zip" in column.roles or any(matches_header(column.name, "fcs", name) for name in ("zip", "lat"))
        for column in table
    )
    return has_location and max(len(column.keys) for column in table) <= LIMITS["FCs"]


def _pair_key_columns(
    table: list[ColumnProfile], other_table: list[ColumnProfile]
) -> list[tuple[ColumnProfile, ColumnProfile]]:
    def list_key_columns(columns: list[ColumnProfile]) -> list[ColumnProfile]:
        return [column for column in columns if len(column.keys) and not column.roles & {"date", "zip"}]

    return [(key, column) for key in list_key_columns(table) for column in list_key_columns(other_table)]
