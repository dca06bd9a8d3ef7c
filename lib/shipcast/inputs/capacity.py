"""Each FC's capacity on each day."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shipcast.dates import Horizon, to_date
from shipcast.errors import InputError
from shipcast.inputs.fcs import is_open, validate_fc_keys


def deduplicate_fc_days(
    input_name: str, rows: pd.DataFrame, values: list[str], fc_keys: Collection[str]
) -> pd.DataFrame:
    """Return the `values` of a table with one row for each FC and day, indexed by date and FC key."""
    validate_fc_keys(input_name, rows, fc_keys)
    rows = rows.astype({"date": int}).drop_duplicates(["date", "fc", *values])
    conflicts = rows[rows.duplicated(["date", "fc"])]
    if len(conflicts):
        row = conflicts.iloc[0]
        raise InputError(f"{input_name} has two different rows for {row.fc_name} on {to_date(row.date)}: keep one.")
    return rows.set_index(["date", "fc"])[values].astype(float)


@dataclass(frozen=True)
class CapacityCalendar:
    """The `capacity` input, with a row for each date and a column for each FC key."""

    units: pd.DataFrame

    @classmethod
    def from_rows(cls, rows: pd.DataFrame, fc_keys: Collection[str]) -> "CapacityCalendar":
        return cls(deduplicate_fc_days("capacity", rows, ["units"], fc_keys).units.unstack())

    def get_capacity(self, fcs: pd.DataFrame, horizon: Horizon) -> np.ndarray:
        """Return units, shape (days, fcs): 0 when the FC is closed, and infinite when it has no limit."""
        overrides = self.get_overrides(fcs, horizon)
        return np.where(is_open(fcs, horizon.days), np.where(np.isnan(overrides), fcs.daily_capacity, overrides), 0)

    def get_overrides(self, fcs: pd.DataFrame, horizon: Horizon) -> np.ndarray:
        """Return units, shape (days, fcs), and NaN where the input has no row."""
        return self.units.reindex(index=horizon.days, columns=fcs.key).to_numpy(float)
