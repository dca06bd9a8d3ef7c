"""A trained delivery model."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import field_validator

from shipcast.delivery.features import Encoder
from shipcast.training.model_files import BaseCard, Files, Tensors, pack, unpack
from shipcast.training.stored_keys import ByStoredKey, migrate_keys
from shipcast_models.delivery.day_bins import DayBins
from shipcast_models.delivery.decisions import DecisionNetwork
from shipcast_models.delivery.outcomes import OutcomeModel, Outlook
from shipcast_models.delivery.policy_value import Promises
from shipcast_models.delivery.shipments import Features


class DeliveryCard(BaseCard):
    format_version: int = 2
    encoder: Encoder
    bins: DayBins
    # Each mode's spelling, by its key.
    modes: ByStoredKey[str]
    promise_follows_mode: bool
    # The pool for the day after the log.
    last_pool: dict[int, list[float]]
    # Distances for an order whose FC is not known yet, and their probabilities. None stands for equal ones.
    usual_km: list[float]
    usual_km_weights: list[float] | None = None
    logged_on_time: float
    # The commonest promise, overall and for each ship option that the log names.
    usual_promise: int
    promise_by_option: ByStoredKey[int]
    # The trade-off that the decision network was trained for, and the method that did best there on validation.
    trained_for: tuple[float | None, float | None, bool]
    late_cost: float
    best_decision: Literal["direct", "paper"] = "direct"
    # What the `lanes` tensors refer to by number.
    lane_names: dict[str, list[str]] = {}
    findings: list[str] = []

    @field_validator("lane_names")
    @classmethod
    def _migrate_lane_names(cls, names: dict[str, list[str]]) -> dict[str, list[str]]:
        return {column: keys if column == "zip3" else migrate_keys(keys) for column, keys in names.items()}


@dataclass(frozen=True)
class DeliveryModel:
    KIND: ClassVar[str] = "delivery"

    card: DeliveryCard
    # What scores: it has also learned from the test orders, which are the most recent.
    outcomes: OutcomeModel
    # The same model before that, which the metrics describe and which a later model is compared with.
    evaluated: OutcomeModel
    decider: DecisionNetwork
    # See lanes.py. Empty unless the log has fc and zip.
    lanes: Tensors

    def promises(self, own: bool) -> Promises:
        return Promises(np.array(self.card.bins.usual_promise), self.card.promise_follows_mode, own)

    def outlook(self, features: Features, routed: np.ndarray) -> Outlook:
        """An order that is not `routed` gets the mean over the usual distances."""
        if routed.all() or not self.card.usual_km:
            return self.outcomes.outlook(features)
        rest = features.take(~routed)
        each = [self.outcomes.outlook(self.card.encoder.unrouted(rest, km)) for km in self.card.usual_km]
        weights = np.array(self.card.usual_km_weights or [1] * len(each), np.float32)
        parts = {
            name: np.average([getattr(one, name) for one in each], axis=0, weights=weights)
            for name in ("days", "cost", "propensity")
        }
        parts["has_evidence"] = np.any([one.has_evidence for one in each], axis=0)
        if routed.any():
            known = self.outcomes.outlook(features.take(routed))
            back = np.argsort(np.argsort(routed, kind="stable"))
            parts = {name: np.concatenate([part, getattr(known, name)])[back] for name, part in parts.items()}
        return Outlook(self.card.bins, **parts)

    def as_evaluated(self) -> "DeliveryModel":
        return replace(self, outcomes=self.evaluated)

    def to_files(self) -> Files:
        networks = {"outcomes": self.outcomes, "evaluated": self.evaluated, "decider": self.decider}
        return pack(
            self.card, {name: network.state_dict() for name, network in networks.items()} | {"lanes": self.lanes}
        )

    @classmethod
    def from_files(cls, files: Files, where: str) -> "DeliveryModel":
        card, parts = unpack(DeliveryCard, files, where)
        if card.format_version == 1:
            # Format 1 has one outcome model, which was neither refitted nor calibrated.
            parts["outcomes"]["day_offsets"] = torch.zeros(card.bins.is_risky.shape)
            parts["evaluated"] = parts["outcomes"]
            card = card.model_copy(update={"format_version": 2})
        shape = card.encoder.shape(len(card.modes))
        outcomes = OutcomeModel(shape, card.bins)
        evaluated = OutcomeModel(shape, card.bins)
        decider = DecisionNetwork(shape)
        outcomes.load_state_dict(parts["outcomes"])
        evaluated.load_state_dict(parts["evaluated"])
        decider.load_state_dict(parts["decider"])
        return cls(card, outcomes, evaluated, decider, parts.get("lanes", {}))
