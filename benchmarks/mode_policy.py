"""Grade the mode policy, and its own estimate of its gain, against the sample network's known counterfactuals."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import shipcast
from shipcast.delivery.grading import Grader
from shipcast.delivery.history import read_shipment_history
from shipcast.delivery.model import DeliveryModel
from shipcast.inputs.inputs import Inputs
from shipcast.sample.carriers import MODES, Parcels
from shipcast.sample.files import CONFIG_NAME, shipment_table, write_sample
from shipcast.sample.retailer import Retailer
from shipcast.session import spark_session
from shipcast.training.store import ModelStore

TEST_ORDERS, REDRAWS = 10_000, 100


def grade(seed, folder):
    retailer = Retailer(seed)
    operation, _ = write_sample(folder, retailer, history_days=42)
    config = shipcast.load_config(folder / CONFIG_NAME)
    _, model = ModelStore.open(shipcast.delivery_train(config).run.warehouse, DeliveryModel).load()
    late_cost, random = config.delivery.late_cost, np.random.default_rng(seed)

    # Two later weeks, read as any log is, and matched with the truth by order id.
    shipped = pd.concat(day.orders for day in operation.run(14)).query("fc >= 0").reset_index(drop=True)
    table, truth = shipment_table(retailer, shipped, random), Parcels.of(retailer, shipped)
    later = read_shipment_history(Inputs(spark_session(), config, {"shipments": table}))
    line = pd.Index(table.order_id).get_indexer(later.orders["order_id"].to_pandas())
    theirs = [MODES.index(name) for name in model.card.modes.values()]
    money = (-truth.cost - late_cost * (1 - truth.on_time()))[truth.of_line[line]][:, theirs]
    logged = (truth.logged_chance[truth.of_line[line]][:, theirs] * money).sum(axis=1)

    orders = later.shipments(model.card.encoder)
    orders.features.pool[:] = 0  # These days hold every order, where the log holds a sample.
    grader = Grader(model, orders, False)
    on_time = grader.outlook.on_time(orders.promise[:, None])

    def policy_of(among):
        return among.paper if model.card.best_decision == "paper" else among.direct(late_cost)

    def true_gain(policy):
        return (money[np.arange(len(money)), policy(orders.promise, on_time)] - logged).mean()

    gain, most, covered = true_gain(policy_of(grader)), (money.max(axis=1) - logged).mean(), 0
    for _ in range(REDRAWS):
        picked = random.integers(0, len(orders), TEST_ORDERS)
        fresh, redrawn = truth.logged(random).iloc[line[picked]], orders.take(picked)
        redrawn.mode[:] = pd.Index(model.card.modes.values()).get_indexer(fresh["mode"])
        redrawn.days[:], redrawn.cost[:] = fresh.days, fresh.cost
        among = Grader(model, redrawn, False)
        estimate = among.metrics(policy_of(among), late_cost)
        covered += estimate["gain_low"] <= gain <= estimate["gain_high"]
    shares = {"share gained": gain / most, "the paper's network": true_gain(grader.paper) / most}
    return {"seed": seed, "method": model.card.best_decision, "all-knowing gain": most, **shares, "covered": covered}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[201, 202, 203])
    with tempfile.TemporaryDirectory() as folder:
        rows = [grade(seed, Path(folder, str(seed))) for seed in parser.parse_args().seeds]
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
