import numpy as np
import pandas as pd
import pytest
import torch

from logit_examples import simulate_examples
from shipcast_models.routing.evaluation import Predictions
from shipcast_models.routing.training import compute_node_loss


def test_softmax_over_candidates_reproduces_swissmetro(public_data):
    cases = pd.read_csv(public_data / "choice" / "swissmetro.dat", sep="\t").query("PURPOSE in (1, 3) and CHOICE != 0")
    modes = ["TRAIN", "SM", "CAR"]
    pays_fare = (cases.GA == 0).to_numpy()
    features = np.stack(
        [
            np.c_[
                np.tile([mode == "TRAIN", mode == "CAR"], (len(cases), 1)),
                cases[f"{mode}_TT"] / 100,
                cases[f"{mode}_CO"] / 100 * (pays_fare | (mode == "CAR")),
            ]
            for mode in modes
        ],
        axis=1,
    )
    examples = simulate_examples(len(modes), len(cases))[0]
    examples.states[:] = torch.from_numpy(cases[[f"{mode}_AV" for mode in modes]].to_numpy() > 0)
    pairs = examples.build_pairs()
    pair_features = torch.from_numpy(features)[pairs.line_index, pairs.fc_index]
    weights = torch.zeros(4, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=200, tolerance_change=1e-14, line_search_fn="strong_wolfe")

    def compute_loss():
        optimizer.zero_grad()
        scores = examples.scatter_scores(pairs, pair_features @ weights)
        loss = torch.nn.functional.cross_entropy(scores, torch.tensor(cases.CHOICE.to_numpy() - 1), reduction="sum")
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    assert len(cases) == 6768
    assert -compute_loss().item() == pytest.approx(-5331.252, abs=0.001)


def test_node_loss_is_squared_share_difference():
    actual = compute_node_loss(torch.tensor([0.25, 1.75]), torch.tensor([0.5, 0.5]))
    assert actual.item() == pytest.approx(2 * 0.375**2)


def test_metrics_match_hand_calculation():
    predictions = Predictions(
        chosen_fc_index=np.array([0, 0]),
        log_likelihood=np.log([0.8, 0.4]),
        rank=np.array([0, 1]),
        confidence=np.array([0.8, 0.6]),
        probabilities=np.array([[0.8, 0.2], [0.4, 0.6]]),
    )
    actual = predictions.compute_metrics(np.array([1.0, 3.0]), np.array([0, 1]), np.zeros(2, int), np.ones(2, bool))
    wmape = 2 * (0.2 + 3 * 0.6) / 4
    assert actual == pytest.approx(
        {"lines": 2, "nll": -np.log(0.32) / 2, "order_accuracy": 0.6, "top1": 0.5, "top3": 1, "calibration_error": 0.4}
        | dict.fromkeys(["node_wmape", "node_wmape_fc_day", "node_wmape_fc_sku"], wmape)
    )
