"""Turn targets and a pool of logged lines into jobs of bounded size, and a job's draw into order lines."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.demand.order_generation import GOLDEN_RATIO, GenerationJob, Stratum, draw_lines, intersect_intervals
from shipcast.demand.targets import NO_SHIP_OPTION, ORDER_KEYS, TARGET_KEYS, spread_over_days
from shipcast.errors import InputError, suggestion
from shipcast.inputs.orders import LINE_COLUMNS, ORDER_COLUMNS, SKU_COLUMNS

MAX_JOB_UNITS = 1_000_000
# The group of the lines that no target names, which are not drawn.
NO_GROUP = -1
POOL_COLUMNS = [*ORDER_COLUMNS[1:], *SKU_COLUMNS]


@dataclass(frozen=True)
class OrderPool:
    """What a task needs to draw any job.

    Attributes:
        compressed_lines: An Arrow stream of POOL_COLUMNS. After the logged lines it has a row for each new SKU.
        strata: For each combination of region and ship option in the targets, the lines that it draws from.
        donor_rows: Rows of the pool, sorted by SKU group, whose SKUs replace those of surplus lines.
        donor_offsets: Where each group starts in `donor_rows`, shape (groups + 1,).
    """

    compressed_lines: bytes
    strata: list[Stratum]
    donor_rows: np.ndarray
    donor_offsets: np.ndarray

    @cached_property
    def lines(self) -> pa.Table:
        return pa.ipc.open_stream(self.compressed_lines).read_all().combine_chunks()

    def generate_lines(self, job_number: int, stratum_index: int, job: GenerationJob) -> pa.Table:
        """Return the job's lines, with LINE_COLUMNS."""
        drawn = draw_lines(self.strata[stratum_index], job)
        sku_rows = drawn.line_indexes.copy()
        substituted = np.flatnonzero(drawn.substitute_groups >= 0)
        groups = drawn.substitute_groups[substituted]
        donor_positions = (substituted * GOLDEN_RATIO % 1 * np.diff(self.donor_offsets)[groups]).astype(np.int64)
        sku_rows[substituted] = self.donor_rows[self.donor_offsets[groups] + donor_positions]

        days = pa.array(drawn.days, pa.int32())
        order_numbers = pa.array(drawn.order_numbers).cast(pa.string())
        columns = {
            "order_id": pc.binary_join_element_wise("g", days.cast(pa.string()), str(job_number), order_numbers, "-"),
            "line_id": pa.array(np.arange(len(days))).cast(pa.string()),
            "day": days,
            "units": pa.array(drawn.units, pa.int32()),
        }
        columns |= {name: self.lines[name].take(drawn.line_indexes) for name in ORDER_COLUMNS[1:]}
        columns |= {name: self.lines[name].take(sku_rows) for name in SKU_COLUMNS}
        return pa.table(columns).select(LINE_COLUMNS)


def plan_generation(
    source_lines: pd.DataFrame, targets: pd.DataFrame, shape: pd.Series, seed: int
) -> tuple[OrderPool, list[tuple[int, GenerationJob]]]:
    """Return the pool, and each job with the index of its stratum.

    Args:
        source_lines: From `sample_lines`, with `region` too.
        targets: Within the horizon. A line belongs to the target that names its SKU, else to the one that names its
            category, else to one that names neither.
        shape: Expected units, indexed by day, by which each period is spread over its days.
        seed: Seeds the rounding, and where each stratum's draw starts.
    """
    lines = source_lines.sort_values(["location_index", "order_hash", "line_hash"], ignore_index=True)
    keys = (
        lines[["sku", "item_category", *ORDER_KEYS]]
        .fillna({"ship_option": NO_SHIP_OPTION})
        .fillna("")
        .set_axis(TARGET_KEYS, axis=1)
    )
    targets = targets.assign(
        group_index=targets.groupby(["sku", targets.category.where(targets.sku == "", "")]).ngroup()
    )
    groups = targets.sort_values(["group_index", "category", "sku_name"]).drop_duplicates("group_index", keep="last")
    line_groups = _assign_groups(keys, groups)
    donor_rows, donor_offsets, new_skus = _find_donors(keys, line_groups, groups)

    random = np.random.default_rng(seed)
    strata: list[Stratum] = []
    jobs = []
    for order_keys, stratum_targets in targets.groupby(ORDER_KEYS):
        stratum = _build_stratum(
            lines, keys, line_groups, dict(zip(ORDER_KEYS, order_keys, strict=True)), stratum_targets
        )
        jobs += [(len(strata), job) for job in _build_jobs(stratum_targets, shape, int(stratum.units.sum()), random)]
        strata.append(stratum)
    return OrderPool(_compress_lines(lines, new_skus), strata, donor_rows, donor_offsets), jobs


def _assign_groups(keys: pd.DataFrame, groups: pd.DataFrame) -> np.ndarray:
    """Return each line's group: that of its SKU, else that of its category, else the one for all other lines."""
    line_groups = np.full(len(keys), NO_GROUP)
    general_groups = groups[groups.sku == ""]
    if (general_groups.category == "").any():
        line_groups[:] = general_groups.group_index[general_groups.category == ""].iloc[0]
    for column, named in (
        ("category", general_groups[general_groups.category != ""]),
        ("sku", groups[groups.sku != ""]),
    ):
        positions = pd.Index(named[column]).get_indexer(keys[column]) if len(named) else np.full(len(keys), -1)
        line_groups[positions >= 0] = named.group_index.to_numpy()[positions[positions >= 0]]
    return line_groups


def _find_donors(
    keys: pd.DataFrame, line_groups: np.ndarray, groups: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """Return the pool rows that can stand for each group, their offsets, and the rows to append for new SKUs."""
    rows = [np.flatnonzero(line_groups != NO_GROUP)]
    row_groups = [line_groups[rows[0]]]
    empty_groups = groups[~groups.group_index.isin(row_groups[0])]
    new_skus = empty_groups[empty_groups.sku != ""]
    rows.append(len(keys) + np.arange(len(new_skus)))
    row_groups.append(new_skus.group_index.to_numpy())
    # Each SKU of such a category has a target of its own, or the category has no line at all.
    for group in empty_groups[empty_groups.sku == ""].itertuples():
        rows.append(np.flatnonzero((keys.category == group.category).to_numpy(bool) | (group.category == "")))
        row_groups.append(np.full(len(rows[-1]), group.group_index))
        if not len(rows[-1]):
            raise _describe_missing_lines({"category": group.category}, keys)
    all_groups = np.concatenate(row_groups)
    donor_rows = np.concatenate(rows)[np.argsort(all_groups, kind="stable")].astype(np.int32)
    return donor_rows, np.concatenate([[0], np.bincount(all_groups, minlength=len(groups)).cumsum()]), new_skus


def _build_stratum(
    lines: pd.DataFrame, keys: pd.DataFrame, line_groups: np.ndarray, order_keys: dict[str, str], targets: pd.DataFrame
) -> Stratum:
    """Select the orders with these keys, and of their lines those that the targets name, or all if they name none."""
    order_keys = {column: key for column, key in order_keys.items() if key}
    is_selected = np.ones(len(lines), bool)
    for column, key in order_keys.items():
        is_selected &= (keys[column] == key).to_numpy(bool)
    if not is_selected.any():
        raise _describe_missing_lines(order_keys, keys)
    is_named = is_selected & np.isin(line_groups, targets.group_index.unique())
    line_indexes = np.flatnonzero(is_named if is_named.any() else is_selected)
    order_columns = lines[["order_hash", "location_index"]].to_numpy()[line_indexes]
    starts_order = np.concatenate([[False], (np.diff(order_columns, axis=0) != 0).any(axis=1)])
    group_indexes = line_groups[line_indexes]
    return Stratum(
        line_indexes=line_indexes.astype(np.int32),
        order_indexes=starts_order.cumsum(dtype=np.int32),
        group_indexes=np.where(group_indexes == NO_GROUP, targets.group_index.max() + 1, group_indexes).astype(
            np.int32
        ),
        units=lines.units.to_numpy(np.int32)[line_indexes],
    )


def _describe_missing_lines(named_keys: dict[str, str], keys: pd.DataFrame) -> InputError:
    descriptions = [
        f"{column} {key}{'' if key in set(keys[column]) else suggestion(key, set(keys[column]))}"
        for column, key in named_keys.items()
    ]
    return InputError(
        f"demand has units for {', '.join(descriptions)}, but the recent log has no such lines to copy: check the "
        "spelling."
    )


def _round_cumulatively(values: np.ndarray, phase: float) -> np.ndarray:
    """Round so that whole numbers stay, and every running total is within 1 of the exact one."""
    whole_parts = np.floor(values + 1e-9)
    carried = np.floor((values - whole_parts).clip(0).cumsum() + phase)
    return (whole_parts + np.diff(carried, prepend=0)).astype(np.int64)


def _build_jobs(
    targets: pd.DataFrame, shape: pd.Series, stratum_units: int, random: np.random.Generator
) -> Iterator[GenerationJob]:
    """Yield one job for each period of a stratum, or several if it has more than MAX_JOB_UNITS."""
    targets = targets.groupby(["group_index", "first_day", "last_day"], as_index=False).units.sum()
    targets["quota"] = _round_cumulatively(targets.units.to_numpy(), random.uniform(0.01, 0.99))
    cycle_offset = random.uniform()
    for (first_day, last_day), period in targets[targets.quota > 0].groupby(["first_day", "last_day"]):
        quotas = period.quota.to_numpy()
        fractions = spread_over_days(first_day, last_day, shape).to_numpy()
        daily_units = _round_cumulatively(quotas.sum() * fractions, random.uniform(0.01, 0.99))
        job_count = math.ceil(quotas.sum() / MAX_JOB_UNITS)
        phases = random.integers(job_count, size=len(quotas))
        used_units = 0
        for job_index in range(job_count):
            job_quotas = (quotas + (phases + job_index) % job_count) // job_count
            job_units = int(job_quotas.sum())
            parts, day_indexes, units = intersect_intervals(np.array([used_units, job_units]), daily_units)
            yield GenerationJob(
                first_day=int(first_day),
                daily_units=np.bincount(day_indexes, units * parts, len(daily_units)).astype(np.int64),
                group_indexes=period.group_index.to_numpy()[job_quotas > 0],
                quotas=job_quotas[job_quotas > 0],
                cycle_offset=cycle_offset,
            )
            used_units += job_units
            cycle_offset += job_units / stratum_units


def _compress_lines(lines: pd.DataFrame, new_skus: pd.DataFrame) -> bytes:
    table = pa.Table.from_pandas(lines[POOL_COLUMNS], preserve_index=False).replace_schema_metadata()
    table = table.cast(
        pa.schema(
            field.with_type(pa.string()) if pa.types.is_large_string(field.type) else field for field in table.schema
        )
    )
    named = new_skus[["sku", "sku_name", "category"]].replace({"category": {"": None}})
    new_rows = {
        field.name: pa.array(named[field.name], field.type) if field.name in named else pa.nulls(len(named), field.type)
        for field in table.schema
    }
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(pa.concat_tables([table, pa.table(new_rows)]))
    return stream.getvalue().to_pybytes()
