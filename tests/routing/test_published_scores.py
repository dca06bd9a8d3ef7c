"""What `train` evaluates, `score` publishes and the SQL function returns are the same probabilities."""

import struct

import numpy as np
import pandas as pd
import pytest
import torch
from pyspark.sql import functions as F

import shipcast
from conftest import LOOKUPS
from shipcast.inputs.inputs import Inputs
from shipcast.routing.model import RoutingModel
from shipcast.routing.training import train_routing_model
from shipcast.routing.training_set import read_training_set
from shipcast.routing.udf import create_probability_udf
from shipcast_models.inference.line_encoder import hash_items
from shipcast_models.inference.stock_levels import get_stock_level
from shipcast_models.routing.evaluation import Predictions
from small_network import FCS, KM, START, random_orders

pytestmark = pytest.mark.xdist_group("published_scores")
ITEMS = pd.DataFrame({"sku": [f"Sku-{index}" for index in range(24)], "category": ["Books", "Toys", "Éclairs"] * 8})
DAY_COUNT = 31


def simulate_network():
    """Route to the nearest FC with stock, except that Books prefer LAX and four SKUs CMH. Stock is reset each day."""
    random = np.random.default_rng(4)
    lines = random_orders(7_000, 1 - DAY_COUNT, DAY_COUNT).sort_values("order_time", ignore_index=True)
    lines = lines.assign(sku=random.choice(ITEMS.sku, len(lines)), units=1).merge(ITEMS, how="left")
    costs = np.log(KM.loc[lines.zip].to_numpy() + 200) + random.normal(0, 0.2, (len(lines), len(FCS)))
    costs[:, 3] -= 2 * (lines.category == "Books")
    costs[:, 1] -= 3 * lines.sku.isin(ITEMS.sku[4:8])
    dates = lines.order_time.dt.date
    cells = pd.MultiIndex.from_product([dates.unique(), ITEMS.sku, FCS.fc], names=["date", "sku", "fc"])
    inventory = pd.Series(random.choice([2, 4, 30], len(cells)), cells, name="on_hand")
    stock = inventory.to_dict()
    chosen_fcs = []
    for date, sku, line_costs in zip(dates, lines.sku, costs, strict=True):
        fc = next((fc for fc in FCS.fc.to_numpy()[line_costs.argsort()] if stock[date, sku, fc] > 0), "EWR")
        stock[date, sku, fc] -= 1
        chosen_fcs.append(fc)
    return lines.assign(fc=chosen_fcs), inventory.reset_index()


LINES, INVENTORY = simulate_network()
FUTURE = LINES[LINES.order_time >= START]


@pytest.fixture(scope="module")
def read_lines(spark):
    def read(lines):
        tables = LOOKUPS | {"orders": lines.drop(columns="category"), "items": ITEMS, "inventory": INVENTORY}
        inputs = Inputs(spark, shipcast.load_config({"warehouse": "unused"}), tables)
        return read_training_set(inputs, inputs.order_log)

    return read


@pytest.fixture(scope="module")
def trained_model(spark, read_lines):
    training_set = read_lines(LINES.drop(FUTURE.index))
    return training_set.inputs, train_routing_model(spark, training_set, training_set.inputs.config.train)


def score_future(forecast, model, **inputs):
    future_orders = FUTURE.drop(columns=["fc", "category"])
    tables = forecast(
        None, ("order_scores",), {"feedback": False}, model, future_orders=future_orders, items=ITEMS, **inputs
    )
    return tables["order_scores"].set_index(["order_id", "fc"]).probability


def test_model_learns_category_sku_and_stockouts(trained_model):
    router = trained_model[1].router
    assert list(router.affinities) == ["category", "sku"]
    assert (
        router.availability.stockout_rates[-1, 2]
        > 0.5
        > 0.05
        > router.availability.stockout_rates[-1, get_stock_level(30.0, 1.0)]
    )


def test_order_scores_have_nll_that_training_reports(forecast, trained_model, read_lines):
    model = trained_model[1]
    examples = read_lines(FUTURE).build_examples(model.card.encoder)
    expected = Predictions.from_predictor(model.router.predict, examples).log_likelihood
    scores = score_future(forecast, model, inventory=INVENTORY)
    actual = np.log(scores[pd.MultiIndex.from_frame(FUTURE[["order_id", "fc"]])])
    assert np.sort(actual) == pytest.approx(np.sort(expected), abs=1e-3)


def test_sql_function_equals_order_scores_without_inventory(spark, forecast, trained_model):
    lines = spark.createDataFrame(FUTURE.astype({"order_time": str}))
    rows = lines.select("order_id", F.explode(create_probability_udf(*trained_model)(F.struct("*")))).collect()
    actual = {(order_id, fc): probability for order_id, fc, probability in rows}
    assert actual == pytest.approx(score_future(forecast, trained_model[1]).to_dict(), abs=1e-4)


def test_stored_model_keeps_corrections(trained_model, read_lines):
    model = trained_model[1]
    loaded_model = RoutingModel.from_files(model.to_files(), "memory")
    examples = read_lines(FUTURE).build_examples(model.card.encoder)
    assert torch.equal(loaded_model.router.predict(examples), model.router.predict(examples))


def test_item_hashes_are_stable():
    """Stored affinities are keyed by these hashes. The expected ones are computed in Python's own integers."""

    def combine(value, size):
        (bits,) = struct.unpack("<i", struct.pack("<f", size))
        return ((value ^ (value >> 29) ^ bits) * 0x9E3779B97F4A7C15 + 2**63) % 2**64 - 2**63

    sizes = {"weight": 1.5, "length": 30.0, "width": 20.0, "height": 0.1}
    rows = {name: np.array([value]) for name, value in (sizes | {"location_index": 0, "sku": -77}).items()}
    box_hash = combine(combine(combine(0, 30.0), 20.0), 0.1)
    assert hash_items(rows, list(sizes)).tolist() == [[0, -77, box_hash, combine(-77 ^ box_hash, 1.5)]]
