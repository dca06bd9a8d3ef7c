"""The routing network's training loop. The examples stay on the training device throughout."""

import copy
import logging
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import cross_entropy, nll_loss
from torch.optim.swa_utils import AveragedModel, get_swa_multi_avg_fn

from shipcast_models.routing.evaluation import is_significant
from shipcast_models.routing.examples import Examples, add_state_scores, score_examples
from shipcast_models.routing.negative_sampling import Choices, sample_choices
from shipcast_models.routing.network import NetworkShape, RoutingNetwork
from shipcast_models.routing.recency import Recency, find_change_position

logger = logging.getLogger("shipcast")
Weights = dict[str, torch.Tensor]

DEFAULT_LEARNING_RATE = 0.02
LEARNING_RATE_DECAY = 0.4
# The learning rate is cut when an epoch lowers the validation loss by less than the next of these fractions.
MIN_IMPROVEMENTS = (0.012, 0.004, 0.002)
RESAMPLING_EPOCHS = (1, 2, 4)
# A GPU's step takes the same time for any batch that does not fill it, so it takes fewer and larger steps.
MAX_BATCH_SIZES = {"cpu": 1_024, "cuda": 32_768}
MIN_BATCH_SIZE = 128
TARGET_STEPS_PER_EPOCH = 128
MIN_STEPS_PER_EPOCH = 30
MAX_VALIDATION_CELLS = 2_000_000
# The fraction of FCs whose own weights are hidden in a step, and of lines whose ship option is.
FC_DROPOUT = 0.03
SHIP_OPTION_DROPOUT = 0.02
# The learning rate of each table, and the initial precision of its prior if it has one. Steps add up along a curve, so
# each moves more slowly, and is held nearer to zero, than a lane.
TABLE_SETTINGS = {
    "terms.lane": (0.1, 1.0),
    "terms.region": (0.06, 1.0),
    "terms.option_region": (0.06, 1.0),
    "terms.curve": (0.03, 3.0),
    "terms.option_curve": (0.03, 10.0),
    "terms.zip_curve": (0.03, 3.0),
    "terms.option_zip_curve": (0.03, 10.0),
    "terms.time": (0.02, 10.0),
    "terms.option_time": (0.02, 10.0),
    "terms.gates.weight_steps": (0.01, 10.0),
    "terms.fc_bias": (0.06, 0.0),
    "stock_weights": (0.06, 1.0),
    "state_weights": (0.06, 0.0),
    "basket_weights": (0.06, 0.0),
}
PRECISION_STEP = 1.5
PRECISION_RANGE = (0.3, 100.0)
# As fractions of the lines.
GRADUAL_HALF_LIFE = 0.2
RECENCY_VALIDATION_FRACTION = 0.06
# The learning rates of an update's last epochs: for a stable router, and for one whose new rules must be learned.
STABLE_RATE_FACTORS = (0.4,)
CHANGED_RATE_FACTORS = (1.0, 1.0, 0.4, 0.15)


@dataclass(frozen=True)
class TrainingConfig:
    shape: NetworkShape
    max_epochs: int = 60
    seed: int = 0
    device: str = "cpu"
    node_lambda: float = 0.0
    # Shape (fcs,). Required when `node_lambda` is above zero.
    target_shares: np.ndarray | None = None


@dataclass
class _Prior:
    """A Student's t prior on each cell of a table, which lets a few contracts and rules be large."""

    table: torch.Tensor
    initial_precision: float
    relative_precision: float = 1.0

    def compute_weight_decay(self, line_count: float) -> torch.Tensor:
        variance = 1 / (self.initial_precision * self.relative_precision)
        return 3 / line_count / (variance + self.table.detach().square())

    def adapt_precision(self, validation_gradient: torch.Tensor) -> None:
        """Raise the precision if scaling the table down would lower the validation loss, and else lower it."""
        factor = PRECISION_STEP if (validation_gradient * self.table.detach()).sum() > 0 else 1 / PRECISION_STEP
        self.relative_precision = float(np.clip(factor * self.relative_precision, *PRECISION_RANGE))


class _Trial(NamedTuple):
    recency: Recency
    losses: torch.Tensor
    weights: Weights


class Trainer:
    """Trains one network. Every `Examples` argument must be on `config.device`."""

    def __init__(self, config: TrainingConfig) -> None:
        self.config = config
        self.generator = torch.Generator(config.device).manual_seed(config.seed)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            self.network = RoutingNetwork(config.shape).to(config.device)
        parameters_by_rate = defaultdict(list)
        self.priors: list[_Prior] = []
        for name, parameter in self.network.named_parameters():
            learning_rate, precision = TABLE_SETTINGS.get(name, (DEFAULT_LEARNING_RATE, 0.0))
            parameters_by_rate[learning_rate].append(parameter)
            if precision:
                self.priors.append(_Prior(parameter, precision))
        groups = [{"params": parameters, "initial_lr": rate} for rate, parameters in parameters_by_rate.items()]
        self.optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
        self.epoch_count = 0
        self.recency = Recency()

    def fit(self, train: Examples, validation: Examples) -> None:
        """Train until the validation loss stops falling, and keep the best weights."""
        best_loss = math.inf
        best_weights = self._copy_weights()
        cut_count = 0
        validation = _thin_validation(validation)
        while self.epoch_count < self.config.max_epochs and cut_count < len(MIN_IMPROVEMENTS) and best_loss > 1e-3:
            self.epoch_count += 1
            if self.epoch_count in RESAMPLING_EPOCHS:
                choices = sample_choices(self.network, train, self.generator)
                validation_choices = sample_choices(self.network, validation, self.generator)
            last_step_weights = self._run_epoch(train, choices, LEARNING_RATE_DECAY**cut_count, Recency())
            loss = self._compute_validation_loss(validation)
            logger.info("Epoch %d: validation loss %.4f", self.epoch_count, loss)
            self._adapt_precisions(validation, validation_choices)
            if loss > best_loss * (1 - MIN_IMPROVEMENTS[cut_count]):
                cut_count += 1
            if loss < best_loss:
                best_loss = loss
                best_weights = self._copy_weights()
            # The epoch's mean lags behind its last step.
            self.network.load_state_dict(last_step_weights)
        self.network.load_state_dict(best_weights)

    def update(self, examples: Examples) -> None:
        """Continue on examples that include later lines, with more weight on those if the router has changed."""
        choices = sample_choices(self.network, examples, self.generator)
        self.recency = self._select_recency(examples, choices)
        for rate_factor in STABLE_RATE_FACTORS if self.recency == Recency() else CHANGED_RATE_FACTORS:
            self._run_epoch(examples, choices, rate_factor, self.recency)

    def _select_recency(self, examples: Examples, choices: Choices) -> Recency:
        """Try each weighting for one epoch, and keep the weights of the last that clearly improves the latest lines."""
        train_count = int(len(examples) * (1 - RECENCY_VALIDATION_FRACTION))
        validation = _thin_validation(examples.take(slice(train_count, None)))
        initial_weights = self._copy_weights()
        change_position = find_change_position(self.network, examples, choices)
        best = None
        for recency in (Recency(), Recency(change_position=change_position), Recency(half_life=GRADUAL_HALF_LIFE)):
            self.network.load_state_dict(initial_weights)
            self._run_epoch(examples, choices.take(slice(train_count)), LEARNING_RATE_DECAY, recency, is_trial=True)
            scores = add_state_scores(self.network, validation, score_examples(self.network, validation))
            losses = cross_entropy(scores, validation.chosen_fc_index, reduction="none")
            if best is None or is_significant(best.losses - losses):
                best = _Trial(recency, losses, self._copy_weights())
        assert best
        self.network.load_state_dict(best.weights)
        return best.recency

    def _copy_weights(self) -> Weights:
        return copy.deepcopy(self.network.state_dict())

    def _draw_uniform(self, count: int) -> torch.Tensor:
        return torch.rand(count, generator=self.generator, device=self.config.device)

    def _draw_batches(self, line_weights: torch.Tensor, is_trial: bool) -> tuple[torch.Tensor, float]:
        """Return line indexes of shape (steps, batch size), and the sum of the lines' recency weights.

        An epoch draws as many lines as there are, so that a few recent ones repeat. A trial draws only that sum.
        """
        line_count = len(line_weights)
        max_batch_size = MAX_BATCH_SIZES[self.network.device.type]
        batch_size = int(np.clip(line_count // TARGET_STEPS_PER_EPOCH, MIN_BATCH_SIZE, max_batch_size))
        cumulative_weights = line_weights.cumsum(0)
        total_weight = cumulative_weights[-1].item()
        step_count = max(MIN_STEPS_PER_EPOCH, round((total_weight if is_trial else line_count) / batch_size))
        # Systematic sampling: with equal weights, an epoch draws each line once.
        draw_count = step_count * batch_size
        positions = torch.randperm(draw_count, generator=self.generator, device=self.config.device).double()
        positions = (positions + self._draw_uniform(1)) * (total_weight / draw_count)
        line_indexes = torch.searchsorted(cumulative_weights, positions).clamp_(max=line_count - 1)
        return line_indexes.view(step_count, batch_size), total_weight

    def _run_epoch(
        self, examples: Examples, choices: Choices, rate_factor: float, recency: Recency, is_trial: bool = False
    ) -> Weights:
        """Train for one epoch, and return the last step's weights.

        The network ends on the mean of the steps' weights, since the noise of any one step biases whole FCs.
        """
        line_weights = recency.compute_weights(len(examples), self.network.device)[: choices.line_count]
        batches, total_weight = self._draw_batches(line_weights, is_trial)
        for group in self.optimizer.param_groups:
            group["lr"] = rate_factor * group["initial_lr"]
        weight_decays = [(prior.table, prior.compute_weight_decay(total_weight)) for prior in self.priors]
        mean_network = AveragedModel(self.network, multi_avg_fn=get_swa_multi_avg_fn())
        for step_index, line_indexes in enumerate(batches):
            self.optimizer.zero_grad()
            self._compute_loss(examples, choices.take(line_indexes), has_dropout=True).backward()
            for table, weight_decay in weight_decays:
                assert table.grad is not None
                table.grad.addcmul_(table.detach(), weight_decay)
            self.optimizer.step()
            if step_index % 3 == 0 and step_index >= len(batches) // 5:
                mean_network.update_parameters(self.network)
        last_step_weights = self._copy_weights()
        self.network.load_state_dict(mean_network.module.state_dict())
        return last_step_weights

    def _compute_loss(self, examples: Examples, choices: Choices, has_dropout: bool) -> torch.Tensor:
        fcs = examples.fcs
        if has_dropout and self.network.terms:
            # A hidden FC is predicted from distance and features alone, as a new one will be.
            fcs = fcs.mask_embeddings(self._draw_uniform(examples.fc_count) >= FC_DROPOUT)
            is_option_known = self._draw_uniform(choices.line_count) >= SHIP_OPTION_DROPOUT
            lines = choices.lines._replace(ship_option_index=choices.lines.ship_option_index * is_option_known)
            choices = choices._replace(lines=lines)
        log_probabilities = choices.compute_log_probabilities(self.network, fcs, examples.conditions)
        loss = nll_loss(log_probabilities, choices.chosen_column)
        if not self.config.node_lambda:
            return loss
        probabilities = log_probabilities.exp().flatten()
        expected_lines = loss.new_zeros(examples.fc_count).index_add(0, choices.fc_index.flatten(), probabilities)
        return loss + self._compute_node_penalty(expected_lines)

    def _compute_node_penalty(self, expected_lines: torch.Tensor) -> torch.Tensor:
        target_shares = torch.as_tensor(self.config.target_shares).to(expected_lines)
        return self.config.node_lambda * compute_node_loss(expected_lines, target_shares)

    def _compute_validation_loss(self, validation: Examples) -> float:
        scores = add_state_scores(self.network, validation, score_examples(self.network, validation))
        loss = cross_entropy(scores, validation.chosen_fc_index)
        if self.config.node_lambda:
            loss += self._compute_node_penalty(scores.softmax(dim=1).sum(dim=0))
        return loss.item()

    def _adapt_precisions(self, validation: Examples, choices: Choices) -> None:
        if not self.priors:
            return
        loss = self._compute_loss(validation, choices, has_dropout=False)
        gradients = torch.autograd.grad(loss, [prior.table for prior in self.priors])
        for prior, gradient in zip(self.priors, gradients, strict=True):
            prior.adapt_precision(gradient)


def compute_node_loss(expected_lines: torch.Tensor, target_shares: torch.Tensor) -> torch.Tensor:
    """Return the squared difference between each FC's share of lines and its target (the paper's equation 4)."""
    return (expected_lines / expected_lines.sum() - target_shares).square().sum()


def _thin_validation(examples: Examples) -> Examples:
    return examples.take(slice(None, None, math.ceil(examples.states.numel() / MAX_VALIDATION_CELLS)))
