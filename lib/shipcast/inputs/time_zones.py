"""Detect a log of instants whose days the configured time zone would cut in the middle of trading."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import zipcodes

from shipcast.errors import ConfigError
from shipcast.inputs.fcs import FcNetwork
from shipcast.inputs.rows import Rows
from shipcast.inputs.time_parsing import SECONDS_PER_HOUR
from shipcast.warning_log import WarningLog

DEGREES_PER_HOUR = 15
# A day that ends this close to midnight on the FCs' clocks is near enough.
MAX_OFFSET_HOURS = 2.5
# The hours of the night that have the fewest orders, on a local clock.
NIGHT_HOURS = np.arange(1, 7)
MIN_LINE_COUNT = 500
# The local night is evident if it has under this fraction of the orders that UTC's night has.
MAX_NIGHT_RATIO = 0.5


@dataclass(frozen=True)
class LocalZone:
    name: str
    utc_offset_hours: float


def find_local_zone(fc_network: FcNetwork) -> LocalZone:
    """Return the time zone of the median FC in the US, and elsewhere the whole hours of its longitude."""
    fc = fc_network.fcs.sort_values("lon").iloc[(len(fc_network.fcs) - 1) // 2]
    zips = fc_network.zips
    if zips.is_us:
        listed = zips.locations.iloc[: len(zips.zips)]
        nearest_zip = zips.zips[int(np.hypot(listed.lat - fc.lat, listed.lon - fc.lon).argmin())]
        names = [match["timezone"] for match in zipcodes.matching(nearest_zip) if match["timezone"]]
        if names:
            offset = pd.Timestamp(2025, 1, 15, tzinfo=ZoneInfo(names[0])).utcoffset()
            return LocalZone(names[0], offset.total_seconds() / SECONDS_PER_HOUR)
    offset_hours = round(fc.lon / DEGREES_PER_HOUR)
    # The signs of these names are the reverse of the offsets.
    return LocalZone(f"Etc/GMT{-offset_hours:+d}", offset_hours)


def validate_default_zone(log_rows: Rows, fc_network: FcNetwork, is_explicit: bool, warnings: WarningLog) -> None:
    """Check a log of instants that is read in UTC. Raise if its hours show that its days are local ones.

    A Spark TIMESTAMP column often holds local clock times, for which UTC is right, so the type alone proves nothing.
    """
    zone = find_local_zone(fc_network)
    if abs(zone.utc_offset_hours) <= MAX_OFFSET_HOURS:
        return
    hours = pc.divide(log_rows.sample["second_of_day"].drop_null(), pa.scalar(SECONDS_PER_HOUR, pa.int32()))
    line_counts = np.bincount(hours.to_numpy(), minlength=24)
    utc_night_count = line_counts[NIGHT_HOURS].sum()
    local_night_count = line_counts[(NIGHT_HOURS - round(zone.utc_offset_hours)) % 24].sum()
    has_profile = line_counts.sum() >= MIN_LINE_COUNT and line_counts.max() < line_counts.sum() / 2
    if has_profile and utc_night_count < MAX_NIGHT_RATIO * local_night_count:
        return
    message = (
        f"order_time holds instants, and timezone is UTC, so each day ends at {zone.utc_offset_hours % 24:02.0f}:00 on "
        f'the FCs\' clocks: set timezone to theirs, such as "{zone.name}", or to "Etc/UTC" to keep UTC days.'
    )
    if has_profile and local_night_count < MAX_NIGHT_RATIO * utc_night_count and not is_explicit:
        raise ConfigError(message)
    warnings.add(message)
