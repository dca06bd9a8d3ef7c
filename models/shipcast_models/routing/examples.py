"""Logged choices to train and test on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from shipcast_models.routing.network import RoutingNetwork
from shipcast_models.routing.pairs import Fcs, Lines, Pairs, look_up, take_rows

# The (line, FC) cells that are scored at once, by device type.
CELLS_PER_CHUNK = {"cpu": 200_000, "cuda": 16_000_000}


@dataclass(frozen=True)
class Examples:
    """Order lines in time order, with their candidates and the FC that shipped each.

    Attributes:
        states: Shape (lines, fcs), uint8. Zero for an FC that is no candidate, else IN_STOCK, RAN_OUT or FULL.
        stock_levels: Shape (lines, fcs), uint8. See `get_stock_level`.
        basket_codes: Shape (lines, fcs), uint8. Zero for a line on its own.
        chosen_fc_index: Shape (lines,), int64.
        units: Shape (lines,).
        day_index: Shape (lines,), int32. Counts from `first_day`, an epoch day.
        conditions: Shape (days, fcs, 2). Standardized labour and backlog.
    """

    lines: Lines
    fcs: Fcs
    states: torch.Tensor
    stock_levels: torch.Tensor
    basket_codes: torch.Tensor
    chosen_fc_index: torch.Tensor
    units: torch.Tensor
    day_index: torch.Tensor
    first_day: int
    conditions: torch.Tensor

    def __len__(self) -> int:
        return len(self.chosen_fc_index)

    @property
    def fc_count(self) -> int:
        return self.states.shape[1]

    def _map_line_tensors(self, function: Callable[[torch.Tensor], torch.Tensor]) -> "Examples":
        return replace(
            self,
            lines=Lines._make(map(function, self.lines)),
            states=function(self.states),
            stock_levels=function(self.stock_levels),
            basket_codes=function(self.basket_codes),
            chosen_fc_index=function(self.chosen_fc_index),
            units=function(self.units),
            day_index=function(self.day_index),
        )

    def take(self, rows: np.ndarray | torch.Tensor | slice) -> "Examples":
        """Select lines by a slice or by integer indexes."""
        return self._map_line_tensors(lambda values: take_rows(values, rows))

    def to(self, device: torch.device | str) -> "Examples":
        examples = self._map_line_tensors(lambda values: values.to(device))
        return replace(examples, fcs=self.fcs.to(device), conditions=self.conditions.to(device))

    def mask_embeddings(self, is_known: np.ndarray | torch.Tensor) -> "Examples":
        return replace(self, fcs=self.fcs.mask_embeddings(is_known))

    def iterate_chunks(self) -> Iterator["Examples"]:
        chunk_size = max(1, CELLS_PER_CHUNK[self.states.device.type] // self.fc_count)
        for start in range(0, len(self), chunk_size):
            yield self.take(slice(start, start + chunk_size))

    def build_pairs(self) -> Pairs:
        """Return every (line, candidate) pair, in row-major order."""
        line_index, fc_index = self.states.nonzero().T.int().contiguous()
        return Pairs.build(self.lines, self.fcs, line_index, fc_index)

    def scatter_scores(self, pairs: Pairs, scores: torch.Tensor) -> torch.Tensor:
        """Return the scores of `build_pairs` in shape (lines, fcs), with minus infinity for the other FCs."""
        cell_index = pairs.expand(torch.arange(len(self), device=scores.device) * self.fc_count) + pairs.fc_index
        cells = scores.new_full((self.states.numel(),), -torch.inf)
        return cells.scatter_(0, cell_index, scores).view(self.states.shape)


# Maps a chunk of examples to log probabilities of shape (lines, fcs).
Predictor = Callable[[Examples], torch.Tensor]


@torch.no_grad()
def score_examples(network: RoutingNetwork, examples: Examples) -> torch.Tensor:
    """Return scores of shape (lines, fcs), with every term but those of the states."""
    condition_scores = network.compute_condition_scores(examples.conditions)
    basket_scores = network.compute_basket_scores()
    stock_scores = network.compute_stock_scores()
    chunks = []
    for chunk in examples.iterate_chunks():
        pairs = chunk.build_pairs()
        scores = chunk.scatter_scores(pairs, network(pairs))
        scores += condition_scores.index_select(0, chunk.day_index)
        scores += look_up(stock_scores, chunk.stock_levels.int())
        chunks.append(scores.add_(look_up(basket_scores, chunk.basket_codes.int())))
    return torch.cat(chunks)


@torch.no_grad()
def add_state_scores(network: RoutingNetwork, examples: Examples, scores: torch.Tensor) -> torch.Tensor:
    """Return `scores` given which candidates had run out or were full, which only a log can tell."""
    return scores + look_up(network.compute_state_scores(), examples.states.int())
