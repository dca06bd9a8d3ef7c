"""Averaging over availability, and calibration on the latest periods."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from logit_examples import compute_distance_scores, simulate_examples
from shipcast_models.inference.availability import average_probabilities
from shipcast_models.inference.candidates import Candidates
from shipcast_models.inference.stock_levels import IN_STOCK, RAN_OUT, get_stock_level
from shipcast_models.routing.availability import Availability
from shipcast_models.routing.router import ShareCalibration


def average_line(weights, stockout_rates):
    """Return one line's probabilities, where candidate i has stock level i."""
    availability = Availability.create_certain(1)
    availability.stockout_rates[:, : len(weights)] = torch.tensor(stockout_rates)
    levels = np.arange(len(weights), dtype=np.uint8)
    zeros = np.zeros(len(weights), np.int32)
    candidates = Candidates.from_mask(np.ones((1, len(weights)), bool))
    rates = availability.select_fcs(torch.from_numpy(zeros))
    return average_probabilities(rates, *candidates, np.array(weights), levels, zeros[:1])


def test_next_candidates_step_in_when_best_has_run_out():
    assert average_line([1, 1e-9, 1e-18], [0.2, 0.5, 0.3]) == pytest.approx([0.8, 0.2 * 0.5, 0.2 * 0.5])


def test_certain_candidates_get_softmax():
    assert average_line([1.0, 3.0, 0.0, 4.0], [0.0] * 4) == pytest.approx([1 / 8, 3 / 8, 0, 4 / 8])


@given(st.lists(st.tuples(st.floats(1e-100, 1), st.floats(0, 0.9)), min_size=1, max_size=10))
def test_averaged_probabilities_are_positive_and_sum_to_one(candidates):
    probabilities = average_line(*map(list, zip(*candidates, strict=True)))
    assert (probabilities > 0).all()
    assert probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("on_hand", "units", "expected"), [(1, 1, 1), (5, 2, 2), (7, 1, 6), (1e9, 1, 33), (np.inf, 1, 0)]
)
def test_stock_level_counts_lines_that_stock_can_serve(on_hand, units, expected):
    assert get_stock_level(float(on_hand), float(units)) == expected


def test_stockout_rates_are_recovered_by_stock_level():
    examples, _ = simulate_examples(5, 80_000)
    torch.manual_seed(0)
    examples.stock_levels[:] = torch.randint(1, 3, examples.states.shape)
    has_run_out = torch.rand(examples.states.shape) < 0.3 * (examples.stock_levels == 1)
    examples.states[(examples.states == IN_STOCK) & has_run_out] = RAN_OUT
    scores = 20 * compute_distance_scores(examples)
    rates = Availability.fit(examples, scores, scores - 1e4 * has_run_out, 6).stockout_rates.mean(dim=0)
    # Where the few other candidates have run out too, the best one loses nothing.
    assert rates[1:3].tolist() == pytest.approx([0.3, 0], abs=0.02)


@pytest.mark.parametrize("shift", [0.0, 0.8])
def test_share_calibration_recovers_lasting_shift(shift):
    def add_shift(examples):
        return shift * (examples.day_index[:, None] >= 70) * (torch.arange(5) == 2)

    examples, _ = simulate_examples(5, 60_000, add_shift)
    calibration = ShareCalibration.fit(examples, compute_distance_scores(examples), 6)
    (scores,) = calibration.compute_scores(torch.tensor([examples.first_day + 101]), examples.fcs.embedding_index)
    assert (scores[2] - scores[[0, 1, 3, 4]].mean()).item() == pytest.approx(shift, abs=0.15)


def test_share_calibration_decays_for_transient_shocks():
    random = np.random.default_rng(0)
    shocks = np.zeros((100, 20), np.float32)
    for day_index in range(1, 100):
        shocks[day_index] = 0.7 * shocks[day_index - 1] + random.normal(0, 0.4, 20)
    examples, _ = simulate_examples(20, 100_000, lambda lines: torch.from_numpy(shocks)[lines.day_index])
    calibration = ShareCalibration.fit(examples, compute_distance_scores(examples), 21)
    assert calibration.decay.item() == pytest.approx(0.7)
    assert np.corrcoef(calibration.offsets[1:], shocks[-1])[0, 1] > 0.7
