"""What one task does: run a bucket through the days, scoring each line once and allocating it in every scenario."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa

from shipcast.dates import Horizon
from shipcast.engine.allocation import UNKNOWN_ZIP
from shipcast.engine.basket_lines import BasketLines
from shipcast.engine.bucket_stock import BucketStock, StockPlan
from shipcast.engine.candidates import Exclusion, LineClassifier, is_accepting_orders, list_candidates
from shipcast.engine.details import Details, get_output_label
from shipcast.engine.hashing import to_unit_interval
from shipcast.engine.lanes import Labels
from shipcast.engine.line_variants import add_line_variants
from shipcast.engine.novelty import NoveltyCounter
from shipcast.engine.periods import Day, build_score_block, read_bucket
from shipcast.engine.positions import PositionLists
from shipcast.engine.rows import Block, Rows, get_period, take, to_rows
from shipcast.engine.scenario import CompiledScenario
from shipcast.engine.scenario_state import RoutingRules, ScenarioLines, ScenarioState, ScoredLines
from shipcast.engine.skus import SkuTable
from shipcast_models.inference.candidates import Candidates, split_into_chunks
from shipcast_models.inference.kernel import score_candidates
from shipcast_models.inference.line_encoder import LineEncoder

# A busier day runs in slices, each with its part of the day's capacity. This bounds a worker's memory.
PAIRS_PER_SLICE = 1_000_000
# Where no FC has a price, slices change no result, and small ones stay in the CPU's cache.
PAIRS_PER_SLICE_WITHOUT_PRICES = 100_000
# The outputs for the driver. The totals of this many buckets share a group, in which they can be merged.
TOTALS = "totals"
REQUESTS = "requests"
BUCKETS_PER_MERGE = 32


@dataclass(frozen=True)
class SimulationTask:
    """Everything that a task needs beside its blocks.

    Attributes:
        day_scores: Shape (days, fcs), float32: what is added to each FC's scores.
        mode_options: The ship option of each mode.
        scenarios: Together they determine which pairs are scored, so they stay the same from pass to pass.
        quotas: For each scenario to allocate, shape (buckets, days, fcs), or (1, days, fcs) for all buckets alike.
        max_stored_pairs: How many new scores a bucket returns as blocks, for a later pass to reuse.
    """

    rules: RoutingRules
    line_encoder: LineEncoder
    novelty_counter: NoveltyCounter
    day_scores: np.ndarray
    classifier: LineClassifier
    labels: Labels
    horizon: Horizon
    stock_plan: StockPlan | None
    mode_options: np.ndarray
    detail_tables: tuple[str, ...]
    pairs_per_slice: int
    scenarios: tuple[CompiledScenario, ...] = ()
    quotas: Mapping[str, np.ndarray] = field(default_factory=dict)
    max_stored_pairs: int = 0

    def __call__(self, bucket: int, blocks: Iterator[Block]) -> Iterator[Block]:
        skus, days = read_bucket(blocks)
        return _BucketSimulation(self, bucket, skus).run(days)


class _BucketSimulation:
    def __init__(self, task: SimulationTask, bucket: int, skus: SkuTable) -> None:
        self._task = task
        self._bucket = bucket
        self._skus = skus
        self._stock = BucketStock(task.stock_plan, skus, task.scenarios)
        self._stored_pair_count = 0
        # By scenario index.
        self._states: dict[int, ScenarioState] = {}
        for index, (scenario, ledger) in enumerate(zip(task.scenarios, self._stock.ledgers, strict=True)):
            if (quotas := task.quotas.get(scenario.name)) is not None:
                details = Details(scenario.name, bucket, task.detail_tables, task.labels)
                self._states[index] = ScenarioState(scenario, task.rules, quotas[bucket % len(quotas)], ledger, details)

    def run(self, days: Iterator[Day]) -> Iterator[Block]:
        horizon = self._task.horizon
        weeks = np.append(horizon.weeks, -1)
        next_day = next(days, None)
        for day_index, epoch_day in enumerate(horizon.days.tolist()):
            if next_day and next_day.epoch_day == epoch_day:
                yield from self._simulate_day(day_index, next_day)
                next_day = next(days, None)
            else:
                self._stock.open_day(day_index, epoch_day, {})
            if weeks[day_index + 1] != weeks[day_index]:
                for state in self._states.values():
                    yield from state.details.close_week(int(weeks[day_index]))
        for state in self._states.values():
            totals = state.totals
            name = state.scenario.name
            totals.stock_changes[:] = state.ledger.close()
            group = self._bucket // BUCKETS_PER_MERGE
            yield Block(get_output_label(TOTALS, name), group, self._bucket, totals.to_table())
            requests = {"all": totals.requested_units.ravel(), "single": totals.single_candidate_units.ravel()}
            yield Block(get_output_label(REQUESTS, name), self._bucket, 0, pa.table(requests))

    def _simulate_day(self, day_index: int, day: Day) -> Iterator[Block]:
        task = self._task
        # The lines come first, since they may show that a SKU is hazmat before its stock is transferred.
        rows = _unpack_lines(day.lines, self._skus) if day.lines else None
        self._stock.open_day(day_index, day.epoch_day, day.stock_events)
        day.stock_events.clear()
        if rows is None:
            return
        rows, multipliers = self._record_demand(day_index, rows)
        if not len(rows["units"]):
            return
        rows["class_index"], exclusions = task.classifier.classify_lines(rows, task.scenarios, day_index)
        rows["sku_index"] = self._stock.get_sku_indexes(rows)
        rows["uniform"] = to_unit_interval(rows["draw"]) if "draw" in rows else np.zeros(len(rows["units"]))
        is_allowed = exclusions == Exclusion.NONE
        baskets = self._read_baskets(day_index, day, rows)
        for line_slice in self._split_day(rows, baskets):
            slice_rows = take(rows, line_slice)
            candidates = self._list_candidates(slice_rows, line_slice, is_allowed.any(axis=0), baskets)
            stored_scores = day.scores.get(line_slice.start)
            scored = score_candidates(
                task.rules.weights,
                task.line_encoder.encode(slice_rows),
                Candidates(candidates.offsets, candidates.fc_index),
                task.day_scores[day_index],
                stored_scores,
            )
            if stored_scores is None and self._stored_pair_count + len(scored.score) <= task.max_stored_pairs:
                self._stored_pair_count += len(scored.score)
                period = int(get_period(np.array(day.epoch_day), task.horizon.first))
                yield build_score_block(self._bucket, period, day.epoch_day, line_slice.start, scored.score)
            demand_ratio = self._stock.get_demand_ratio(day_index)
            lines = ScoredLines(day_index, day.epoch_day, demand_ratio, slice_rows, candidates, scored)
            for index, state in self._states.items():
                view = ScenarioLines(
                    multiplier=np.ascontiguousarray(multipliers[index, line_slice]),
                    is_allowed=is_allowed[index],
                    basket_stock=(baskets.sku_rows[line_slice], baskets.is_in_stock[index]) if baskets else None,
                    later_units=multipliers[index, line_slice.stop :] @ rows["units"][line_slice.stop :],
                )
                yield from state.ship_lines(lines, view)

    def _record_demand(self, day_index: int, rows: Rows) -> tuple[Rows, np.ndarray]:
        """Return the lines with a known zip, and each one's multiplier in each scenario, shape (scenarios, lines)."""
        task = self._task
        staged_units = rows["units"].sum()
        novelties = task.novelty_counter.count_lines(rows, task.line_encoder)
        rows["number"] = np.arange(len(rows["units"]))
        rows, multipliers = add_line_variants(rows, task.scenarios, day_index, task.mode_options)
        has_no_zip = rows["location_index"] < 0
        for index, state in self._states.items():
            totals = state.totals
            totals.staged_units[day_index] = staged_units
            totals.demand_units[day_index] = multipliers[index] @ rows["units"]
            totals.novelties[:] += novelties
            totals.unfulfilled_units[day_index, UNKNOWN_ZIP] = (
                multipliers[index, has_no_zip] @ rows["units"][has_no_zip]
            )
        return (take(rows, ~has_no_zip), multipliers[:, ~has_no_zip]) if has_no_zip.any() else (rows, multipliers)

    def _read_baskets(self, day_index: int, day: Day, rows: Rows) -> BasketLines | None:
        if day.lines is None or "mates" not in day.lines.column_names:
            return None
        task = self._task
        can_wait = task.rules.calendar is not None
        can_ship = [
            scenario.is_open[day_index] & is_accepting_orders(scenario.capacity[day_index], can_wait)
            for scenario in task.scenarios
        ]
        notes = day.lines["mates"].combine_chunks().take(rows["number"])
        hazmat_ok = task.classifier.eligibility.hazmat_ok
        return BasketLines.from_notes(notes, task.scenarios, day.epoch_day, np.array(can_ship), hazmat_ok)

    def _split_day(self, rows: Rows, baskets: BasketLines | None) -> Iterator[slice]:
        """Split the lines into slices of a bounded number of pairs. The variants of a line stay in one slice."""
        offsets = self._stock.list_positions().offsets
        pair_counts = offsets[rows["sku_index"] + 1] - offsets[rows["sku_index"]]
        if baskets:
            pair_counts += baskets.count_earlier_fcs(rows["position"])
        pair_counts = pair_counts.clip(max=self._stock.positions.fc_count) + 1
        starts = [chunk.start for chunk in split_into_chunks(pair_counts, self._task.pairs_per_slice)]
        starts = np.unique(np.searchsorted(rows["number"], rows["number"][starts])).tolist()
        return (slice(*edges) for edges in pairwise([*starts, len(pair_counts)]))

    def _list_candidates(
        self, rows: Rows, line_slice: slice, is_allowed: np.ndarray, baskets: BasketLines | None
    ) -> PositionLists:
        """List the pairs that any scenario needs. In a basket, those include the earlier lines' candidates."""
        positions = self._stock.positions
        lists = self._stock.list_positions()
        list_index = rows["sku_index"]
        if baskets:
            later_lines, has_earlier_line = baskets.find_earlier_fcs(line_slice, rows["position"])
            sku_index = list_index[later_lines]
            added = Candidates.from_mask(has_earlier_line | positions.build_mask(lists, sku_index))
            list_index = list_index.copy()
            list_index[later_lines] = len(lists.offsets) - 1 + np.arange(len(later_lines))
            lists = PositionLists(
                np.append(lists.offsets, lists.offsets[-1] + added.offsets[1:]),
                np.append(lists.fc_index, added.fc_index),
                np.append(lists.position_index, positions.find(sku_index[added.line_index], added.fc_index)),
            )
        return list_candidates(is_allowed, rows["class_index"], lists, list_index)


def _unpack_lines(lines: pa.Table, skus: SkuTable) -> Rows:
    rows = to_rows(lines.drop_columns([name for name in ("day", "mates") if name in lines.column_names]))
    return skus.add_attributes(rows | {"units": rows["units"].astype(float), "option": rows["option"].astype(np.int32)})
