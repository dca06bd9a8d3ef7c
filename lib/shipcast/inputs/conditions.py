"""Each FC's labour and backlog by day, from the `fc_days` input, which is indexed by date and FC key."""

import numpy as np
import pandas as pd

CONDITIONS = ["labour", "backlog"]
MAX_Z_SCORE = 4
# For each FC's key, the mean and then the standard deviation of each condition.
ConditionStatistics = dict[str, tuple[list[float], list[float]]]


def compute_condition_statistics(conditions: pd.DataFrame, first_day: int, last_day: int) -> ConditionStatistics:
    dates = conditions.index.get_level_values("date")
    by_fc = conditions[(dates >= first_day) & (dates <= last_day)].groupby("fc")
    return {key: (rows.mean().fillna(0).tolist(), rows.std().fillna(0).tolist()) for key, rows in by_fc}


def standardize_conditions(
    conditions: pd.DataFrame, statistics: ConditionStatistics, days: np.ndarray, fc_keys: pd.Series
) -> np.ndarray:
    """Return z-scores within each FC, shape (days, fcs, CONDITIONS), and NaN where a value is not known."""
    cells = conditions.reindex(pd.MultiIndex.from_product([days, fc_keys]))
    values = cells.to_numpy().reshape(len(days), len(fc_keys), -1)
    mean, std = np.array([statistics.get(key, ([0, 0], [0, 0])) for key in fc_keys], float).transpose(1, 0, 2)
    return ((values - mean) / np.where(std > 1e-9, std, np.nan)).clip(-MAX_Z_SCORE, MAX_Z_SCORE).astype(np.float32)
