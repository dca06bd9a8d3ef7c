"""Give old lines less weight when the router has changed, gradually or on one date."""

import math
from dataclasses import dataclass

import torch
from torch.nn.functional import one_hot

from shipcast_models.routing.examples import Examples
from shipcast_models.routing.negative_sampling import Choices
from shipcast_models.routing.network import RoutingNetwork

# The weight of a line from before a change. It still teaches the rules that stayed.
OUTDATED_WEIGHT = 0.02
BLOCK_COUNT = 64
# The latest blocks, which the validation needs, cannot hold the change.
MIN_BLOCKS_AFTER_CHANGE = 6
MAX_LINES = 200_000
PRIOR_CURVATURE = 2.0


@dataclass(frozen=True)
class Recency:
    """Both fields are fractions of the lines. The default weights all lines equally."""

    half_life: float = math.inf
    change_position: float = 0.0

    def compute_weights(self, line_count: int, device: torch.device) -> torch.Tensor:
        positions = torch.linspace(0, 1, line_count, dtype=torch.float64, device=device)
        weights = 0.5 ** ((1 - positions) / self.half_life)
        return torch.where(positions < self.change_position, OUTDATED_WEIGHT * weights, weights)


@torch.no_grad()
def find_change_position(network: RoutingNetwork, examples: Examples, choices: Choices) -> float:
    """Return the split of the lines at which the residuals by region and FC differ most between its two sides."""
    choices = choices.take(slice(None, None, math.ceil(choices.line_count / MAX_LINES)))
    probabilities = choices.compute_log_probabilities(network, examples.fcs, examples.conditions).exp()
    residuals = one_hot(choices.chosen_column, probabilities.shape[1]) - probabilities
    block_index = torch.arange(choices.line_count, device=network.device) * BLOCK_COUNT // choices.line_count
    row_index = block_index * network.shape.region_count + choices.lines.region_index
    cell_index = (row_index.unsqueeze(1) * examples.fc_count + choices.fc_index).flatten()

    def accumulate(values: torch.Tensor) -> torch.Tensor:
        sums = values.new_zeros(BLOCK_COUNT, network.shape.region_count * examples.fc_count)
        sums.view(-1).index_add_(0, cell_index, values.flatten())
        return sums.cumsum(dim=0)

    gradients = accumulate(residuals)
    curvatures = accumulate(probabilities * (1 - probabilities))
    gains_before = gradients**2 / (curvatures + PRIOR_CURVATURE)
    gains_after = (gradients[-1] - gradients) ** 2 / (curvatures[-1] - curvatures + PRIOR_CURVATURE)
    gains = (gains_before + gains_after).sum(dim=1)[:-MIN_BLOCKS_AFTER_CHANGE]
    return (int(gains.argmax()) + 1) / BLOCK_COUNT
