"""Convert a routing model of format 1 to format 2. The terms that it lacks are neutral, so its scores are unchanged."""

from typing import Any

import torch

from shipcast.training.model_files import Tensors
from shipcast_models.routing.network import NetworkShape, RoutingNetwork
from shipcast_models.routing.router import Router

ENCODER_KEYS = {
    "areas": "zip3s",
    "options": "ship_options",
    "middle": "means",
    "spread": "stds",
    "usual_conditions": "condition_statistics",
}
SHAPE_KEYS = {
    "line_features": "line_feature_count",
    "site_features": "fc_feature_count",
    "options": "ship_option_count",
    "areas": "zip3_count",
    "identities": "fc_count",
    "hidden": "hidden_sizes",
    "additive": "has_additive_terms",
}
TENSOR_KEYS = {
    "mlp.option": "mlp.ship_option_embedding",
    "mlp.site.weight": "mlp.fc.weight",
    "mlp.identity": "mlp.fc_embedding",
    "terms.bias": "terms.fc_bias",
    "terms.lanes": "terms.lane",
    "terms.states": "state_weights",
    "terms.baskets": "basket_weights",
    "terms.bulk.0.weight": "terms.gates.hidden.weight",
    "terms.bulk.0.bias": "terms.gates.hidden.bias",
    "terms.bulk.2.weight": "terms.gates.output.weight",
    "terms.bulk.2.bias": "terms.gates.output.bias",
}


def migrate_metadata(stored: dict[str, Any]) -> dict[str, Any]:
    return stored | {
        "format_version": 2,
        "encoder": {ENCODER_KEYS.get(key, key): value for key, value in stored["encoder"].items()} | {"regions": []},
        "shape": {SHAPE_KEYS[key]: value for key, value in stored["shape"].items()} | {"region_count": 1},
    }


def migrate_tensors(stored: Tensors, shape: NetworkShape) -> dict[str, torch.Tensor]:
    network = RoutingNetwork(shape)
    weights = network.state_dict()
    for tensor in weights.values():
        tensor.zero_()
    for key, tensor in stored.items():
        # Format 1 has only the first gate. With zero weights, each of the others is 1.
        weights[TENSOR_KEYS.get(key, key)][: len(tensor)] = tensor
    return Router.from_network(network).to_tensors()
