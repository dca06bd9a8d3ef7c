"""Lane x mode estimates of lateness and cost, for the drain forecast.

A lane's figure is the simulator's at that distance, over a sample of logged orders, plus what the lane has shown of its
own, shrunken. So a lane that a what-if opens has a figure too.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from shipcast.delivery.model import DeliveryModel
from shipcast.engine.lateness import KM_STEP, LaneRates
from shipcast.training.model_files import Tensors
from shipcast_models.delivery.shipments import Features, Shipments

_SAMPLE_ORDERS, _PRIOR_ORDERS = 3_000, 20
_DISTANCES = 28


def learn_lanes(model: DeliveryModel, orders: pa.Table, shipments: Shipments) -> tuple[dict[str, list[str]], Tensors]:
    if not model.card.usual_km:
        return {}, {}
    placed = orders["km"].is_valid().to_numpy()
    rows = orders.select(["fc", "zip3", "ship_option", "km"]).to_pandas()[placed]
    shipments = shipments.take(placed)
    own = np.arange(len(shipments)), shipments.mode
    outlook = model.outcomes.outlook(model.card.encoder.unrouted(shipments.features))
    late = outlook.on_time(shipments.promise[:, None])[own] - shipments.met(shipments.promise)
    codes = {name: pd.factorize(rows[name].fillna(""), sort=True) for name in ("fc", "zip3", "ship_option")}
    errors = pd.DataFrame(
        {"late": np.where(shipments.due(shipments.promise), late, np.nan), "cost": shipments.cost - outlook.cost[own]}
    )
    cells = errors.groupby([codes["fc"][0], codes["zip3"][0], shipments.mode]).agg(["sum", "count"])
    some = np.random.default_rng(0).permutation(len(shipments))[:_SAMPLE_ORDERS]
    arrays = {
        "cells": np.array(cells.index.tolist()),
        "errors": cells.to_numpy(np.float32).reshape(-1, 2, 2),
        "option": codes["ship_option"][0][some],
        "mode": shipments.mode[some],
        "promise": shipments.promise[some],
        "km": rows.km.to_numpy()[some],
    }
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    return {name: names.tolist() for name, (_, names) in codes.items()}, tensors | shipments.features.take(
        some
    )._asdict()


def sample_options(model: DeliveryModel, option_of_mode: Sequence[str]) -> np.ndarray:
    """Each sampled order's ship option: its own if the log has one, and else its mode's."""
    own = np.array(model.card.lane_names["ship_option"], object)[model.lanes["option"].numpy()]
    return np.where(own == "", np.array(option_of_mode, object)[model.lanes["mode"].numpy()], own)


def lane_rates(
    model: DeliveryModel,
    options: np.ndarray,
    areas: Sequence[str],
    fc_keys: pd.Series,
    choose: Callable[[Features, np.ndarray], np.ndarray] | None,
) -> LaneRates:
    """`options` is ship options x sampled orders: which of those stand for each. `choose` is the mode policy."""
    stored, modes = {name: tensor.numpy() for name, tensor in model.lanes.items()}, len(model.card.modes)
    features, promise = Features(*(model.lanes[name] for name in Features._fields)), stored["promise"]
    # The policy sends light parcels by air, say, so a mode's cost is that of the orders which it would get.
    chosen = np.eye(modes)[choose(features, promise)] + 1e-3 if choose else np.ones((len(promise), modes))
    by_distance = np.zeros((len(options), modes + 1, _DISTANCES, 2))
    for step in range(_DISTANCES):
        outlook = model.outcomes.outlook(model.card.encoder.unrouted(features, (step * KM_STEP) ** 2))
        rates = np.stack([1 - outlook.on_time(promise[:, None]), outlook.cost], axis=2)
        weights = options[:, :, None] * chosen + 1e-12
        by_distance[:, :modes, step] = np.einsum("onm,nmk->omk", weights, rates) / weights.sum(axis=1)[:, :, None]
        # The log's mix of modes changes with distance, so the orders that went about this far count most.
        alike = options * (np.exp(-np.abs(np.sqrt(stored["km"]) / KM_STEP - step) / 2) + 1e-9) + 1e-18
        by_distance[:, modes, step] = (
            alike @ rates[np.arange(len(promise)), stored["mode"]] / alike.sum(axis=1)[:, None]
        )

    names, (fc, area, mode) = model.card.lane_names, stored["cells"].T
    lane, row = np.unique(fc * len(names["zip3"]) + area, return_inverse=True)
    errors = np.zeros((len(lane) + 1, modes + 1, 2, 2))
    errors[row + 1, mode] = stored["errors"]
    errors[:, modes] = errors.sum(axis=1)
    # An FC or area that the log lacks has index -1, which is the last row or column: all zero.
    rows = np.zeros((len(names["zip3"]) + 1, len(names["fc"]) + 1), np.int32)
    rows[area, fc] = row + 1
    at = np.ix_(pd.Index(names["zip3"]).get_indexer(areas), pd.Index(names["fc"]).get_indexer(fc_keys))
    return LaneRates(by_distance, rows[at], errors[..., 0] / (errors[..., 1] + _PRIOR_ORDERS))
