"""Run the buckets, and run them again under quotas until capacity holds and little of it is idle."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shipcast.engine.details import get_output_label
from shipcast.engine.rows import LINES, SAMPLED_LINES, SCORES
from shipcast.engine.scenario import CompiledScenario
from shipcast.engine.shipping_calendar import ship_opening_backlog
from shipcast.engine.task import BUCKETS_PER_MERGE, REQUESTS, TOTALS, SimulationTask
from shipcast.engine.totals import SimulationTotals, merge_totals, sum_totals
from shipcast.forecast.quotas import estimate_first_quotas, find_idle_capacity, has_converged, split_capacity
from shipcast.forecast.staging import StagedData
from shipcast.inputs.encoding import DAILY_UNITS
from shipcast.storage.blocks import BlockSet
from shipcast.warning_log import WarningLog, logger

MAX_PASS_COUNT = 5
# The first pass keeps this many scores for later ones, at 4 bytes of temporary storage each.
MAX_STORED_PAIRS = 2**30


@dataclass(frozen=True)
class ScenarioResult:
    scenario: CompiledScenario
    totals: SimulationTotals
    # The output of the scenario's last pass, from which the detail tables are built.
    outputs: BlockSet


def run_passes(task: SimulationTask, staged: StagedData, warnings: WarningLog) -> list[ScenarioResult]:
    capacities = {
        scenario.name: scenario.capacity - ship_opening_backlog(scenario.opening_backlog, scenario.capacity)
        for scenario in task.scenarios
    }
    quotas = _plan_first_quotas(task, staged, capacities)
    is_shared = task.rules.has_feedback and staged.bucket_count > 1
    blocks = staged.select_blocks(LINES)
    # Scores that would travel through Spark are cheaper to compute again.
    stores_scores = is_shared and not blocks.frames and any(map(_has_limit, capacities.values()))
    results: dict[str, ScenarioResult] = {}
    for pass_number in range(1, MAX_PASS_COUNT + 1):
        if not quotas:
            break
        logger.info("Scoring %s%s", ", ".join(quotas), f" (pass {pass_number})" if pass_number > 1 else "")
        max_stored_pairs = MAX_STORED_PAIRS // staged.bucket_count if stores_scores and pass_number == 1 else 0
        outputs = blocks.map_groups(
            replace(task, quotas=dict(quotas), max_stored_pairs=max_stored_pairs), staged.bucket_count
        )
        if max_stored_pairs:
            blocks += outputs.select(SCORES)
        for scenario in [scenario for scenario in task.scenarios if scenario.name in quotas]:
            capacity = capacities[scenario.name]
            totals = _collect_totals(outputs, scenario, staged.bucket_count)
            can_wait = task.rules.calendar is not None
            if is_shared and not has_converged(capacity, totals.units, totals.requested_units, can_wait):
                if pass_number < MAX_PASS_COUNT:
                    requests = _collect_requests(outputs, scenario, staged.bucket_count)
                    quotas[scenario.name] = split_capacity(capacity, *requests)
                    continue
                idle_units = find_idle_capacity(capacity, totals.units, totals.requested_units).sum()
                warnings.add(
                    f"In {scenario.name}, capacity holds, but {idle_units:,.0f} units of it are idle although orders "
                    "could have used them."
                )
            results[scenario.name] = ScenarioResult(scenario, totals, outputs)
            del quotas[scenario.name]
    return [results[scenario.name] for scenario in task.scenarios]


def _has_limit(capacity: np.ndarray) -> bool:
    return bool(np.isfinite(capacity[capacity > 0]).any())


def _plan_first_quotas(
    task: SimulationTask, staged: StagedData, capacities: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """A lone bucket has all of the capacity. Several start from a sample, or run free to learn what each requests."""
    if task.rules.has_feedback and staged.bucket_count == 1:
        return {name: capacity[None] for name, capacity in capacities.items()}
    quotas = {scenario.name: scenario.get_effective_capacity(False)[None] for scenario in task.scenarios}
    limited = [scenario for scenario in task.scenarios if _has_limit(scenario.capacity)]
    if not (staged.has_sample and limited):
        return quotas
    sample_task = replace(
        task,
        rules=replace(task.rules, rates=None, has_feedback=False),
        quotas={scenario.name: quotas[scenario.name] for scenario in limited},
        detail_tables=(),
    )
    outputs = staged.select_blocks(SAMPLED_LINES).map_groups(sample_task, staged.bucket_count)
    daily_units = np.zeros((staged.bucket_count, len(limited[0].capacity)))
    for block in staged.lines.select(DAILY_UNITS).collect():
        day_index = block.table["day"].to_numpy() - task.horizon.first
        daily_units[block.group, day_index] += block.table["units_sum"].to_numpy()
    for scenario in limited:
        sample_units = _collect_totals(outputs, scenario, staged.bucket_count).staged_units
        requests = _collect_requests(outputs, scenario, staged.bucket_count)
        quotas[scenario.name] = estimate_first_quotas(capacities[scenario.name], daily_units, sample_units, *requests)
    return quotas


def _collect_totals(outputs: BlockSet, scenario: CompiledScenario, bucket_count: int) -> SimulationTotals:
    """Add up the buckets in order, so that the total does not depend on the cluster. Many are merged in tasks first."""
    blocks = outputs.select(get_output_label(TOTALS, scenario.name))
    shape = scenario.capacity.shape
    if bucket_count > BUCKETS_PER_MERGE:
        blocks = blocks.map_groups(partial(merge_totals, shape), math.ceil(bucket_count / BUCKETS_PER_MERGE))
    return sum_totals(shape, blocks.collect())


def _collect_requests(outputs: BlockSet, scenario: CompiledScenario, bucket_count: int) -> np.ndarray:
    """Return the units requested, and those with a single candidate, in shape (2, buckets, days, fcs)."""
    shape = scenario.capacity.shape
    requests = np.zeros((2, bucket_count, *shape))
    for block in outputs.select(get_output_label(REQUESTS, scenario.name)).collect():
        requests[:, block.group] = [column.to_numpy().reshape(shape) for column in block.table.columns]
    return requests
