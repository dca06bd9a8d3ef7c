"""Train on a few candidates a line instead of all of them.

A line keeps its best-scored candidates, the chosen one, and a uniform sample of the rest. The sampled scores are
corrected by the log of the sampling rate, so the loss has the same optimum as over all candidates (McFadden, 1978).
Every line then has the same number of pairs, whatever the number of FCs.
"""

from typing import NamedTuple

import torch

from shipcast_models.routing.examples import Examples, score_examples
from shipcast_models.routing.network import RoutingNetwork
from shipcast_models.routing.pairs import Fcs, Lines, Pairs, look_up, take_rows

TOP_COUNT = 6
SAMPLED_COUNT = 2
# The correction of a column that only pads a line with few candidates.
PADDING_SCORE = -1e4


class Choices(NamedTuple):
    """Sampled examples. `chosen_column` has shape (lines,), and the other tensors (lines, sampled candidates)."""

    lines: Lines
    chosen_column: torch.Tensor
    fc_index: torch.Tensor
    km: torch.Tensor
    zip3_km: torch.Tensor
    is_in_region: torch.Tensor
    states: torch.Tensor
    stock_levels: torch.Tensor
    basket_codes: torch.Tensor
    # Flat indexes into the (days, fcs) table of conditions.
    condition_index: torch.Tensor
    correction: torch.Tensor

    @property
    def line_count(self) -> int:
        return len(self.chosen_column)

    def take(self, rows: torch.Tensor | slice) -> "Choices":
        return Choices._make([self.lines.take(rows), *(take_rows(column, rows) for column in self[1:])])

    def compute_log_probabilities(self, network: RoutingNetwork, fcs: Fcs, conditions: torch.Tensor) -> torch.Tensor:
        scores = network(Pairs(self.lines, fcs, None, self.fc_index, self.km, self.zip3_km, self.is_in_region))
        scores = scores + look_up(network.compute_state_scores(), self.states.int())
        scores = scores + look_up(network.compute_stock_scores(), self.stock_levels.int())
        scores = scores + look_up(network.compute_basket_scores(), self.basket_codes.int())
        scores = scores + look_up(network.compute_condition_scores(conditions), self.condition_index)
        return (scores + self.correction).log_softmax(dim=1)


def sample_choices(network: RoutingNetwork, examples: Examples, generator: torch.Generator) -> Choices:
    chunks = [_sample_chunk(network, chunk, generator) for chunk in examples.iterate_chunks()]
    columns = zip(*(chunk[1:] for chunk in chunks), strict=True)
    return Choices._make([examples.lines, *map(torch.cat, columns)])


def _sample_chunk(network: RoutingNetwork, examples: Examples, generator: torch.Generator) -> Choices:
    device = examples.states.device
    chosen_fc_index = examples.chosen_fc_index.unsqueeze(1)
    if examples.fc_count <= TOP_COUNT + SAMPLED_COUNT:
        fc_index = torch.arange(examples.fc_count, device=device).repeat(len(examples), 1)
        correction = torch.zeros(fc_index.shape, device=device)
    else:
        top_index = score_examples(network, examples).topk(TOP_COUNT, sorted=False).indices
        is_candidate = examples.states > 0
        priorities = torch.rand(is_candidate.shape, generator=generator, device=device).add_(is_candidate)
        priorities.scatter_(1, chosen_fc_index, 2).scatter_(1, top_index, -1)
        fc_index = torch.cat([top_index, priorities.topk(SAMPLED_COUNT, sorted=False).indices], dim=1)
        sampling_ratios = (is_candidate.sum(dim=1, keepdim=True) - TOP_COUNT) / SAMPLED_COUNT
        is_sampled = torch.arange(fc_index.shape[1], device=device) >= TOP_COUNT
        correction = sampling_ratios.clamp(min=1).log() * is_sampled
    pairs = Pairs.build(examples.lines, examples.fcs, None, fc_index.int())
    states = examples.states.gather(1, fc_index)
    return Choices(
        lines=examples.lines,
        chosen_column=(fc_index == chosen_fc_index).byte().argmax(dim=1),
        fc_index=pairs.fc_index,
        km=pairs.km,
        zip3_km=pairs.zip3_km,
        is_in_region=pairs.is_in_region,
        states=states,
        stock_levels=examples.stock_levels.gather(1, fc_index),
        basket_codes=examples.basket_codes.gather(1, fc_index),
        condition_index=pairs.expand(examples.day_index * examples.fc_count) + pairs.fc_index,
        correction=correction.masked_fill_(states == 0, PADDING_SCORE),
    )
