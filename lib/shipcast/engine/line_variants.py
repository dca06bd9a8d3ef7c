"""A day's lines as the scenarios see them: scaled, and moved to other ship options."""

from collections.abc import Sequence

import numpy as np

from shipcast.engine.rows import Rows, take
from shipcast.engine.scenario import CompiledScenario

OWN_OPTION = -1
POLICY_OPTION = -2


def add_line_variants(
    rows: Rows, scenarios: Sequence[CompiledScenario], day_index: int, mode_options: np.ndarray
) -> tuple[Rows, np.ndarray]:
    """Copy each line for each ship option that it moves to. Also return multipliers, shape (scenarios, rows).

    Each row gets the option that was `promised`, and its `mode`: the policy's, or past the last for the log's mix.
    """
    line_count = len(rows["location_index"])
    by_scenario = [_compute_multipliers(rows, scenario, day_index) for scenario in scenarios]
    options = sorted({option for by_option in by_scenario for option in by_option})
    zeros = np.zeros(line_count)
    multipliers = np.array(
        [np.concatenate([by_option.get(option, zeros) for option in options]) for by_option in by_scenario]
    )
    if len(options) == 1:
        modes = np.full(line_count, len(mode_options), np.int32)
        return rows | {"promised": rows["option"], "mode": modes}, multipliers
    used_columns = np.flatnonzero(multipliers.any(axis=0))
    used_columns = used_columns[np.argsort(used_columns % line_count, kind="stable")]
    rows = take(rows, used_columns % line_count)
    variants = np.array(options, np.int32)[used_columns // line_count]
    promised_options = np.where(variants < 0, rows["option"], variants)
    shipped_options = promised_options.copy()
    modes = np.full(len(used_columns), len(mode_options), np.int32)
    has_policy = variants == POLICY_OPTION
    if has_policy.any():
        modes[has_policy] = rows["policy_mode"][has_policy]
        shipped_options[has_policy] = mode_options[modes[has_policy]]
    columns = {"option": shipped_options, "promised": promised_options, "mode": modes}
    return rows | columns, multipliers[:, used_columns]


def _compute_multipliers(rows: Rows, scenario: CompiledScenario, day_index: int) -> dict[int, np.ndarray]:
    """Return each line's multiplier under each ship option."""
    line_count = len(rows["location_index"])
    by_option = {OWN_OPTION: np.ones(line_count)}
    for line_filter, factor in scenario.scales:
        by_option[OWN_OPTION][line_filter.matches(rows, day_index)] *= factor
    for line_filter, new_option, fraction in scenario.option_moves:
        arriving = np.zeros(line_count)
        for option, multipliers in by_option.items():
            current_rows = rows if option == OWN_OPTION else rows | {"option": np.full(line_count, option)}
            leaving = multipliers * fraction * line_filter.matches(current_rows, day_index)
            multipliers -= leaving
            arriving += leaving
        by_option[new_option] = by_option.get(new_option, 0) + arriving
    if scenario.mode_policy:
        has_policy = np.any([line_filter.matches(rows, day_index) for line_filter in scenario.mode_policy], axis=0)
        by_option[POLICY_OPTION] = by_option[OWN_OPTION] * has_policy
        by_option[OWN_OPTION] -= by_option[POLICY_OPTION]
    return by_option
