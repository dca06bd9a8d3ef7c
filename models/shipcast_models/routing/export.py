"""Export a trained router to the arrays that the scoring kernel reads."""

import numpy as np
import torch

from shipcast_models.inference.line_encoder import ITEM_KEYS, UNKNOWN
from shipcast_models.inference.vectors import LANE_COUNT
from shipcast_models.inference.weights import PairWeights, ScoringWeights
from shipcast_models.routing.pairs import Fcs
from shipcast_models.routing.router import Router

MAX_ABSOLUTE_SCORE = 50


@torch.no_grad()
def export_weights(router: Router, fcs: Fcs) -> ScoringWeights:
    network = router.network
    mlp, terms = network.mlp, network.terms
    assert terms, "The paper's plain MLP is only a baseline, and is never stored."
    gates = terms.gates

    def select_fcs(table: torch.Tensor) -> torch.Tensor:
        return table.flatten(end_dim=-2)[:, fcs.embedding_index] * (fcs.embedding_index != UNKNOWN)

    zip3_curves, zip_curves = (curves.flatten(1).T for curves in terms.compute_curves())
    affinity_tables = [torch.zeros(0, network.shape.fc_count), *(one.scores for one in router.affinities.values())]
    pair_weights = PairWeights._make(
        _to_array(tensor)
        for tensor in (
            fcs.point,
            fcs.region_code,
            _pad(mlp.compute_fc_table(fcs)),
            _pad(mlp.pair[:2]),
            _pad(_pad(mlp.second.weight).T),
            _pad(mlp.second.bias),
            _pad(mlp.output),
            terms.fc_bias[fcs.embedding_index],
            zip3_curves,
            zip_curves,
            select_fcs(terms.lane),
            select_fcs(terms.region + terms.option_region),
            select_fcs(terms.compute_time_table()),
            select_fcs(torch.cat(affinity_tables)),
        )
    )
    return ScoringWeights(
        line_layer=_to_array(_pad(mlp.line.weight.T)),
        line_bias=_to_array(_pad(mlp.line.bias + mlp.ship_option_embedding)),
        gate_layer=_to_array(gates.hidden.weight.T),
        gate_bias=_to_array(gates.hidden.bias + gates.ship_option_embedding),
        gate_output=_to_array(gates.output.weight.T),
        gate_steps=_to_array(gates.output.bias + gates.weight_basis.T @ gates.weight_steps),
        region_count=network.shape.region_count,
        affinity_hashes={ITEM_KEYS.index(key): _to_array(one.hashes) for key, one in router.affinities.items()},
        pair_weights=pair_weights,
        stock_multipliers=_to_multipliers(network.compute_stock_scores()),
        basket_multipliers=_to_multipliers(network.compute_basket_scores()),
        availability=router.availability.select_fcs(fcs.embedding_index),
    )


def _pad(tensor: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.pad(tensor, (0, -tensor.shape[-1] % LANE_COUNT))


def _to_array(tensor: torch.Tensor) -> np.ndarray:
    return np.array(tensor.detach().numpy(), order="C")


def _to_multipliers(scores: torch.Tensor) -> np.ndarray:
    return scores.double().clamp(-MAX_ABSOLUTE_SCORE, MAX_ABSOLUTE_SCORE).exp().numpy()
