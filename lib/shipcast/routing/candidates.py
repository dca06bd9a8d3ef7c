"""Rule out, for logged lines, the FCs that were closed or not allowed, and mark those that were full."""

import numpy as np
import pandas as pd

from shipcast.dates import SECONDS_PER_DAY, Horizon, to_date
from shipcast.engine.candidates import Exclusion, find_exclusions, is_accepting_orders
from shipcast.engine.rows import Rows
from shipcast.errors import InputError
from shipcast.inputs.eligibility import build_eligibility_table
from shipcast.inputs.fcs import is_open
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.orders import OrderLines
from shipcast.inputs.validator import InputValidator
from shipcast.warning_log import WarningLog
from shipcast_models.inference.stock_levels import FULL, IN_STOCK

# A silence of this many days is not chance, if the FC's usual share would have been this many lines.
_SILENT_DAYS, _SILENT_LINES = 7, 100
# An FC that shipped further past its stated capacity was not held to it.
_OVERRUN = 1.02
EXCLUSIONS_BY_TEXT = {
    "did not hold the stock": [Exclusion.NO_STOCK],
    "was not open": [Exclusion.NOT_OPEN],
    "may not ship the item": [Exclusion.HAZMAT, Exclusion.ELIGIBILITY_RULE],
}


def narrow_candidates(
    rows: Rows,
    states: np.ndarray,
    kinds: pd.DataFrame,
    inputs: Inputs,
    log: OrderLines,
    usable: float,
    validator: InputValidator,
) -> np.ndarray:
    """Change `states`, and return which lines' logged FC is still a candidate.

    `kinds` describes each line for `find_exclusions`, and `usable` is the share of the log that has a snapshot.
    """
    fcs, daily, logged = inputs.fc_network.fcs, log.daily, (np.arange(len(states)), rows["fc_index"])
    horizon = Horizon(int(daily.day.min()), int(daily.day.max() - daily.day.min()) + 1)
    limits = inputs.capacity.get_capacity(fcs, horizon)
    is_accepting = is_open(fcs, horizon.days) & is_accepting_orders(limits, can_wait=log.shipments is not None)
    is_running = is_accepting & _had_started(daily, is_accepting, fcs.fc, horizon, validator.warnings)
    attributes = kinds.assign(day_index=rows["day"] - horizon.first)
    eligibility = build_eligibility_table(inputs.rules, fcs)
    attributes = attributes[["day_index", "hazmat", *eligibility.columns]]
    class_index = attributes.groupby(list(attributes.columns), sort=False).ngroup().to_numpy()
    line_classes = attributes.drop_duplicates()
    exclusions = find_exclusions(eligibility, line_classes, is_running[line_classes.day_index])
    logged_exclusions = np.where(states[logged] > 0, exclusions[class_index, rows["fc_index"]], Exclusion.NO_STOCK)
    left_out = {text: np.isin(logged_exclusions, reasons) for text, reasons in EXCLUSIONS_BY_TEXT.items()}
    states *= (exclusions == Exclusion.NONE)[class_index]
    if log.shipments is None:
        _mark_full(rows, states, daily.assign(limit=limits[daily.day - horizon.first, daily.fc_index]))

    kept = states[logged] > 0
    validator.counts["lines whose FC was not a candidate"] = int((~kept).sum())
    if not kept.all():
        causes = "; ".join(f"{reason}: {lines.sum():,}" for reason, lines in left_out.items() if lines.any())
        finding = f"In {(~kept).sum():,} of {len(kept):,} logged lines the FC was not a candidate ({causes})"
        if kept.mean() * usable < 0.5:
            raise InputError(f"{finding}: check that inventory and fcs cover the log's SKUs, FCs and dates.")
        validator.warnings.add(f"{finding}. They are left out of training.")
    return kept


def _had_started(
    daily: pd.DataFrame, accepting: np.ndarray, names: pd.Series, horizon: Horizon, notes: WarningLog
) -> np.ndarray:
    """Days x FCs. An FC that opened during the log with no `opens` date would be learned as one that is shunned."""
    lines, started = np.zeros(accepting.shape), np.ones(accepting.shape, bool)
    lines[daily.day - horizon.first, daily.fc_index] = daily.line_count
    offered = lines.sum(axis=1, keepdims=True) * accepting
    for site, name in enumerate(names):
        days = np.flatnonzero(lines[:, site])
        if not len(days):
            if offered[:, site].any():
                notes.add(
                    f"{name} is open but never ships in the log, and may get little. If it is new, set its opens."
                )
            continue
        share = lines[:, site].sum() / max(offered[days[0] : days[-1] + 1, site].sum(), 1)
        before, after = offered[: days[0], site], offered[days[-1] + 1 :, site]
        began, ended = (
            len(days) >= 3 and np.count_nonzero(gap) >= _SILENT_DAYS and share * gap.sum() >= _SILENT_LINES
            for gap in (before, after)
        )
        if began:
            started[: days[0], site] = False
            notes.add(f"{name} first ships on {to_date(horizon.first + days[0])}, so training takes it to open then.")
        if ended:
            notes.add(f"{name} last shipped on {to_date(horizon.first + days[-1])}, but is open in fcs: has it closed?")
    return started


def _mark_full(rows: Rows, states: np.ndarray, daily: pd.DataFrame) -> None:
    """So that the model does not mistake an FC that had reached its capacity for one that is shunned."""
    time = rows["day"].astype(np.int64) * SECONDS_PER_DAY + rows["second_of_day"]
    for full in daily[(daily.units + 1 > daily.limit) & (daily.units <= _OVERRUN * daily.limit)].itertuples():
        rest_of_day = full.day * SECONDS_PER_DAY + np.array([full.last_second + 1, SECONDS_PER_DAY])
        later = states[slice(*np.searchsorted(time, rest_of_day)), full.fc_index]
        later[later == IN_STOCK] = FULL
