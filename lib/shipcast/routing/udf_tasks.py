"""Compute the SQL function on a batch of Arrow rows. Tasks run this, without torch."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.dates import SECONDS_PER_DAY, Horizon
from shipcast.engine.candidates import Exclusion, find_exclusions, is_accepting_orders
from shipcast.engine.eligibility import EligibilityTable
from shipcast.engine.hashing import hash_columns
from shipcast.errors import InputError
from shipcast.inputs.batches import encode_keys, set_columns, to_mask
from shipcast.inputs.capacity import CapacityCalendar
from shipcast.inputs.fcs import is_open
from shipcast.inputs.parsing import parse_flags, parse_keys, parse_numbers, parse_text
from shipcast.inputs.raw_types import normalize_table
from shipcast.inputs.time_parsing import TimeFormat, parse_times
from shipcast.inputs.zips import ZipTable
from shipcast_models.inference.candidates import Candidates
from shipcast_models.inference.line_encoder import SIZES, LineEncoder
from shipcast_models.inference.probabilities import compute_probabilities
from shipcast_models.inference.weights import ScoringWeights

CELLS_PER_CHUNK = 2_000_000
OPTIONAL_COLUMNS = ["units", "hazmat", "sku", "category", "ship_option", *SIZES]
RESULT_TYPE = pa.map_(pa.string(), pa.float64())


@dataclass(frozen=True)
class ProbabilityFunction:
    """`day_scores` has shape (days of `scored_days`, fcs). Other days take the nearest of those."""

    weights: ScoringWeights
    line_encoder: LineEncoder
    ship_options: list[str]
    required_columns: frozenset[str]
    zips: ZipTable
    fcs: pd.DataFrame
    capacity: CapacityCalendar
    can_wait: bool
    eligibility: EligibilityTable
    timezone: str
    scored_days: Horizon
    day_scores: np.ndarray

    def __call__(self, lines: pa.Table) -> pa.Array:
        """Return a map of FC to probability for each line, or null if its zip or time is unknown."""
        lines = lines.rename_columns([name.lower() for name in lines.column_names])
        if missing := self.required_columns - set(lines.column_names):
            raise InputError(
                f"fc_probabilities needs {', '.join(sorted(missing))} in its struct, as the model was trained on."
            )
        absent_names = set(OPTIONAL_COLUMNS) - set(lines.column_names)
        lines = set_columns(lines, dict.fromkeys(absent_names, pa.nulls(len(lines), pa.string())))
        step = max(1, CELLS_PER_CHUNK // len(self.fcs))
        chunks = [self._score_lines(lines.slice(start, step)) for start in range(0, len(lines), step)]
        return pa.concat_arrays([pa.array([], RESULT_TYPE), *chunks])

    def _score_lines(self, lines: pa.Table) -> pa.Array:
        raw = normalize_table(lines.select(["zip", "order_time", *OPTIONAL_COLUMNS]))
        times = lines["order_time"]
        # Spark passes a TIMESTAMP in the session's zone, in which it also shows it.
        times = pc.local_timestamp(times) if getattr(times.type, "tz", None) else raw["order_time"]
        seconds = parse_times(times, TimeFormat(self.timezone)).seconds
        days, second_of_day = np.divmod(np.nan_to_num(seconds).astype(int), SECONDS_PER_DAY)
        keys = {name: parse_keys(raw[name]) for name in ("sku", "category", "ship_option")}
        rows = {name: parse_numbers(raw[name], ".").to_numpy(zero_copy_only=False) for name in (*SIZES, "units")}
        rows |= {
            "location_index": self.zips.locate(parse_text(raw["zip"])),
            "second_of_day": second_of_day,
            "option": encode_keys(keys["ship_option"], self.ship_options).to_numpy().clip(0),
            "units": np.fmax(rows["units"], 1),
            "hazmat": to_mask(parse_flags(raw["hazmat"])),
            "sku": hash_columns(keys["sku"]),
            "category_hash": hash_columns(keys["category"]),
        }
        is_known = (rows["location_index"] >= 0) & ~np.isnan(seconds)
        is_candidate = self._find_candidates(rows, keys, np.where(is_known, days, days.max())) & is_known[:, None]
        if "candidates" in lines.column_names:
            is_candidate &= self._find_listed_fcs(lines["candidates"].combine_chunks())
        candidates = Candidates.from_mask(is_candidate)
        day_index = (days - self.scored_days.first).clip(0, self.scored_days.length - 1)
        day_scores = self.day_scores[day_index[candidates.line_index], candidates.fc_index]
        probabilities = compute_probabilities(self.weights, self.line_encoder.encode(rows), candidates, day_scores)
        offsets = pa.array(candidates.offsets, pa.int32(), mask=np.append(~is_known, False))
        return pa.MapArray.from_arrays(
            offsets, pa.array(self.fcs.fc, pa.string()).take(candidates.fc_index), probabilities
        )

    def _find_candidates(
        self, rows: dict[str, np.ndarray], keys: dict[str, pa.ChunkedArray], days: np.ndarray
    ) -> np.ndarray:
        """Return a mask of shape (lines, fcs). The rule is applied once for each day and class of line."""
        columns = {"day": days, "hazmat": rows["hazmat"]}
        for name in self.eligibility.columns:
            if name == "region":
                columns[name] = self.zips.locations.region.fillna("").to_numpy()[rows["location_index"]]
            else:
                columns[name] = keys[name].fill_null("").to_numpy()
        attributes = pd.DataFrame(columns)
        line_classes = attributes.drop_duplicates()
        horizon = Horizon(int(days.min()), int(np.ptp(days)) + 1)
        capacity = self.capacity.get_capacity(self.fcs, horizon)[line_classes.day - horizon.first]
        exclusions = find_exclusions(
            self.eligibility,
            line_classes,
            is_open(self.fcs, line_classes.day.to_numpy()),
            is_accepting=is_accepting_orders(capacity, self.can_wait),
        )
        return (exclusions == Exclusion.NONE)[attributes.groupby(list(columns), sort=False).ngroup()]

    def _find_listed_fcs(self, candidates: pa.Array) -> np.ndarray:
        """Return a mask of shape (lines, fcs), from each line's list of names."""
        lists = candidates.cast(pa.list_(pa.string()))
        names = lists.flatten().dictionary_encode(null_encoding="encode")
        fc_index = encode_keys(parse_keys(pa.chunked_array([names.dictionary])), self.fcs.key.tolist()).to_numpy()
        is_listed = np.zeros((len(lists), len(self.fcs) + 1), bool)
        is_listed[lists.value_parent_indices().to_numpy(), fc_index[names.indices.to_numpy()]] = True
        return is_listed[:, :-1]
