"""Which FCs may ship which lines."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pandas as pd

from shipcast.engine.eligibility import EligibilityTable
from shipcast.errors import InputError, suggestion
from shipcast.inputs.fcs import validate_fc_keys

RULE_COLUMNS = ["category", "ship_option", "region"]
VALUE_SOURCES = {"category": "items or orders", "ship_option": "orders", "region": "zips or fcs"}


def build_rules(rows: pd.DataFrame, fc_keys: Collection[str]) -> pd.DataFrame:
    """Return the valid rows of `eligibility`, with "" where a rule holds for any value."""
    validate_fc_keys("eligibility", rows, fc_keys)
    return rows.assign(key=rows.fc, **{name: rows[name].fillna("").astype(str) for name in RULE_COLUMNS})


def validate_rule_values(rules: pd.DataFrame, column: str, known_keys: Collection[str]) -> None:
    """Raise if a rule names a value that nothing has. It would match no line, and so let a forbidden FC ship."""
    unknown_rules = rules[(rules[column] != "") & ~rules[column].isin(known_keys)]
    if len(unknown_rules):
        name = unknown_rules[f"{column}_name"].iloc[0]
        raise InputError(
            f"eligibility names the {column} {name}{suggestion(name, known_keys)}, which is not in "
            f"{VALUE_SOURCES[column]}: correct the rule, remove it, or give that input a {column} column."
        )


def build_eligibility_table(rules: pd.DataFrame, fcs: pd.DataFrame) -> EligibilityTable:
    columns = [name for name in RULE_COLUMNS if (rules[name] != "").any()]
    ranks_by_values: dict[tuple[str, ...], np.ndarray] = defaultdict(lambda: np.zeros(len(fcs), np.int8))
    for rule in rules.merge(fcs[["key"]].assign(fc_index=range(len(fcs))), on="key").itertuples():
        values = tuple(getattr(rule, name) for name in columns)
        ranks = ranks_by_values[values]
        ranks[rule.fc_index] = max(ranks[rule.fc_index], 2 + 2 * sum(map(bool, values)) + (not rule.allowed))
    return EligibilityTable(fcs.hazmat_ok.to_numpy(bool), columns, dict(ranks_by_values))
