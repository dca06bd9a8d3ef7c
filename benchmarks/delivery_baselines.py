"""The rivals in the Sim-to-Dec paper's Tables 1 and 2, and LightGBM, on the same orders and features as Shipcast.

The paper names them in a sentence each, so these are our readings of them.
"""

import lightgbm
import numpy as np
import torch
from scipy import optimize, sparse
from torch import nn
from torch.nn.functional import cross_entropy

from shipcast_models.delivery.decisions import best_of
from shipcast_models.delivery.fitting import fit
from shipcast_models.delivery.networks import ByMode, Tokens

CHECKS = 60


def outcomes_of(shipments, bins):
    """Orders x (risk, the bin of days, on time)."""
    days = bins.observed(shipments).argmax(axis=1)
    return np.stack([bins.is_risky[shipments.mode, days], days, shipments.met(shipments.promise)], axis=1).astype(int)


def markov(card, train, validation, test):
    """A chain from mode to risk to days to on time, each step drawn from the log's transition shares."""
    random, seen = np.random.default_rng(torch.initial_seed()), outcomes_of(train, card.bins)
    before, now, drawn = train.mode, test.mode, []
    for step in seen.T:
        counts = np.full((max(len(card.modes), len(card.bins.edges)), step.max() + 1), 1e-9)
        np.add.at(counts, (before, step), 1)
        reach = (counts / counts.sum(axis=1, keepdims=True)).cumsum(axis=1)[now]
        before, now = step, (random.random((len(test), 1)) > reach[:, :-1]).sum(axis=1)
        drawn.append(now)
    return np.stack(drawn, axis=1)


class ThreeHeads(nn.Module):
    """Prediction is a multi-task MLP. Generation encodes the tokens with an LSTM, and writes all three at once."""

    def __init__(self, shape, bins, recurrent):
        super().__init__()
        self.tokens, self.mode = Tokens(shape), nn.Embedding(shape.modes, shape.width)
        self.encoder = nn.LSTM(shape.width, shape.width) if recurrent else None
        layers = nn.Linear(shape.width * (1 if recurrent else 6), 64), nn.ReLU(), nn.Linear(64, bins + 4)
        self.heads, self.sizes = nn.Sequential(*layers), (2, bins, 2)

    def forward(self, features, mode):
        tokens = torch.cat([self.tokens(features), self.mode(mode)[None]])
        summary = self.encoder(tokens)[0][-1] if self.encoder else tokens.transpose(0, 1).flatten(1)
        return self.heads(summary).split(self.sizes, dim=1)


def three_heads(recurrent):
    def predict(card, train, validation, test):
        network = ThreeHeads(card.encoder.shape(len(card.modes)), len(card.bins.edges), recurrent)
        rows = [
            (s.features, [*map(torch.from_numpy, (s.mode, outcomes_of(s, card.bins)))]) for s in (train, validation)
        ]

        def loss(network, features, mode, outcomes):
            return sum(map(cross_entropy, network(features, mode), outcomes.T))

        fit(network, loss, *rows, CHECKS)
        with torch.no_grad():
            return np.stack([head.argmax(1) for head in network(test.features, torch.from_numpy(test.mode))], axis=1)

    return predict


def gradient_boosting(card, train, validation, test):
    """One model for each outcome, stopped early, with the better of a small and a large tree on validation."""
    categories = [at for at, feature in enumerate(card.encoder.features) if feature.values]

    def table(shipments):
        codes, numbers, pool = (part.numpy() for part in shipments.features)
        return np.hstack([shipments.mode[:, None], codes[:, categories], numbers, pool])

    def predict(seen, held_out, classes):
        data = lightgbm.Dataset(table(train), seen, categorical_feature=list(range(1 + len(categories))))
        check, stop = data.create_valid(table(validation), held_out), lightgbm.early_stopping(10, verbose=False)
        task = {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}
        task |= {"verbose": -1, "num_threads": torch.get_num_threads(), "learning_rate": 0.15}
        fits = [
            lightgbm.train(task | {"num_leaves": leaves}, data, 150, [check], callbacks=[stop]) for leaves in (7, 63)
        ]
        chances = min(fits, key=lambda one: min(one.best_score["valid_0"].values())).predict(table(test))
        return chances > 0.5 if classes == 2 else chances.argmax(axis=1)

    seen, held_out = (outcomes_of(shipments, card.bins).T for shipments in (train, validation))
    risk, days = predict(seen[0], held_out[0], 2), predict(seen[1], held_out[1], len(card.bins.edges))
    # Where the promise is the mode's own, on time is simply no risk.
    return np.stack([risk, days, ~risk if (seen[0] != seen[2]).all() else predict(seen[2], held_out[2], 2)], axis=1)


SIMULATORS = {
    "Markov": markov,
    "Prediction": three_heads(recurrent=False),
    "Generation": three_heads(recurrent=True),
    "LightGBM": gradient_boosting,
}


def linear_programme(rewards, outlook):
    """The assignment with the most simulated reward, solved on the test orders themselves as in the paper."""
    one_mode_each = sparse.kron(sparse.eye(len(rewards)), np.ones((1, rewards.shape[1])))
    bounds = np.stack([np.zeros(rewards.size), outlook.has_evidence.ravel()], axis=1)
    solved = optimize.linprog(-rewards.ravel(), A_eq=one_mode_each, b_eq=np.ones(len(rewards)), bounds=bounds)
    return solved.x.reshape(rewards.shape).argmax(axis=1)


def q_learning(shape, parts, late_cost):
    """A DQN with one step an episode: it tries a mode, and the simulator draws whether that is on time."""
    network = ByMode(shape, extra=1)

    def promise_of(days):
        return torch.from_numpy(np.log1p(days[:, None], dtype=np.float32) - 1)

    def loss(network, features, promise, on_time, cost):
        values = network(features, promise)
        if not network.training:
            return (values - on_time + cost).square().mean()
        mode = torch.where(torch.rand(len(values)) < 0.3, torch.randint(shape.modes, (len(values),)), values.argmax(1))
        own = torch.arange(len(values)), mode
        return (values[own] - torch.bernoulli(on_time[own]) + cost[own]).square().mean()

    rows = [
        (
            shipments.features,
            [promise_of(shipments.promise), *map(torch.from_numpy, (on_time, outlook.cost / late_cost))],
        )
        for shipments, outlook, on_time in parts
    ]
    fit(network, loss, *rows, CHECKS)
    return lambda features, promise, outlook: best_of(network(features, promise_of(promise)).detach().numpy(), outlook)
