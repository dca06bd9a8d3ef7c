"""Estimate how often a likely candidate has run out, or is full, when a line arrives."""

from dataclasses import dataclass

import torch

from shipcast_models.inference.availability import PERIOD_COUNT, SLOTS_PER_PERIOD
from shipcast_models.inference.stock_levels import FULL, RAN_OUT, STOCK_LEVEL_COUNT
from shipcast_models.inference.weights import AvailabilityRates
from shipcast_models.routing.examples import Examples

PRIOR_LINE_COUNT = 20
MAX_RATE = 0.9


@dataclass(frozen=True)
class Availability:
    """The probability that a likely candidate turns out to be unavailable, by three-hour period of the day.

    Attributes:
        stockout_rates: Shape (periods, stock levels).
        full_rates: Shape (periods, FC embeddings).
    """

    stockout_rates: torch.Tensor
    full_rates: torch.Tensor

    @classmethod
    def create_certain(cls, embedding_count: int) -> "Availability":
        return cls(torch.zeros(PERIOD_COUNT, STOCK_LEVEL_COUNT), torch.zeros(PERIOD_COUNT, embedding_count))

    @classmethod
    def fit(
        cls, examples: Examples, scores: torch.Tensor, state_scores: torch.Tensor, embedding_count: int
    ) -> "Availability":
        """Measure how much probability each line's best candidate loses once the states are known.

        That is less than how often the replay marks it, where receipts that the inputs lack kept it in stock.
        """
        best_index = scores.argmax(dim=1, keepdim=True)

        def take_best(values: torch.Tensor) -> torch.Tensor:
            return values.gather(1, best_index).squeeze(1).cpu()

        probabilities = take_best(scores.softmax(dim=1))
        lost = (probabilities - take_best(state_scores.softmax(dim=1))).clamp(min=0)
        has_alternative = (examples.states > 0).sum(dim=1).cpu() > 1
        states = take_best(examples.states)
        period_index = examples.lines.time_slot_index.cpu().long() // SLOTS_PER_PERIOD

        def estimate_rates(state: int, column_index: torch.Tensor, column_count: int) -> torch.Tensor:
            sums = torch.zeros(PERIOD_COUNT, column_count, 2)
            values = torch.stack([lost * (states == state), probabilities * has_alternative], dim=1)
            sums.index_put_((period_index, column_index.long()), values, accumulate=True)
            period_rates = sums[..., 0].sum(dim=1, keepdim=True) / (sums[..., 1].sum(dim=1, keepdim=True) + 1)
            rates = (sums[..., 0] + PRIOR_LINE_COUNT * period_rates) / (sums[..., 1] + PRIOR_LINE_COUNT)
            return rates.clamp(max=MAX_RATE)

        embedding_index = examples.fcs.embedding_index[best_index.squeeze(1)].cpu()
        return cls(
            estimate_rates(RAN_OUT, take_best(examples.stock_levels), STOCK_LEVEL_COUNT),
            estimate_rates(FULL, embedding_index, embedding_count),
        )

    def select_fcs(self, embedding_index: torch.Tensor) -> AvailabilityRates:
        return AvailabilityRates(self.stockout_rates.numpy(), self.full_rates[:, embedding_index].contiguous().numpy())
