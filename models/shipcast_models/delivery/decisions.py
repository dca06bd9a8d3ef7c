"""Two ways to choose a mode: directly from the simulator's outputs, and the paper's decision network."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn.functional import gumbel_softmax

from shipcast_models.delivery.fitting import Rows, fit
from shipcast_models.delivery.networks import ByMode, Shape
from shipcast_models.delivery.outcomes import Outlook
from shipcast_models.delivery.shipments import Features, Shipments


def best_of(scores: np.ndarray, outlook: Outlook) -> np.ndarray:
    return np.where(outlook.has_evidence, scores, -np.inf).argmax(axis=1)


def most_profitable(outlook: Outlook, on_time: np.ndarray, late_cost: float) -> np.ndarray:
    # The trace of punctuality settles ties, as when the log has no costs.
    return best_of((late_cost + 1e-9) * on_time.astype(float) - outlook.cost, outlook)


def late_cost_for(rate: float, outlook: Outlook, on_time: np.ndarray) -> tuple[float, float]:
    """The least cost of a late order at which the rate is reached, and the rate then. It may be out of reach."""

    def reached(late_cost: float) -> float:
        return float(on_time[np.arange(len(on_time)), most_profitable(outlook, on_time, late_cost)].mean(dtype=float))

    scale = float(outlook.cost.mean()) or 1.0
    low, high = 1e-4 * scale, 1e4 * scale
    if reached(0) >= rate:
        return 0.0, reached(0)
    for _ in range(24):
        middle = np.sqrt(low * high)
        low, high = (low, middle) if reached(middle) >= rate else (middle, high)
    return float(high), reached(high)


@dataclass(frozen=True)
class Trade:
    """What the decision network is trained for."""

    late_cost: float
    history_lambda: float = 1.0
    # 0 leaves the future loss out, for the paper's ablation.
    future_weight: float = 1.0


class DecisionNetwork(ByMode):
    """The paper's section 4.2."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape, extra=1)
        self.eval()

    @torch.inference_mode()
    def choose(self, features: Features, promise: np.ndarray, outlook: Outlook) -> np.ndarray:
        device = self.usual.device
        return best_of(self(features.to(device), _scaled(promise).to(device)).cpu().numpy(), outlook)

    def learn(self, parts: list[tuple[Shipments, Outlook, np.ndarray]], trade: Trade, most_checks: int) -> None:
        """For training and then validation: the orders, the frozen simulator's outlook, and its chances of on time."""
        train, outlook, on_time = parts[0]
        spread = trade.late_cost + float(np.ptp(outlook.cost.mean(axis=0))) or 1.0
        base = float(outlook.cost.mean(axis=0).max())

        def reward(punctual: np.ndarray, cost: np.ndarray) -> np.ndarray:
            """About 0 to 1, as the paper's normalised sum is."""
            return ((trade.late_cost * punctual + base - cost) / spread).astype(np.float32)

        cost = np.where(np.isnan(train.cost), outlook.cost[np.arange(len(train)), train.mode], train.cost)
        modes, due = on_time.shape[1], train.due(train.promise)
        logged = np.bincount(train.mode, due * reward(train.met(train.promise), cost), modes)
        history = torch.tensor(logged / np.bincount(train.mode, due, modes).clip(1)).to(self.usual)

        def loss(network: nn.Module, features: Features, promise: torch.Tensor, rewards: torch.Tensor) -> torch.Tensor:
            scores = network(features, promise)
            chances = scores.softmax(dim=1)
            picked = gumbel_softmax(scores, hard=True) if network.training else chances
            batch_reward = (picked * rewards).sum(dim=0) / picked.sum(dim=0).clamp(min=1)
            future = (chances - batch_reward).square().sum(dim=1).mean()
            return trade.future_weight * future - trade.history_lambda * (picked @ history).mean()

        rows: list[Rows] = [
            (some.features, [_scaled(some.promise), torch.from_numpy(reward(punctual, seen.cost))])
            for some, seen, punctual in parts
        ]
        fit(self, loss, rows[0], rows[1], most_checks)


def _scaled(promise: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.log1p(promise.reshape(-1, 1), dtype=np.float32) - 1)
