"""Find postcodes on the map, however they are written."""

import re
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import zipcodes

from shipcast.inputs.parsing import map_distinct, parse_text
from shipcast.inputs.raw_types import to_raw_column
from shipcast.inputs.tables import InputTable
from shipcast.inputs.validation import reject_rows
from shipcast.inputs.validator import InputValidator
from shipcast.schema.limits import check_limit

UNKNOWN_LOCATION = -1
US_ZIP_LENGTH = 5
# A table with this many zips lists nearly all of a country's.
MIN_COMPLETE_ZIP_COUNT = 30_000
# Full British, Canadian and Dutch postcodes without their space. A group holds the part before it.
UNSPACED_POSTCODE = re.compile(r"([A-Z]{1,2}\d[A-Z\d]?)\d[A-Z]{2}|([A-Z]\d[A-Z])\d[A-Z]\d|(\d{4})[A-Z]{2}")
MAX_OUTWARD_CODE_LENGTH = 4


@dataclass(frozen=True)
class ZipTable:
    """`locations` has a row for each zip, then one for the centroid of each zip3, a zip's first three characters."""

    locations: pd.DataFrame
    zips: pd.Index
    zip3s: pd.Index
    # The length of a zip where all are numbers, which lose their leading zeros in spreadsheets. Otherwise 0.
    digit_count: int
    # The length of the shortest zip as the table writes it.
    min_length: int
    is_us: bool

    @classmethod
    def from_rows(cls, rows: pd.DataFrame) -> "ZipTable":
        """Build the table from rows of zip, lat, lon and region."""
        keys = rows.zip.str.upper().str.replace(r"[\W_]", "", regex=True)
        is_numeric = keys.str.isdigit().mean() > 0.99
        digit_count = int(keys.str.len().quantile(0.999, "higher")) if is_numeric else 0
        is_in_us = rows.lat.between(17, 72) & rows.lon.between(-180, -64)
        if is_in_us.all() and digit_count in (3, 4):
            digit_count = US_ZIP_LENGTH
        zips = _compute_centroids(rows, keys.str.zfill(digit_count))
        zips["zip3"] = zips.index.str[:3]
        zip3s = _compute_centroids(zips, zips.zip3)
        zip3s["zip3"] = zip3s.index
        locations = pd.concat([zips, zip3s], ignore_index=True)
        centroids = zip3s.loc[locations.zip3]
        return cls(
            locations=locations.assign(centre_lat=centroids.lat.to_numpy(), centre_lon=centroids.lon.to_numpy()),
            zips=zips.index,
            zip3s=zip3s.index,
            digit_count=digit_count,
            min_length=int(keys.str.len().min()),
            is_us=digit_count == US_ZIP_LENGTH and is_in_us.mean() > 0.9,
        )

    def locate(self, postcodes: pd.Series | pa.ChunkedArray) -> np.ndarray:
        """Return each postcode's row of `locations`, its zip3's row if it is not listed, or UNKNOWN_LOCATION."""
        if isinstance(postcodes, pd.Series):
            postcodes = parse_text(to_raw_column(postcodes))
        indexes = pc.index_in(postcodes, self._arrow_zips)
        unlisted = pc.if_else(indexes.is_null(), postcodes, None)
        indexes = pc.coalesce(indexes, map_distinct(unlisted, self._locate_unlisted, pa.int32()))
        return indexes.fill_null(UNKNOWN_LOCATION).to_numpy()

    @cached_property
    def _arrow_zips(self) -> pa.Array:
        return pa.array(self.zips, pa.string())

    @cached_property
    def _has_outward_codes(self) -> bool:
        return bool(self.zips.str.len().max() <= MAX_OUTWARD_CODE_LENGTH)

    def _locate_unlisted(self, postcode: str) -> int:
        postcode = postcode.upper()
        keys, zip3 = self._parse_numeric(postcode) if self.digit_count else self._parse_alphanumeric(postcode)
        for key in keys:
            if key in self.zips:
                return int(self.zips.get_loc(key))
        return len(self.zips) + int(self.zip3s.get_loc(zip3)) if zip3 in self.zip3s else UNKNOWN_LOCATION

    def _parse_alphanumeric(self, postcode: str) -> tuple[list[str], str | None]:
        """Return the keys under which the postcode may be listed, the most exact first, and its zip3."""
        whole, prefix = _split_postcode(postcode)
        return [whole, prefix], (prefix if self._has_outward_codes else whole)[:3]

    def _parse_numeric(self, postcode: str) -> tuple[list[str], str | None]:
        """Restore lost zeros, and cut an extension such as that of ZIP+4. The zip3 is None if it would be a guess."""
        whole, prefix = _split_postcode(postcode)
        length = self.digit_count
        if self.is_us:
            match = re.fullmatch(r"(\d{1,5})-?|(\d{3,5})(?: ?[-+\u2013] ?| )?\d{4}", postcode)
            digits = (match[1] or match[2]) if match else ""
        elif whole.isdigit() and len(whole) > length:
            digits = prefix if len(prefix) <= length else whole.zfill(length + 3)[:length]
        else:
            digits = whole if whole.isdigit() else prefix
        if not digits.isdigit() or len(digits) < min(self.min_length, length - 2):
            return [whole], None
        key = digits.zfill(length)
        # Short keys are store numbers, which say nothing about their neighbours. And four digits that are not in a
        # complete table are more likely a foreign postcode than an unlisted zip without its zero.
        is_guess = self.min_length < length - 2 or (len(digits) < length and len(self.zips) > MIN_COMPLETE_ZIP_COUNT)
        return [key], None if is_guess else key[:3]


def _split_postcode(postcode: str) -> tuple[str, str]:
    """Return the postcode without punctuation, and the part before its space or dash."""
    parts = re.findall(r"[^\W_]+", postcode) or [""]
    whole = "".join(parts)
    unspaced = UNSPACED_POSTCODE.fullmatch(whole)
    return whole, unspaced[unspaced.lastindex or 0] if unspaced else parts[0]


def read_zips(table: InputTable | None, validator: InputValidator) -> ZipTable:
    """Return the US zips if there is no `zips` input."""
    if table is None:
        return load_us_zips()
    points = validator.collect_valid_rows(table.transform(_reject_null_island))
    check_limit("zips", len(points))
    return ZipTable.from_rows(points.sort_values(["zip", "region"]))


def _reject_null_island(table: pa.Table) -> pa.Table:
    return reject_rows(table, pc.and_(pc.equal(table["lat"], 0), pc.equal(table["lon"], 0)), "lat and lon are both 0")


@cache
def load_us_zips() -> ZipTable:
    listed = pd.DataFrame(zipcodes.list_all(), columns=["zip_code", "lat", "long"])
    zips = listed.rename(columns={"zip_code": "zip", "long": "lon"}).astype({"lat": float, "lon": float})
    return ZipTable.from_rows(zips[(zips.lat != 0) | (zips.lon != 0)].assign(region=None))


def _compute_centroids(rows: pd.DataFrame, keys: pd.Series) -> pd.DataFrame:
    groups = rows[keys != ""].groupby(keys.rename(None))
    return groups[["lat", "lon"]].median().assign(region=groups.region.first())
