"""The rule for which FCs may ship a line. Training, forecasts, `explain` and the SQL function all apply it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from shipcast.engine.eligibility import EligibilityTable
from shipcast.engine.key_index import KeyIndex, find_distinct
from shipcast.engine.positions import PositionLists
from shipcast.engine.rows import Rows
from shipcast.engine.scenario import CompiledScenario
from shipcast_models.inference.compilation import compile_function

EPSILON = 1e-9


class Exclusion(IntEnum):
    """Why an FC is no candidate. Of several reasons, the first counts."""

    NONE = 0
    NOT_OPEN = 1
    HAZMAT = 2
    ELIGIBILITY_RULE = 3
    NO_STOCK = 4
    NO_CAPACITY = 5
    BLOCKED = 6


def find_exclusions(
    eligibility: EligibilityTable,
    line_classes: Mapping[str, Any],
    is_open: np.ndarray,
    is_blocked: np.ndarray | bool = False,
    has_stock: np.ndarray | bool = True,
    is_accepting: np.ndarray | bool = True,
) -> np.ndarray:
    """Return an Exclusion in shape (line classes, fcs), to which the masks must broadcast.

    `line_classes` has `hazmat`, and the columns that `eligibility` names.
    """
    is_hazmat = np.asarray(line_classes["hazmat"], bool)
    masks = {
        Exclusion.NOT_OPEN: ~is_open,
        Exclusion.HAZMAT: is_hazmat[:, None] & ~eligibility.hazmat_ok,
        Exclusion.ELIGIBILITY_RULE: eligibility.is_forbidden(line_classes),
        Exclusion.NO_STOCK: np.logical_not(has_stock),
        Exclusion.NO_CAPACITY: np.logical_not(is_accepting),
        Exclusion.BLOCKED: is_blocked,
    }
    return np.select(list(masks.values()), list(map(np.uint8, masks)), np.uint8(Exclusion.NONE))


def is_accepting_orders(capacity: np.ndarray, can_wait: bool) -> np.ndarray:
    """Where orders can wait, a day without capacity delays an order and does not exclude the FC."""
    return (capacity > 0) | can_wait


@compile_function(inline="always")
def get_required_stock(units: float, has_feedback: bool) -> float:
    """Return the least stock of a candidate. With feedback it is an expectation: 0.4 is a 40% probability of 1."""
    if not has_feedback:
        return units - EPSILON
    return EPSILON if units == 1 else units - 0.5


@dataclass(frozen=True)
class LineClassifier:
    """Sorts lines into classes that the same FCs may ship, so that the rule is applied once for each class.

    Attributes:
        region_codes: Each location's region.
        keys_by_column: For each column that an eligibility rule names, the key of each code.
    """

    eligibility: EligibilityTable
    region_codes: np.ndarray
    keys_by_column: dict[str, np.ndarray]

    def classify_lines(
        self, rows: Rows, scenarios: Sequence[CompiledScenario], day_index: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each line's class, and the Exclusion apart from stock and capacity: (scenarios, classes, fcs)."""
        codes = {"category": rows["category"], "ship_option": rows["option"]}
        if "region" in self.keys_by_column:
            codes["region"] = self.region_codes[rows["location_index"]]
        blocks_by_scenario = [
            [(line_filter.matches(rows, day_index), fc_indexes) for line_filter, fc_indexes in scenario.blocks]
            for scenario in scenarios
        ]
        attributes = [codes[column] for column in self.keys_by_column]
        attributes += [is_match for blocks in blocks_by_scenario for is_match, _ in blocks]
        class_index = find_distinct(rows["hazmat"].astype(np.int64))[1]
        for attribute in attributes:
            class_index = KeyIndex().add_keys(class_index * 2**24 + attribute)
        examples = np.zeros(class_index.max(initial=-1) + 1, int)
        examples[class_index] = np.arange(len(class_index))
        line_classes = {column: keys[codes[column][examples]] for column, keys in self.keys_by_column.items()}
        line_classes["hazmat"] = rows["hazmat"][examples]
        exclusions = []
        for scenario, blocks in zip(scenarios, blocks_by_scenario, strict=True):
            is_blocked = np.zeros((len(examples), len(scenario.fc_exists)), bool)
            for is_match, fc_indexes in blocks:
                is_blocked[np.ix_(is_match[examples], fc_indexes)] = True
            exclusions.append(find_exclusions(self.eligibility, line_classes, scenario.is_open[day_index], is_blocked))
        return class_index, np.array(exclusions)


@compile_function()
def list_candidates(
    is_allowed: np.ndarray, class_index: np.ndarray, lists: PositionLists, list_index: np.ndarray
) -> PositionLists:
    """Return, for each line, the entries of its list at the FCs that `is_allowed`, shape (classes, fcs), marks."""
    list_offsets, listed_fcs, listed_positions = lists
    offsets = np.zeros(len(class_index) + 1, np.int64)
    max_pair_count = (list_offsets[list_index + 1] - list_offsets[list_index]).sum() + 1
    fc_indexes = np.empty(max_pair_count, np.int32)
    position_indexes = np.empty(max_pair_count, np.int32)
    pair_count = np.uint64(0)
    for line in range(len(class_index)):
        class_row = np.uint32(class_index[line])
        for entry in range(np.uint64(list_offsets[list_index[line]]), np.uint64(list_offsets[list_index[line] + 1])):
            fc_indexes[pair_count] = listed_fcs[entry]
            position_indexes[pair_count] = listed_positions[entry]
            pair_count += np.uint64(is_allowed[class_row, np.uint32(listed_fcs[entry])])
        offsets[line + 1] = pair_count
    return PositionLists(offsets, fc_indexes[:pair_count], position_indexes[:pair_count])
