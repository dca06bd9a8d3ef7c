"""The loop that trains each delivery network: Adam with L2, and early stopping on the validation loss."""

import copy
import math
from collections.abc import Callable, Sequence

import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn, get_swa_multi_avg_fn

from shipcast_models.delivery.shipments import Features

Rows = tuple[Features, Sequence[torch.Tensor]]
Loss = Callable[..., torch.Tensor]

_RATE, _BATCH, _STEPS_A_CHECK, _VALIDATION_ROWS = 0.01, 512, 50, 20_000
_PATIENCE, _RATE_CUTS, _PROGRESS = 2, 3, 2e-4
# The precision of a normal prior on each feature's weights, so that a short log is shrunk harder than a long one.
_L2 = 25.0
REFIT_LEARNING_RATE = 0.002
MAX_REFIT_STEPS = 200


def fit(network: nn.Module, loss: Loss, train: Rows, validation: Rows, most_checks: int) -> None:
    """`loss` takes the network, some features and their targets. The network ends with its best weights."""
    device, count = next(network.parameters()).device, len(train[0].codes)
    features, targets = train[0].to(device), [target.to(device) for target in train[1]]
    some = slice(None, None, 1 + len(validation[0].codes) // _VALIDATION_ROWS)
    held_out = validation[0].take(some).to(device), *(target[some].to(device) for target in validation[1])
    optimiser = _create_optimizer(network, count, _RATE)
    # The mean of recent steps is better calibrated than any one step.
    mean = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.85)).eval()
    best, best_weights, stalls = math.inf, copy.deepcopy(network.state_dict()), 0
    network.train()
    for _ in range(most_checks):
        for step in range(max(10, min(_STEPS_A_CHECK, count // 100))):
            rows = torch.randint(count, (min(_BATCH, count),)).to(device)
            optimiser.zero_grad()
            loss(network, features.take(rows), *(target[rows] for target in targets)).backward()
            optimiser.step()
            if step % 3 == 0:
                mean.update_parameters(network)
        with torch.no_grad():
            now = loss(mean.module, *held_out).item()
        stalls += now > best - _PROGRESS
        if now > best - _PROGRESS and stalls % _PATIENCE == 0:
            for group in optimiser.param_groups:
                group["lr"] *= 0.4
        if now < best:
            best, best_weights = now, copy.deepcopy(mean.module.state_dict())
        if stalls == _PATIENCE * _RATE_CUTS:
            break
    network.load_state_dict(best_weights)
    network.eval()


def refit(network: nn.Module, loss: Loss, rows: Rows) -> None:
    """Continue at a low rate for two passes over `rows`, and end on the mean weights of the second."""
    device = next(network.parameters()).device
    row_count = len(rows[0].codes)
    features = rows[0].to(device)
    targets = [target.to(device) for target in rows[1]]
    optimizer = _create_optimizer(network, row_count, REFIT_LEARNING_RATE)
    mean_network = AveragedModel(network, multi_avg_fn=get_swa_multi_avg_fn())
    network.train()
    for is_averaged in (False, True):
        batches = torch.randperm(row_count).to(device).tensor_split(math.ceil(row_count / _BATCH))
        for batch in batches[: MAX_REFIT_STEPS // 2]:
            optimizer.zero_grad()
            loss(network, features.take(batch), *(target[batch] for target in targets)).backward()
            optimizer.step()
            if is_averaged:
                mean_network.update_parameters(network)
    network.load_state_dict(mean_network.module.state_dict())
    network.eval()


def _create_optimizer(network: nn.Module, row_count: int, learning_rate: float) -> torch.optim.Adam:
    regularized = [weights for name, weights in network.named_parameters() if "tokens." in name]
    others = [weights for name, weights in network.named_parameters() if "tokens." not in name]
    groups = [
        {"params": regularized, "weight_decay": _L2 / row_count},
        {"params": others, "weight_decay": 0.2 / row_count},
    ]
    return torch.optim.Adam(groups, learning_rate, betas=(0.9, 0.99), fused=True)
