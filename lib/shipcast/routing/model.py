"""A trained routing model, and its stored form."""

from dataclasses import dataclass, fields
from datetime import date
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from pydantic import model_validator

from shipcast.engine.lags import Lags
from shipcast.inputs.conditions import standardize_conditions
from shipcast.routing.features import PAIR_FEATURES, Encoder
from shipcast.routing.migrations import migrate_metadata, migrate_tensors
from shipcast.training.model_files import BaseCard, Files, pack, read_format_version, unpack
from shipcast.training.stored_keys import StoredKeys
from shipcast_models.inference.basket_terms import BASKET_FEATURES
from shipcast_models.inference.line_encoder import LINE_FEATURES
from shipcast_models.routing.drift import Drift
from shipcast_models.routing.network import STATE_FEATURES, NetworkShape
from shipcast_models.routing.pairs import Fcs
from shipcast_models.routing.router import Router


class RoutingMetadata(BaseCard):
    format_version: int = 2
    features: dict[str, list[str]] = {
        "line": LINE_FEATURES,
        "fc": ["lat", "lon", "name"],
        "pair": PAIR_FEATURES,
        "state": STATE_FEATURES,
        "basket": BASKET_FEATURES,
    }
    encoder: Encoder
    shape: NetworkShape
    drift: Drift
    drift_given_conditions: Drift
    node_lambda: float
    has_baskets: bool
    log_ends: date
    # The router `evaluated` learned from no line after this time, in seconds since 1970 on the log's clock.
    evaluated_up_to: int
    # The FCs that had been candidates by then.
    evaluated_fcs: StoredKeys

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return migrate_metadata(stored) if stored.get("format_version") == 1 else stored


@dataclass(frozen=True)
class RoutingModel:
    KIND: ClassVar[str] = "routing"

    card: RoutingMetadata
    # What scores: it has also learned from the test lines, which are the most recent.
    router: Router
    # The same router before that, which the metrics describe and which a later model is compared with.
    evaluated: Router
    lags: Lags | None

    def compute_day_scores(
        self, conditions: pd.DataFrame, days: np.ndarray, fc_keys: pd.Series, fcs: Fcs
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return what is added to each FC's scores, and whether its conditions are known, in shape (days, fcs)."""
        z_scores = standardize_conditions(conditions, self.card.encoder.condition_statistics, days, fc_keys)
        scores = self.router.score_days(torch.tensor(days), fcs.embedding_index, torch.tensor(z_scores).nan_to_num())
        return scores.numpy(), ~np.isnan(z_scores).all(axis=2)

    def to_files(self) -> Files:
        lags = {field.name: torch.from_numpy(getattr(self.lags, field.name)) for field in fields(Lags) if self.lags}
        parts = {"router": self.router.to_tensors(), "evaluated": self.evaluated.to_tensors(), "lags": lags}
        return pack(self.card, parts)

    @classmethod
    def from_files(cls, files: Files, where: str) -> "RoutingModel":
        card, parts = unpack(RoutingMetadata, files, where)
        if read_format_version(files) == 1:
            parts["router"] = migrate_tensors(parts["network"], card.shape)
            parts["evaluated"] = migrate_tensors(parts["evaluated"], card.shape)
        router, evaluated = (Router.from_tensors(card.shape, parts[name]) for name in ("router", "evaluated"))
        lags = Lags(**{name: tensor.numpy() for name, tensor in parts["lags"].items()}) if "lags" in parts else None
        return cls(card, router, evaluated, lags)
