"""Each item's affinity for each FC: how much more often it ships from there than the network expects."""

from dataclasses import dataclass

import torch
from torch.nn.functional import cross_entropy, one_hot

from shipcast_models.inference.basket_terms import JOINED_BIT
from shipcast_models.inference.line_encoder import ITEM_KEYS, UNKNOWN
from shipcast_models.routing.evaluation import is_significant
from shipcast_models.routing.examples import Examples
from shipcast_models.routing.pairs import Lines

MAX_CELLS_PER_TABLE = 1_000_000
# In lines: how much evidence moves a multiplier away from 1.
PRIOR_STRENGTHS = (0.1, 0.4, 1.5, 6.0, 24.0)
VALIDATION_FRACTION = 0.15
MAX_VALIDATION_CELLS = 1_000_000


@dataclass(frozen=True)
class Affinity:
    """The scores of one of ITEM_KEYS.

    Attributes:
        hashes: Shape (values,), sorted.
        scores: Shape (values + 1, FC embeddings). Row UNKNOWN, for any other hash, and column UNKNOWN are zero.
    """

    hashes: torch.Tensor
    scores: torch.Tensor

    def find_rows(self, hashes: torch.Tensor) -> torch.Tensor:
        positions = torch.searchsorted(self.hashes, hashes.contiguous()).clamp_(max=len(self.hashes) - 1)
        return torch.where(self.hashes[positions] == hashes, positions + 1, UNKNOWN)

    def score_lines(self, hashes: torch.Tensor, embedding_index: torch.Tensor) -> torch.Tensor:
        """Return scores of shape (lines, fcs)."""
        return self.scores.index_select(1, embedding_index).index_select(0, self.find_rows(hashes))

    def to(self, device: torch.device | str) -> "Affinity":
        return Affinity(self.hashes.to(device), self.scores.to(device))


def get_hashes(lines: Lines, key: str) -> torch.Tensor:
    return lines.item_hashes[:, ITEM_KEYS.index(key)]


def fit_affinities(
    examples: Examples, scores: torch.Tensor, line_weights: torch.Tensor, embedding_count: int
) -> dict[str, Affinity]:
    """Fit a table for each key that improves the latest lines, given the coarser keys.

    Args:
        scores: The network's, shape (lines, fcs).
        line_weights: Shape (lines,). Less than 1 for old lines if the router has changed.
    """
    ages = torch.arange(len(examples) - 1, -1, -1, device=scores.device)
    # A line that follows an earlier one of its basket is no further evidence.
    weights = line_weights * ~(examples.basket_codes & JOINED_BIT).bool().any(dim=1)
    is_train = ages >= VALIDATION_FRACTION * len(examples)
    rows = (~is_train & (weights > 0)).nonzero().squeeze(1)
    rows = rows[:: 1 + len(rows) * examples.fc_count // MAX_VALIDATION_CELLS]
    validation = examples.take(rows)
    embedding_index = examples.fcs.embedding_index

    def compute_losses(validation_scores: torch.Tensor) -> torch.Tensor:
        return cross_entropy(validation_scores, validation.chosen_fc_index, reduction="none")

    # Validation needs scores whose tables have not seen the validation lines.
    train_scores = scores
    affinities = {}
    for key in _list_distinct_keys(examples.lines) if len(rows) > 1 else ():
        hashes = get_hashes(examples.lines, key)
        counts = _count_lines(examples, hashes, train_scores, weights * is_train, embedding_count)
        baseline_losses = compute_losses(train_scores[rows])
        gains = {}
        for strength in PRIOR_STRENGTHS:
            added_scores = counts.build_affinity(strength).score_lines(hashes[rows], embedding_index)
            gains[strength] = baseline_losses - compute_losses(train_scores[rows] + added_scores)
        strength, gain = max(gains.items(), key=lambda item: item[1].mean().item())
        if is_significant(gain):
            train_scores = train_scores + counts.build_affinity(strength).score_lines(hashes, embedding_index)
            affinities[key] = _count_lines(examples, hashes, scores, weights, embedding_count).build_affinity(strength)
            scores = scores + affinities[key].score_lines(hashes, embedding_index)
    return affinities


def _list_distinct_keys(lines: Lines) -> list[str]:
    """Return the keys that vary, without those that only restate the SKU."""
    value_counts = {key: len(get_hashes(lines, key).unique()) for key in ITEM_KEYS}
    restating_keys = ("box", "item") if value_counts["item"] == value_counts["sku"] else ()
    return [key for key in ITEM_KEYS if value_counts[key] > 1 and key not in restating_keys]


@dataclass(frozen=True)
class _Counts:
    """Weighted lines, in the shape of `Affinity.scores`."""

    hashes: torch.Tensor
    observed: torch.Tensor
    expected: torch.Tensor

    def build_affinity(self, prior_strength: float) -> Affinity:
        """Return the log of each multiplier's posterior mean under a gamma prior with mean 1."""
        scores = ((self.observed + prior_strength) / (self.expected + prior_strength)).log()
        scores[UNKNOWN] = 0
        scores[:, UNKNOWN] = 0
        return Affinity(self.hashes, scores)


def _count_lines(
    examples: Examples, hashes: torch.Tensor, scores: torch.Tensor, weights: torch.Tensor, embedding_count: int
) -> _Counts:
    values, line_counts = hashes.unique(return_counts=True)
    most_frequent = line_counts.argsort(descending=True, stable=True)[: MAX_CELLS_PER_TABLE // embedding_count]
    values = values[most_frequent].sort().values
    row_index = Affinity(values, scores).find_rows(hashes)
    observed = scores.new_zeros(len(values) + 1, examples.fc_count)
    observed.index_put_((row_index, examples.chosen_fc_index), weights, accumulate=True)
    expected = torch.zeros_like(observed).index_add_(0, row_index, scores.softmax(dim=1).mul_(weights.unsqueeze(1)))
    to_embeddings = one_hot(examples.fcs.embedding_index.long(), embedding_count).float()
    return _Counts(values, observed @ to_embeddings, expected @ to_embeddings)
