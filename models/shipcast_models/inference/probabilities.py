"""Each line's probabilities over its candidates, where nothing is known of stock or baskets."""

from collections.abc import Mapping

import numpy as np

from shipcast_models.inference.availability import average_probabilities
from shipcast_models.inference.candidates import Candidates
from shipcast_models.inference.kernel import score_candidates
from shipcast_models.inference.stock_levels import UNKNOWN_LEVEL
from shipcast_models.inference.weights import ScoringWeights


def compute_probabilities(
    weights: ScoringWeights,
    lines: Mapping[str, np.ndarray],
    candidates: Candidates,
    added_scores: np.ndarray | float = 0,
) -> np.ndarray:
    """Return each pair's probability. `added_scores` is by pair."""
    scored = score_candidates(weights, lines, candidates, np.zeros_like(weights.pair_weights.fc_bias))
    pair_weights = scored.weight * np.exp(added_scores)
    stock_levels = np.full(len(pair_weights), UNKNOWN_LEVEL, np.uint8)
    return average_probabilities(
        weights.availability, *candidates, pair_weights, stock_levels, lines["time_slot_index"]
    )
