"""Decide which of the inventory's dates count as a snapshot of which FC."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shipcast.dates import Horizon, to_date
from shipcast.errors import InputError
from shipcast.inputs.inventory import Stock
from shipcast.warning_log import WarningLog

# A date with this fraction of the largest earlier export's rows covers the network, and FCs that it omits are empty.
MIN_NETWORK_FRACTION = 0.5
# On another date, an FC with under this fraction of its earlier rows has stray rows, and no snapshot.
MIN_FC_FRACTION = 0.1
# An FC's export may be this much older than the network's when the forecast starts.
MAX_EXPORT_DELAY_DAYS = 7
MAX_LISTED_FCS = 10


@dataclass(frozen=True)
class SnapshotSchedule:
    """Epoch days.

    Attributes:
        network_days: The dates that cover the network.
        opening_days: By FC key, the date from which its stock starts. An FC without rows then starts empty.
        is_snapshot: Dates x FC keys: whether the date replaces the FC's stock.
    """

    network_days: np.ndarray
    opening_days: pd.Series
    is_snapshot: pd.DataFrame


def schedule_snapshots(stock: Stock, fcs: pd.DataFrame, horizon: Horizon, warnings: WarningLog) -> SnapshotSchedule:
    """`fcs` are those of the input `fcs`."""
    row_counts = stock.inventory.dates.pivot_table("row_count", "day", "key", "sum", 0)
    row_counts = row_counts.reindex(columns=fcs.key, fill_value=0)
    row_counts = row_counts[row_counts.any(axis=1)]
    if not (row_counts.index <= horizon.first).any():
        raise InputError(
            f"inventory has no snapshot on or before {to_date(horizon.first)}, the forecast's first day: add one, or "
            "start the forecast later."
        )
    totals = row_counts.sum(axis=1)
    covers_network = totals >= MIN_NETWORK_FRACTION * totals.cummax()
    is_stray = (row_counts > 0) & (row_counts < MIN_FC_FRACTION * row_counts.cummax())
    is_stray.loc[covers_network] = False
    if stray_count := int(row_counts[is_stray].sum().sum()):
        warnings.add(
            f"{stray_count:,} rows of inventory are ignored, since their FC has too few rows on their date for a "
            f"snapshot. The latest such date is {to_date(is_stray.index[is_stray.any(axis=1)][-1])}."
        )
    has_rows = (row_counts > 0) & ~is_stray
    network_days = totals.index[covers_network].to_numpy(int)
    network_day = int(network_days[network_days <= horizon.first][-1])
    latest_days = has_rows.loc[: horizon.first].mul(has_rows.loc[: horizon.first].index, axis=0).max()
    is_late = (latest_days > 0) & (latest_days < network_day)
    is_empty = latest_days < network_day - MAX_EXPORT_DELAY_DAYS
    is_open = (fcs.closes > horizon.first).to_numpy()
    for is_selected, consequence in (
        (is_late & ~is_empty & is_open, "so each starts from its own latest snapshot"),
        (is_late & is_empty & is_open, f"nor in the {MAX_EXPORT_DELAY_DAYS} days before, so each starts empty"),
    ):
        if is_selected.any():
            names = ", ".join(fcs.fc[is_selected.to_numpy()][:MAX_LISTED_FCS])
            warnings.add(f"inventory has no row for {names} on {to_date(network_day)}, {consequence}.")
    is_snapshot = has_rows.copy()
    is_snapshot.loc[covers_network & (totals.index > horizon.first)] = True
    return SnapshotSchedule(network_days, latest_days.mask(is_empty, network_day).astype(int), is_snapshot)
