"""Tell users what qualifies a forecast's numbers."""

import numpy as np
import pandas as pd

from shipcast.dates import to_epoch_day
from shipcast.engine.novelty import NOVELTIES
from shipcast.errors import InputError
from shipcast.forecast.brief import Brief
from shipcast.warning_log import WarningLog

_MUCH = 0.1
_STALE_MODEL_DAYS = 60


def check_fit(brief: Brief) -> None:
    card, inputs, demand = brief.model.card, brief.inputs, brief.demand
    encoder, orders, notes = card.encoder, demand.orders, brief.inputs.warnings
    supplied = orders.available_columns | (
        inputs.catalogue.available_columns if "sku" in orders.available_columns else frozenset()
    )
    if "hazmat" in set(encoder.learned_from) - supplied:
        raise InputError(
            "The model was trained with hazmat, but these orders have none: add the column, or sku and items."
        )
    if missing := [name for name in encoder.input_columns if name not in supplied]:
        notes.add(f"The model was trained with {', '.join(missing)}, which these orders lack, so it is less exact.")

    if brief.log and (brief.log.shipments is None) != (brief.model.lags is None):
        notes.add(
            "ship_time is in only one of the log and the model's training data, so this forecast and the actuals are "
            "dated differently: train again, or unpin the model."
        )

    fcs = inputs.fc_network.fcs
    if len(new := fcs.fc[~fcs.key.isin(encoder.fcs) & (fcs.closes > demand.horizon.first)]):
        notes.add(f"The model has not seen {', '.join(new[:10])} ship, and scores each as a typical FC in its place.")
    if (age := demand.horizon.first - to_epoch_day(card.log_ends)) > _STALE_MODEL_DAYS:
        notes.add(f"The model learned from a log that ends {age} days before the forecast: train again.")


def note_baskets(brief: Brief) -> None:
    if brief.baskets and not brief.model.card.has_baskets:
        brief.inputs.warnings.add("The model has not learned from multi-line orders, so it routes their lines alone.")


def note_novelties(counts: np.ndarray, has_skus: bool, notes: WarningLog) -> None:
    for finding, (lines, looked_at) in zip(NOVELTIES, counts, strict=True):
        if lines > _MUCH * looked_at and (has_skus or "SKU" not in finding):
            notes.add(f"{lines / looked_at:.0%} of the lines to score {finding}, so their routing is less certain.")


def note_results(scenario: str, tables: dict[str, pd.DataFrame], notes: WarningLog) -> None:
    changes, network = tables["stock_changes"].groupby("change").units.sum(), tables["network_drain"]
    if (assumed := changes.get("shipped from assumed", 0)) > 0.005 * network.expected_units.sum():
        notes.add(
            f"In {scenario}, {assumed / network.expected_units.sum():.0%} of units ship from stock that is assumed to "
            "be replenished beyond the planned receipts."
        )
    moved = [
        f"{changes[key]:,.0f} {word}"
        for key, word in (("copied", "added as a copy"), ("moved in", "moved"), ("stranded", "stranded"))
        if key in changes
    ]
    if moved:
        notes.add(f"In {scenario}, units of stock and receipts: {', '.join(moved)}.")
    reasons = tables["unfulfilled"].groupby("reason").expected_units.sum()
    if reasons.sum() > 0.01 * network.demand_units.sum():
        causes = "; ".join(f"{reason}: {units:,.0f}" for reason, units in reasons.items())
        notes.add(
            f"In {scenario}, {reasons.sum() / network.demand_units.sum():.1%} of units are unfulfilled ({causes})."
        )
