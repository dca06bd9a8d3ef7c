"""Parse Arrow columns of dates and times into seconds since 1970 on the wall clock of the configured time zone.

No result depends on the time zone of the machine or of the Spark session.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.dates import SECONDS_PER_DAY, to_epoch_day
from shipcast.inputs.parsing import map_distinct
from shipcast.inputs.raw_types import format_as_text
from shipcast.schema.keys import clean_text

SECONDS_PER_HOUR = 3600
EXCEL_DAY_OF_1970 = 25_569
# Times outside these years are placeholders or mistakes.
FIRST_SECOND = to_epoch_day(datetime(1990, 1, 1).date()) * SECONDS_PER_DAY
LAST_SECOND = to_epoch_day(datetime(2100, 1, 1).date()) * SECONDS_PER_DAY

DAY_AND_MONTH = r"^(?:[A-Za-z]+[,.]? )?(?P<first>\d{1,2})[-/. ]+(?P<second>\d{1,2})[-/. ]+(?:\d{4}|\d{2})(?:\D|$)"
COMPACT_TIME = r"^(\d{8})[T ]?(\d\d)(\d\d)(\d\d)"
TIME_PARTS = (
    r"^(?P<date>.*?)(?:[T,\s:_-]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,:]\d+)?)?"
    r"\s*(?:(?P<half>[AP])\.?M\b\.?)?\s*(?P<zone>.*?)(?P<year> \d{4})?)?$"
)
# A time that names its zone or offset.
ZONED_TIME = r"\d:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M)? ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?| [A-Z]{1,3}T)$|^1\d{9}(\d{3})?$"

# Formats of a date's tokens, joined by "-".
YEAR_FIRST_FORMATS = ("%Y-%m-%d", "%Y-%b-%d")
NAMED_MONTH_FORMATS = ("%d-%b-%Y", "%d-%b-%y", "%b-%d-%Y", "%b-%d-%y")
DAY_FIRST_FORMATS = ("%d-%m-%Y", "%d-%m-%y")
MONTH_FIRST_FORMATS = ("%m-%d-%Y", "%m-%d-%y")
MONTH_FORMATS = ("%Y-%m", "%m-%Y", "%Y-%b", "%b-%Y", "%b-%y", "%Y%m")
IGNORED_TOKENS = re.compile(r"(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|ST|ND|RD|TH|OF")
MAX_DATE_LENGTH = 40
MAX_DATE_TOKENS = 3

# Abbreviations with one usual meaning. Those of the configured zone take precedence.
UTC_OFFSET_HOURS = {
    **dict.fromkeys(["Z", "UTC", "GMT", "WET"], 0.0),
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"AKST": -9, "AKDT": -8, "HST": -10, "ADT": -3, "NST": -3.5, "NDT": -2.5, "BRT": -3},
    **{"BST": 1, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "SAST": 2},
    **{"SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AWST": 8, "ACST": 9.5, "ACDT": 10.5},
    **{"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
GENERIC_ZONES = {"ET": "America/New_York", "CT": "America/Chicago", "MT": "America/Denver", "PT": "America/Los_Angeles"}


@dataclass(frozen=True)
class TimeFormat:
    # None keeps each time as it is written.
    timezone: str | None
    # None if it is not known. A date that could be read both ways then fails to parse.
    is_day_first: bool | None = None
    # "week" or "month" also accepts the name of such a period, and gives its first day.
    period: str | None = None


@dataclass(frozen=True)
class ParsedTimes:
    # NaN where the value is empty, a placeholder, or not a time.
    seconds: np.ndarray
    # Where the value is one that systems write for "none", such as 00000000, 1900-01-01 or 9999-12-31.
    is_placeholder: np.ndarray


def parse_times(column: pa.ChunkedArray, time_format: TimeFormat, is_date: bool = False) -> ParsedTimes:
    """With `is_date`, midnight UTC means that date, and not the evening before in a western zone."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        seconds = _to_seconds(column)
        utc_offsets = np.full(len(column), 0 if getattr(column.type, "tz", None) else np.nan)
    else:
        seconds, utc_offsets = _parse_text_times(format_as_text(column), time_format)
    is_placeholder = _is_placeholder(seconds)
    seconds = np.where(is_placeholder, np.nan, seconds)
    is_instant = ~np.isnan(utc_offsets) & (seconds >= FIRST_SECOND) & (seconds < LAST_SECOND)
    if is_date:
        is_instant &= seconds % SECONDS_PER_DAY != 0
    if time_format.timezone and is_instant.any():
        seconds[is_instant] = _to_wall_clock(seconds[is_instant] - utc_offsets[is_instant], time_format.timezone)
    return ParsedTimes(seconds, is_placeholder)


def has_instants(column: pa.ChunkedArray) -> bool:
    """Return whether the column holds instants, whose dates depend on the configured time zone."""
    if pa.types.is_timestamp(column.type):
        return column.type.tz is not None
    return bool(pc.any(pc.match_substring_regex(format_as_text(column), ZONED_TIME)).as_py())


def _to_floats(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False).copy()


def _to_seconds(times: pa.ChunkedArray) -> np.ndarray:
    microseconds = times.cast(pa.timestamp("us", getattr(times.type, "tz", None)), safe=False).cast(pa.int64())
    return _to_floats(pc.divide(microseconds, 10**6))


def _to_wall_clock(utc_seconds: np.ndarray, timezone: str) -> np.ndarray:
    instants = pd.DatetimeIndex(utc_seconds.astype(np.int64).astype("datetime64[s]"), tz="UTC")
    return instants.tz_convert(timezone).tz_localize(None).as_unit("s").asi8


def _is_placeholder(seconds: np.ndarray) -> np.ndarray:
    """Find dates up to 1901, the epochs of spreadsheets and Unix, and the turn of a year far in the future."""
    is_placeholder = np.zeros(len(seconds), bool)
    # Spreadsheets widen 12/31/99 and 01/01/00 to the turn of 2000.
    is_remote = (seconds < 31 * 365 * SECONDS_PER_DAY) | (seconds > 69 * 365 * SECONDS_PER_DAY)
    days = (seconds[is_remote] // SECONDS_PER_DAY).astype(np.int64).astype("datetime64[D]")
    next_years = (days + 1).astype("datetime64[Y]")
    year = next_years.astype(int) + 1970
    is_turn_of_year = (days + 1 - next_years).astype(int) <= 1
    is_placeholder[is_remote] = (year <= 1901) | (year >= 9000) | (is_turn_of_year & ((year <= 1970) | (year >= 2000)))
    return is_placeholder


def _parse_text_times(text: pa.ChunkedArray, time_format: TimeFormat) -> tuple[np.ndarray, np.ndarray]:
    """Return the seconds on the clock as written, and that clock's offset from UTC in seconds, or NaN without one."""
    with suppress(pa.ArrowInvalid):
        return _to_seconds(text.cast(pa.timestamp("us"))), np.full(len(text), np.nan)
    encoded = text.combine_chunks().dictionary_encode()
    distinct_text = pc.utf8_upper(encoded.dictionary)
    distinct_text = pc.replace_substring_regex(distinct_text, r"\p{Cf}", "")
    distinct_text = pc.utf8_trim(pc.replace_substring_regex(distinct_text, r"[\p{Z}\s]+(AT )?", " "), " '")
    seconds, utc_offsets = _parse_date_and_clock(distinct_text, time_format)

    is_number = pc.match_substring_regex(distinct_text, r"^\d+([.,]\d*)?(E\+?\d\d?)?$")
    numbers = _to_floats(pc.if_else(is_number, pc.replace_substring(distinct_text, ",", "."), None))
    is_serial = (numbers >= 20_000) & (numbers <= 80_000) | np.isin(numbers, [0, 1, 2_958_465])
    seconds[is_serial] = np.round((numbers[is_serial] - EXCEL_DAY_OF_1970) * SECONDS_PER_DAY)
    for ticks_per_second in (1, 1000):
        is_unix_time = (numbers >= 1e9 * ticks_per_second) & (numbers <= 4e9 * ticks_per_second)
        seconds[is_unix_time] = numbers[is_unix_time] // ticks_per_second
        utc_offsets[is_unix_time] = 0

    indexes = encoded.indices.fill_null(len(distinct_text)).to_numpy()
    return np.append(seconds, np.nan)[indexes], np.append(utc_offsets, np.nan)[indexes]


def _parse_date_and_clock(text: pa.Array, time_format: TimeFormat) -> tuple[np.ndarray, np.ndarray]:
    parts = pc.extract_regex(pc.replace_substring_regex(text, COMPACT_TIME, r"\1 \2:\3:\4"), TIME_PARTS)
    date_text = pa.chunked_array([pc.binary_join_element_wise(parts.field("date"), parts.field("year"), "")])
    days = _to_floats(map_distinct(date_text, lambda value: _parse_date(value, time_format), pa.float64()))
    hours, minutes, seconds = (
        _to_floats(pc.utf8_lpad(parts.field(name), 1, "0")) for name in ("hour", "minute", "second")
    )
    is_valid_clock = (hours * 60 + minutes <= 24 * 60) & (minutes < 60) & (seconds <= 60)
    for half, added_hours in (("A", 0), ("P", 12)):
        is_half = pc.equal(parts.field("half"), half).to_numpy(zero_copy_only=False) & (hours <= 12)
        hours[is_half] = hours[is_half] % 12 + added_hours
    clock_seconds = np.where(is_valid_clock, hours * SECONDS_PER_HOUR + minutes * 60 + seconds, np.nan)
    written_seconds = days * SECONDS_PER_DAY + clock_seconds

    utc_offsets = np.full(len(text), np.nan)
    zones = parts.field("zone").dictionary_encode()
    for zone_index, zone in enumerate(zones.dictionary.to_pylist()):
        if zone:
            in_zone = zones.indices.to_numpy() == zone_index
            utc_offsets[in_zone] = _find_utc_offsets(zone, written_seconds[in_zone], time_format.timezone or "UTC")
            written_seconds[in_zone & np.isnan(utc_offsets)] = np.nan
    return written_seconds, utc_offsets


def _parse_date(text: str, time_format: TimeFormat) -> float | None:
    """Return the epoch day."""
    if len(text) > MAX_DATE_LENGTH:
        return None
    if re.fullmatch(r"[0\W]*[0/.][0\W]*|9{2,4}\W?99\W?9{2,4}", text):
        return to_epoch_day(datetime.min.date())
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)(\.0)?$", r"\1-\2-\3", clean_text(text))
    tokens = [token for token in re.findall(r"\d+|[A-Z]+", text) if not IGNORED_TOKENS.fullmatch(token)]
    if len(tokens) > MAX_DATE_TOKENS or not any(token.isdigit() for token in tokens):
        return None
    joined = "-".join(token if token.isdigit() else token[:3] for token in tokens)
    if time_format.period == "week" and "-W-" in joined:
        return _apply_formats(f"{joined}-1", ("%G-W-%V-%u",))
    if len(tokens) < MAX_DATE_TOKENS:
        return _apply_formats(joined, MONTH_FORMATS) if time_format.period == "month" else None
    if not re.match(DAY_AND_MONTH, joined):
        return _apply_formats(joined, YEAR_FIRST_FORMATS + NAMED_MONTH_FORMATS)
    day_first = _apply_formats(joined, DAY_FIRST_FORMATS)
    month_first = _apply_formats(joined, MONTH_FIRST_FORMATS)
    if time_format.is_day_first is None:
        readings = {day_first, month_first} - {None}
        return readings.pop() if len(readings) == 1 else None
    return day_first if time_format.is_day_first else month_first


def _apply_formats(text: str, formats: tuple[str, ...]) -> int | None:
    for date_format in formats:
        with suppress(ValueError):
            return to_epoch_day(datetime.strptime(text, date_format).date())
    return None


def _find_utc_offsets(zone: str, written_seconds: np.ndarray, timezone: str) -> np.ndarray | float:
    """Return the offset in seconds of an offset's text, an abbreviation or a zone's name. NaN if it is none of them."""
    if offset := re.match(r"(?:UTC|GMT)? ?([+-])(\d\d?):?(\d\d)?(?!\d)", zone):
        magnitude = int(offset[2]) * SECONDS_PER_HOUR + int(offset[3] or 0) * 60
        return magnitude if offset[1] == "+" else -magnitude
    name = zone.strip("()[]")
    offset_hours = UTC_OFFSET_HOURS | _list_abbreviations(timezone)
    if name in offset_hours:
        return offset_hours[name] * SECONDS_PER_HOUR
    if name not in _list_zone_names():
        return np.nan
    hours, hour_indexes = np.unique(
        np.nan_to_num(written_seconds).clip(0, LAST_SECOND) // SECONDS_PER_HOUR, return_inverse=True
    )
    clocks = pd.to_datetime(hours, unit="h").to_pydatetime()
    zone_info = ZoneInfo(_list_zone_names()[name])
    return pd.to_timedelta([zone_info.utcoffset(clock) for clock in clocks]).total_seconds().to_numpy()[hour_indexes]


@cache
def _list_zone_names() -> dict[str, str]:
    return {name.upper(): name for name in available_timezones()} | GENERIC_ZONES


@cache
def _list_abbreviations(timezone: str) -> dict[str, float]:
    """Return the hours from UTC of the zone's winter and summer abbreviations."""
    times = (pd.Timestamp(2025, month, 15, tzinfo=ZoneInfo(timezone)) for month in (1, 7))
    return {time.tzname(): time.utcoffset().total_seconds() / SECONDS_PER_HOUR for time in times}
