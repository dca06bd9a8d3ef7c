"""Training against routers whose probabilities are known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from logit_examples import (
    REGION_COUNT,
    SKU_COUNT,
    ZIP3_COUNT,
    build_shape,
    compute_distance_scores,
    compute_nll,
    compute_shares,
    compute_true_nll,
    simulate_examples,
    train_router,
)
from shipcast_models.routing.baselines import fit_nearest_fc, fit_zip2_shares
from shipcast_models.routing.drift import Drift
from shipcast_models.routing.negative_sampling import sample_choices
from shipcast_models.routing.network import RoutingNetwork
from shipcast_models.routing.pairs import Pairs
from shipcast_models.routing.recency import Recency

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


def draw_effects(*shape, std):
    return std * torch.randn(*shape, generator=torch.Generator().manual_seed(1))


def measure_nlls(examples, truth, train_count, device="cpu"):
    """Return the trained router, its trainer, and its NLL and the truth's on the remaining lines."""
    test = examples.take(slice(train_count, None))
    router, trainer = train_router(examples.take(slice(train_count)), device)
    return router, trainer, compute_nll(router.predict, test), compute_true_nll(truth[train_count:], test)


@pytest.mark.parametrize(
    ("fc_count", "device"), [(3, "cpu"), (40, "cpu"), (1000, "cpu"), pytest.param(40, "cuda", marks=needs_gpu)]
)
def test_default_training_approaches_true_nll(fc_count, device):
    examples, truth = simulate_examples(fc_count, 7000)
    _, trainer, actual_nll, true_nll = measure_nlls(examples, truth, 5000, device)
    train, test = examples.take(slice(5000)), examples.take(slice(5000, None))
    baselines = (fit_zip2_shares(train, np.arange(ZIP3_COUNT + 1) // 5), fit_nearest_fc(train))
    assert actual_nll < 1.06 * true_nll + 0.01
    assert actual_nll < min(compute_nll(predict, test) for predict in baselines)
    assert trainer.epoch_count < trainer.config.max_epochs


def test_stable_router_gets_no_recency_weights_or_affinities():
    router, trainer = train_router(simulate_examples(8, 10_000)[0])
    assert trainer.recency == Recency()
    assert router.affinities == {}


def test_cutoff_times_are_learned():
    def penalize_late_orders(examples):
        return -6.0 * (examples.lines.time_slot_index[:, None] >= torch.tensor([21, 25, 28, 31, 35, 38]))

    *_, actual_nll, true_nll = measure_nlls(*simulate_examples(6, 24_000, penalize_late_orders), 20_000)
    assert actual_nll < 1.06 * true_nll


@pytest.mark.parametrize("device", DEVICES)
def test_sku_affinities_are_learned(device):
    def add_affinities(examples):
        return draw_effects(SKU_COUNT, 6, std=1.5)[examples.lines.item_hashes[:, 1]]

    router, _, actual_nll, true_nll = measure_nlls(*simulate_examples(6, 24_000, add_affinities), 20_000, device)
    assert list(router.affinities) == ["sku"]
    assert actual_nll < 1.1 * true_nll


@pytest.mark.parametrize("device", DEVICES)
def test_rule_change_during_log_is_followed(device):
    def add_preferences(examples):
        is_new_rule = (examples.day_index >= 65).long()
        return draw_effects(2, REGION_COUNT + 1, 6, std=2.0)[is_new_rule, examples.lines.region_index]

    _, trainer, actual_nll, true_nll = measure_nlls(*simulate_examples(6, 30_000, add_preferences), 25_000, device)
    assert trainer.recency.change_position == pytest.approx(0.65 * 30 / 25, abs=0.02)
    assert actual_nll < 1.1 * true_nll


def test_preference_for_more_stock_is_learned():
    def prefer_more_stock(examples):
        examples.stock_levels[:] = torch.randint(
            1, 20, examples.states.shape, generator=torch.Generator().manual_seed(2)
        )
        return 0.5 * examples.stock_levels

    *_, actual_nll, true_nll = measure_nlls(*simulate_examples(6, 12_000, prefer_more_stock), 10_000)
    assert actual_nll < 1.06 * true_nll


def test_same_seed_gives_same_weights():
    examples = simulate_examples(12, 1000)[0]
    first, second = (train_router(examples, max_epochs=2)[0].to_tensors() for _ in range(2))
    assert all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("device", DEVICES)
def test_node_regularizer_moves_shares_to_targets(device):
    examples = simulate_examples(3, 3000)[0]
    targets = np.array([0.2, 0.2, 0.6])
    routers = (train_router(examples, device, node_lambda=weight, target_shares=targets)[0] for weight in (0, 50))
    free_error, regularized_error = (np.abs(compute_shares(one.predict, examples) - targets).sum() for one in routers)
    assert regularized_error < 0.25 * free_error


def test_left_out_fcs_get_their_true_shares():
    examples, truth = simulate_examples(12, 8_000)
    errors = []
    for fc_index in range(0, 12, 2):
        is_known = torch.arange(12) != fc_index
        train = replace(examples, states=examples.states * is_known).mask_embeddings(is_known)
        router, _ = train_router(train.take(np.flatnonzero(examples.chosen_fc_index != fc_index)))
        share = compute_shares(router.predict, examples.mask_embeddings(is_known))[fc_index]
        errors.append(abs(share / truth[:, fc_index].exp().mean().item() - 1))
    assert np.median(errors) < 0.1
    assert max(errors) < 0.25


@pytest.mark.parametrize("shock_std", [0, 0.4])
def test_drift_recovers_daily_shock_size(shock_std):
    examples, _ = simulate_examples(10, 100_000, lambda lines: draw_effects(100, 10, std=shock_std)[lines.day_index])
    drift = Drift.measure(lambda chunk: compute_distance_scores(chunk).log_softmax(dim=1), examples)
    assert drift.daily == pytest.approx(shock_std, abs=0.08)


def test_sampled_candidates_give_unbiased_expected_counts():
    """Under the true model, each FC's probabilities over the sampled lists add up to its count."""
    examples, truth = simulate_examples(30, 60_000)
    choices = sample_choices(RoutingNetwork(build_shape(30)), examples, torch.Generator().manual_seed(0))
    fc_index = choices.fc_index.long()
    probabilities = (truth.gather(1, fc_index) + choices.correction).softmax(dim=1)
    assert torch.equal(fc_index.gather(1, choices.chosen_column[:, None])[:, 0], examples.chosen_fc_index)
    assert probabilities[:, -2:].sum().item() == pytest.approx((choices.chosen_column >= 6).sum().item(), rel=0.03)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 900))
def test_ragged_pairs_score_as_padded_pairs(first_size, second_size, line_count):
    torch.manual_seed(line_count)
    network = RoutingNetwork(build_shape(7, (first_size, second_size)))
    examples = simulate_examples(7, line_count)[0]
    expected = network(Pairs.build(examples.lines, examples.fcs, None, torch.arange(7).int().repeat(line_count, 1)))
    with torch.no_grad():
        actual = network(examples.build_pairs())
    assert torch.allclose(actual, expected[examples.states > 0], atol=1e-5)
