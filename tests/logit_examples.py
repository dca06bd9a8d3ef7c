"""Examples from a known multinomial logit, built without Spark."""

from dataclasses import replace

import numpy as np
import torch

from shipcast_models.inference.distance import unit_vectors
from shipcast_models.inference.line_encoder import TIME_SLOT_COUNT
from shipcast_models.routing.evaluation import Predictions
from shipcast_models.routing.examples import Examples
from shipcast_models.routing.network import NetworkShape
from shipcast_models.routing.pairs import Fcs, Lines
from shipcast_models.routing.router import Router
from shipcast_models.routing.training import Trainer, TrainingConfig

ZIP3_COUNT = 50
REGION_COUNT = 10
SKU_COUNT = 40
DAY_COUNT = 100


def simulate_examples(fc_count, line_count, add_scores=None, seed=0):
    """Return examples and their true log probabilities. `add_scores(examples)` adds to the scores of distance."""
    random = np.random.default_rng([seed, fc_count])
    zip3_points, fc_points = (
        unit_vectors(random.uniform(30, 45, count), random.uniform(-120, -75, count))
        for count in (ZIP3_COUNT, fc_count)
    )
    zip3_index = torch.from_numpy(random.integers(0, ZIP3_COUNT, line_count)).int()
    points = torch.from_numpy(zip3_points)[zip3_index]
    zeros = torch.zeros(line_count, dtype=torch.int32)
    sku_hashes = torch.from_numpy(random.integers(0, SKU_COUNT, line_count))
    lines = Lines(
        features=points,
        point=points,
        zip3_point=points,
        region_code=zeros,
        region_index=zip3_index % REGION_COUNT + 1,
        zip3_index=zip3_index + 1,
        ship_option_index=zeros + 1,
        time_slot_index=torch.from_numpy(random.integers(0, TIME_SLOT_COUNT, line_count)).int(),
        weight_band_index=zeros,
        item_hashes=sku_hashes[:, None] * torch.tensor([0, 1, 0, 1]),
    )
    fc_tensor = torch.from_numpy(fc_points)
    fc_indexes = torch.arange(fc_count, dtype=torch.int32)
    is_candidate = random.random((line_count, fc_count)) < 0.8
    is_candidate[np.arange(line_count), random.integers(0, fc_count, line_count)] = True
    states = torch.from_numpy(is_candidate).byte()
    examples = Examples(
        lines=lines,
        fcs=Fcs(fc_tensor[:, :2].clone(), fc_tensor, fc_indexes * 0, fc_indexes + 1),
        states=states,
        stock_levels=torch.zeros_like(states),
        basket_codes=torch.zeros_like(states),
        chosen_fc_index=zeros.long(),
        units=torch.ones(line_count),
        day_index=(torch.arange(line_count) * DAY_COUNT // line_count).int(),
        first_day=20_000,
        conditions=torch.zeros(DAY_COUNT, fc_count, 2),
    )
    scores = compute_distance_scores(examples) + (add_scores(examples) if add_scores else 0)
    return choose_fcs(examples, scores, random), scores.log_softmax(dim=1)


def compute_distance_scores(examples):
    km = 6371 * (examples.lines.point[:, None] - examples.fcs.point).norm(dim=2)
    return (-3 * (km + 50).log()).masked_fill(examples.states == 0, -torch.inf)


def choose_fcs(examples, scores, random):
    noise = torch.from_numpy(random.gumbel(size=scores.shape))
    return replace(examples, chosen_fc_index=(scores + noise).argmax(dim=1))


def build_shape(fc_count, hidden_sizes=(32, 16)):
    return NetworkShape(3, 2, 2, REGION_COUNT + 1, ZIP3_COUNT + 1, fc_count + 1, hidden_sizes)


def train_router(examples, device="cpu", **config):
    """Return the router and its trainer."""
    trainer = Trainer(TrainingConfig(build_shape(examples.fc_count), device=device, **config))
    examples = examples.to(device)
    train_count = len(examples) * 9 // 10
    trainer.fit(examples.take(slice(train_count)), examples.take(slice(train_count, None)))
    trainer.update(examples)
    return Router.fit(trainer, examples), trainer


def compute_nll(predict, examples):
    return -Predictions.from_predictor(predict, examples).log_likelihood.mean()


def compute_true_nll(log_probabilities, examples):
    return torch.nn.functional.nll_loss(log_probabilities, examples.chosen_fc_index).item()


def compute_shares(predict, examples):
    return Predictions.from_predictor(predict, examples).probabilities.mean(axis=0, dtype=float)
