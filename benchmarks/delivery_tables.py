"""The Sim-to-Dec paper's Tables 1 and 2, its distribution-shift test and its ablation, on its three data sets."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import shipcast
from delivery_baselines import CHECKS, SIMULATORS, linear_programme, outcomes_of, q_learning
from shipcast.delivery.grading import Grader, grade_policies
from shipcast.delivery.history import read_shipment_history
from shipcast.delivery.learning import describe, fit
from shipcast.inputs.inputs import Inputs
from shipcast.session import spark_session
from shipcast_models.delivery.decisions import DecisionNetwork, Trade, best_of
from shipcast_models.delivery.evaluation import delivery_metrics
from shipcast_models.delivery.policy_value import doubly_robust_value, simulated_value

EXAMPLES = Path(__file__).parents[1] / "examples"
ABLATIONS = {"history only": (1, 0), "future only": (0, 1), "lambda 0.1": (0.1, 1), "lambda 10": (10, 1)}


def history_of(name, by_line):
    """For the paper's split, each line is given an order id of its own."""
    settings = ["columns.shipments.order_id=line", "read.shipments.computed.line=monotonically_increasing_id()"]
    config = shipcast.load_config(EXAMPLES / name / "shipcast.toml", settings * by_line)
    return config, read_shipment_history(Inputs(spark_session(), config, {}))


def at_random(history, seed, tilt=None):
    """The paper's 8:1:1. With a `tilt` for each row, those that have more of it are held out more often."""
    draw = np.random.default_rng(seed).random(len(history.orders))
    rank = pd.Series(draw if tilt is None else draw ** (1 / tilt)).rank(pct=True).to_numpy()
    return replace(history, parts=[rank <= 0.8, (rank > 0.8) & (rank <= 0.9), rank > 0.9])


def trained(config, history, seed):
    """A late order costs the spread of profits, which makes money the paper's sum of two normalised terms."""
    profit = history.orders["profit"].to_numpy()[history.parts[0]]
    low, high = np.nanquantile(profit, [0.05, 0.95])
    delivery = config.delivery.model_copy(update={"late_cost": high - low})
    config = config.model_copy(update={"delivery": delivery, "train": config.train.model_copy(update={"seed": seed})})
    card, everything = describe(history, config)
    parts, start = [everything.take(part) for part in history.parts], time.perf_counter()
    model = fit(card, everything, history.parts, config, "cpu").as_evaluated()
    torch.manual_seed(seed)
    return model, parts, config, low, time.perf_counter() - start


def table_1(model, parts, seconds):
    test, bins = parts[2], model.card.bins
    chances = model.outcomes.outlook(test.features).days[np.arange(len(test)), test.mode]
    ours = delivery_metrics(chances, test, bins)
    rows = {"Shipcast": [ours[f"{name}_accuracy"] for name in ("risk", "days", "on_time")]}
    rows |= {name: (rival(model.card, *parts) == outcomes_of(test, bins)).mean(0) for name, rival in SIMULATORS.items()}
    table = pd.DataFrame(rows, ["risk", "days", "on time"]).T
    table["overall"] = table.mean(axis=1)
    extra = ours["calibration_error"], ours["perfect_calibration_error"], seconds
    table.loc["Shipcast", ["calibration", "perfect", "seconds"]] = extra
    return table


def table_2(model, parts, config, low, ablate):
    late_cost, shape = model.card.late_cost, model.card.encoder.shape(len(model.card.modes))
    choosing, grader = (Grader(model, shipments, False) for shipments in parts[1:])
    features, outlook, seen = grader.orders.features, grader.outlook, []
    for shipments in parts[:2]:
        known = model.outcomes.outlook(shipments.features)
        seen.append((shipments, known, known.on_time(shipments.promise[:, None])))

    def always(mode, among):
        return lambda promise, _: best_of(among.outlook.propensity + 2 * np.eye(shape.modes)[mode], among.outlook)

    single = max(range(shape.modes), key=lambda mode: choosing.money(always(mode, choosing), late_cost).mean())
    agent, best = q_learning(shape, seen, late_cost), grade_policies(model, *parts[1:], config.delivery)[0]
    policies = {
        "Best single mode": always(single, grader),
        "LP": lambda _, on_time: linear_programme(on_time - outlook.cost / late_cost, outlook),
        "DQN": lambda promise, _: agent(features, promise, outlook),
        "The paper's network": grader.paper,
        "Shipcast": grader.paper if best == "paper" else grader.direct(late_cost),
    }
    for name, weights in ABLATIONS.items() if ablate else ():
        (network := DecisionNetwork(shape)).learn(seen, Trade(late_cost, *weights), CHECKS)
        policies[name] = lambda promise, _, network=network: network.choose(features, promise, outlook)

    def terms(value):
        return value.on_time.mean(), (grader.profit - value.cost.mean() - low) / late_cost

    rows = {"Logged": (*terms(grader.logged), sum(terms(grader.logged)))}
    for name, policy in policies.items():
        graded = policy, grader.orders, outlook, grader.promises
        rows[name] = (*terms(simulated_value(*graded)), sum(terms(doubly_robust_value(*graded))))
    table = pd.DataFrame(rows, ["time", "profit", "doubly robust overall"]).T
    return table.assign(diff=(table.time - table.profit).abs(), overall=table.time + table.profit)


def under_shift(config, history, seed):
    """Slow orders are held out more often. The gap is half the summed difference between shares of days."""
    model, parts, *_ = trained(config, at_random(history, seed, 1 + history.orders["days"].to_numpy()), seed)
    test, bins = parts[2], model.card.bins
    chances = model.outcomes.outlook(test.features).days[np.arange(len(test)), test.mode]

    def shares(days):
        return np.bincount(days, minlength=len(bins.edges)) / len(days)

    truth = outcomes_of(test, bins)[:, 1]
    days = {name: rival(model.card, *parts)[:, 1] for name, rival in SIMULATORS.items()} | {
        "Shipcast": chances.argmax(1)
    }
    rows = {name: (abs(shares(own) - shares(truth)).sum() / 2, (own == truth).mean()) for name, own in days.items()}
    rows["Shipcast, drawn"] = abs(chances.mean(axis=0) - shares(truth)).sum() / 2, np.nan
    rows["The training set"] = abs(shares(outcomes_of(parts[0], bins)[:, 1]) - shares(truth)).sum() / 2, np.nan
    return pd.DataFrame(rows, ["gap", "days accuracy"]).T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=["dataco", "superstore", "oas"])
    parser.add_argument("--splits", nargs="+", default=["time", "paper"])
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()

    def show(title, tables):
        print(f"\n{title}\n{pd.concat(tables).groupby(level=0, sort=False).mean().round(3).to_string()}", flush=True)

    for split in arguments.splits:
        for name in arguments.sets:
            config, history = history_of(name, by_line=split == "paper")
            ones, twos = [], []
            for seed in range(arguments.seeds):
                divided = at_random(history, seed) if split == "paper" else history
                model, parts, settings, low, seconds = trained(config, divided, seed)
                ones.append(table_1(model, parts, seconds))
                twos.append(table_2(model, parts, settings, low, ablate=split == "time"))
            show(f"Table 1: {name}, {split} split", ones)
            show(f"Table 2: {name}, {split} split", twos)
            if (name, split) == ("dataco", "time"):
                show("Distribution shift: dataco, by order", [under_shift(config, history, 0)])


if __name__ == "__main__":
    main()
