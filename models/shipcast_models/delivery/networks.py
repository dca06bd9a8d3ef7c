"""The paper's simulator, and the small network that gives one number for each mode."""

from dataclasses import dataclass

import torch
from torch import nn
from torch.nn.functional import embedding_bag, linear, logsigmoid

from shipcast_models.delivery.shipments import GROUPS, KNOTS, Features

_CODE_DROPOUT, _POOL_DROPOUT = 0.05, 0.3
_IMPOSSIBLE = -1e4


@dataclass(frozen=True)
class Shape:
    vocabulary: int
    # For each of GROUPS, how many columns of `codes` and of `numbers` are its own. They stand in that order.
    codes: list[int]
    numbers: list[int]
    pool: int
    modes: int
    width: int = 32


class Tokens(nn.Module):
    """One linear token for each attribute group, and one for the previous day's orders (equations 3 and 4)."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.table = nn.Parameter(0.02 * torch.randn(shape.vocabulary, shape.width))
        self.ramps = nn.Parameter(0.05 * torch.randn(sum(shape.numbers) * KNOTS, shape.width))
        self.bias = nn.Parameter(torch.zeros(len(GROUPS), shape.width))
        self.pool = nn.Parameter(0.02 * torch.randn(shape.pool, shape.width))

    def forward(self, features: Features) -> torch.Tensor:
        """Tokens x orders x width."""
        codes, numbers, pool = features
        if self.training:  # So that the network knows what to make of a new value, and of a day with no yesterday.
            codes = codes * (torch.rand_like(codes, dtype=pool.dtype) >= _CODE_DROPOUT)
            pool = pool * (torch.rand_like(pool[:, :1]) >= _POOL_DROPOUT)
        ramps = (numbers[:, :, None] - torch.arange(KNOTS, device=numbers.device)).clamp_(0, 1).sub_(0.5).flatten(1)
        widths = [count * KNOTS for count in self.shape.numbers]
        tokens = [pool @ self.pool]
        groups = codes.split(self.shape.codes, 1), ramps.split(widths, 1), self.ramps.split(widths), self.bias
        for own_codes, own_ramps, weights, bias in zip(*groups, strict=True):
            token = torch.addmm(bias, own_ramps, weights)
            tokens.append(token + embedding_bag(own_codes, self.table, mode="sum") if own_codes.shape[1] else token)
        return torch.stack(tokens)


class Simulator(nn.Module):
    """An LSTM reads the tokens and then the mode. A second one writes the delay risk, and then the days given the risk.

    The third outcome, on time, follows from the days and the promise. So no draw can contradict itself.
    """

    is_risky: torch.Tensor

    def __init__(self, shape: Shape, is_risky: torch.Tensor) -> None:
        super().__init__()
        self.register_buffer("is_risky", is_risky, persistent=False)
        width = shape.width
        self.tokens = Tokens(shape)
        self.encoder = nn.LSTM(width, width)
        self.mode = nn.Parameter(torch.randn(shape.modes, width))
        self.decoder = nn.Linear(width, 4 * width, bias=False)
        # What the decoder is fed, as its share of the gates: the start, and then no risk or a risk.
        self.fed = nn.Parameter(0.3 * torch.randn(3, 4 * width))
        self.risk = nn.Linear(width, 1)
        self.days = nn.Linear(width, is_risky.shape[1])
        self.usual_days = nn.Parameter(torch.zeros(is_risky.shape))
        with torch.no_grad():  # Open forget gates, or the first tokens would fade before training could use them.
            self.encoder.all_weights[0][2][width : 2 * width] += 2
            self.fed[:, width : 2 * width] += 2

    def forward(self, features: Features, modes: torch.Tensor) -> torch.Tensor:
        """Orders x modes x bins of log probability. `modes` is orders x modes, or one row for all orders."""
        _, (hidden, cell) = self.encoder(self.tokens(features))
        # The mode comes last, so that all modes share the work up to here.
        from_input, from_hidden, input_bias, hidden_bias = self.encoder.parameters()
        by_mode = linear(self.mode, from_input, input_bias + hidden_bias)[modes]
        hidden, cell = _step(linear(hidden[0], from_hidden)[:, None] + by_mode, cell[0, :, None])
        hidden, cell = _step(self.decoder(hidden) + self.fed[0], cell)
        risk, gates, is_risky, usual = self.risk(hidden), self.decoder(hidden), self.is_risky[modes], self.usual_days
        given = []
        for fed, sign, excluded in ((self.fed[1], -1, is_risky), (self.fed[2], 1, ~is_risky)):
            scores = self.days(_step(gates + fed, cell)[0]) + (usual[modes] + _IMPOSSIBLE * excluded)
            given.append(scores.log_softmax(-1) + logsigmoid(sign * risk))
        return torch.where(is_risky, given[1], given[0])


def _step(gates: torch.Tensor, cell: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """An LSTM's step. tanh(x) is 2 sigmoid(2x) - 1, which a CPU works out several times faster."""
    width = cell.shape[-1]
    doubled = torch.tensor([1.0, 1, 2, 1], device=gates.device).repeat_interleave(width)
    take, keep, new, show = (gates * doubled).sigmoid_().split(width, -1)
    cell = torch.addcmul(keep * cell - take, take, new, value=2)
    return torch.addcmul(-show, show, (2 * cell).sigmoid_(), value=2), cell


class ByMode(nn.Module):
    """Orders x modes: the log of a cost, the logged policy's score, or a decision-maker's."""

    def __init__(self, shape: Shape, extra: int = 0) -> None:
        super().__init__()
        self.tokens = Tokens(shape)
        self.extra = nn.Parameter(0.3 * torch.randn(extra, shape.width))
        self.layers = nn.Sequential(nn.ReLU(), nn.Linear(shape.width, 32), nn.ReLU(), nn.Linear(32, shape.modes))
        self.usual = nn.Parameter(torch.zeros(shape.modes))

    def forward(self, features: Features, extra: torch.Tensor | None = None) -> torch.Tensor:
        summed = self.tokens(features).sum(dim=0)
        return self.layers(summed if extra is None else summed + extra @ self.extra) + self.usual
