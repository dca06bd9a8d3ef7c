"""What a planner could predict without a network, under the same candidates."""

import numpy as np
import torch

from shipcast_models.routing.examples import Examples, Predictor

MAX_NEAREST_FC_CELLS = 5_000_000


def fit_zip2_shares(train: Examples, zip2_by_zip3: np.ndarray) -> Predictor:
    """Predict each FC's share of the lines to zips with the same first two characters, among a line's candidates."""
    zip2_indexes = torch.from_numpy(zip2_by_zip3)
    counts = torch.zeros(int(zip2_indexes.max()) + 1, train.fc_count)
    counts.index_put_((zip2_indexes[train.lines.zip3_index], train.chosen_fc_index), torch.ones(1), accumulate=True)
    # One line's worth of the network's shares, so that no candidate is impossible.
    network_counts = counts.sum(dim=0) + 1
    scores = (counts + network_counts / network_counts.sum()).log()

    def predict(examples: Examples) -> torch.Tensor:
        line_scores = scores[zip2_indexes[examples.lines.zip3_index]]
        return line_scores.masked_fill(examples.states == 0, -torch.inf).log_softmax(dim=1)

    return predict


def fit_nearest_fc(train: Examples) -> Predictor:
    """Predict the nearest candidate. The others share the probability that it is wrong, as measured on `train`."""
    sample = train.take(slice(None, None, 1 + train.states.numel() // MAX_NEAREST_FC_CELLS))
    is_hit = _find_nearest(sample).gather(1, sample.chosen_fc_index.unsqueeze(1)).squeeze(1)
    has_alternative = (sample.states > 0).sum(dim=1) > 1
    hit_rate = (is_hit[has_alternative].sum() + 1) / (has_alternative.sum() + 2)

    def predict(examples: Examples) -> torch.Tensor:
        is_candidate = examples.states > 0
        alternative_counts = (is_candidate.sum(dim=1, keepdim=True) - 1).clamp(min=1)
        weights = torch.where(_find_nearest(examples), hit_rate, (1 - hit_rate) / alternative_counts) * is_candidate
        return weights.log().log_softmax(dim=1)

    return predict


def _find_nearest(examples: Examples) -> torch.Tensor:
    """Return a mask of shape (lines, fcs)."""
    pairs = examples.build_pairs()
    negated_km = examples.scatter_scores(pairs, -pairs.km)
    return negated_km == negated_km.amax(dim=1, keepdim=True)
