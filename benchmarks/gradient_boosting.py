"""LightGBM as a router emulator, trained on the same softmax over candidates as the network."""

import time
from typing import NamedTuple

import lightgbm
import numpy as np
import torch
from torch.nn.functional import cross_entropy

from shipcast_models.inference.line_encoder import ITEM_KEYS, LINE_FEATURES
from shipcast_models.routing.examples import Predictor

# The line features in the paper's Table 1.
PAPER_LINE_FEATURES = ["lat", "lon", "weight", "length", "width", "height", "hazmat"]
PAPER_FEATURES = ["ship_option", "fc", *PAPER_LINE_FEATURES, "fc_lat", "fc_lon", "km"]
CATEGORICAL_FEATURES = ["ship_option", "fc", "region", "zip3", "sku"]
# Trees can overfit on these, so tuning also tries to do without them.
HIGH_CARDINALITY_FEATURES = ["zip3", "sku"]
MAX_SKU_CODE = 1 << 14
GRID = [
    {"num_leaves": leaf_count, "min_sum_hessian_in_leaf": hessian, "lambda_l2": l2}
    for leaf_count, hessian, l2 in ((15, 5, 10), (63, 5, 10), (63, 0.5, 1))
]


class Settings(NamedTuple):
    features: list[str]
    parameters: dict


class Fit(NamedTuple):
    predict: Predictor
    validation_nll: float
    seconds: float
    gain_fractions: dict[str, float]


def build_columns(examples, pairs):
    """Return everything that Shipcast's router knows of each pair in a forecast, and the date."""
    lines = pairs.lines
    line_columns = dict(zip(LINE_FEATURES, lines.features.T, strict=True)) | {
        "ship_option": lines.ship_option_index,
        "region": lines.region_index,
        "zip3": lines.zip3_index,
        "sku": lines.item_hashes[:, ITEM_KEYS.index("sku")] % MAX_SKU_CODE,
        "time_slot": lines.time_slot_index,
        "weight_band": lines.weight_band_index,
        "day": examples.day_index + examples.first_day,
    }
    return {name: pairs.expand(column) for name, column in line_columns.items()} | {
        "fc": pairs.fcs.embedding_index[pairs.fc_index],
        "fc_lat": pairs.fcs.features[pairs.fc_index, 0],
        "fc_lon": pairs.fcs.features[pairs.fc_index, 1],
        "km": pairs.km,
        "zip3_km": pairs.zip3_km,
        "is_in_region": pairs.is_in_region,
        "stock_level": examples.stock_levels[pairs.line_index, pairs.fc_index],
    }


def build_matrix(examples, pairs, features):
    columns = build_columns(examples, pairs)
    return torch.stack([columns[name].float() for name in features], dim=1).numpy()


def fit(train, validation, settings):
    start = time.perf_counter()
    train_pairs, validation_pairs = train.build_pairs(), validation.build_pairs()
    categorical = [index for index, name in enumerate(settings.features) if name in CATEGORICAL_FEATURES]
    train_matrix = build_matrix(train, train_pairs, settings.features)
    validation_matrix = build_matrix(validation, validation_pairs, settings.features)
    dataset = lightgbm.Dataset(train_matrix, np.zeros(len(train_matrix)), categorical_feature=categorical)
    validation_dataset = dataset.create_valid(validation_matrix, np.zeros(len(validation_matrix)))
    is_chosen = (train_pairs.fc_index == train_pairs.expand(train.chosen_fc_index)).float()
    line_index = train_pairs.line_index.long()

    def compute_derivatives(scores, _):
        weights = torch.from_numpy(scores).double().exp()
        totals = weights.new_zeros(len(train)).index_add_(0, line_index, weights)
        probabilities = (weights / totals[line_index]).float()
        return (probabilities - is_chosen).numpy(), (probabilities * (1 - probabilities)).numpy()

    def compute_nll(scores, _):
        scores = validation.scatter_scores(validation_pairs, torch.from_numpy(scores))
        return "nll", cross_entropy(scores, validation.chosen_fc_index).item(), False

    fixed = {"objective": compute_derivatives, "learning_rate": 0.1, "max_delta_step": 3, "metric": "none"}
    stop = lightgbm.early_stopping(20, verbose=False, min_delta=2e-4)
    parameters = fixed | settings.parameters | {"verbose": -1}
    booster = lightgbm.train(parameters, dataset, 2000, [validation_dataset], feval=compute_nll, callbacks=[stop])

    def predict(examples):
        pairs = examples.build_pairs()
        scores = booster.predict(build_matrix(examples, pairs, settings.features))
        return examples.scatter_scores(pairs, torch.from_numpy(scores).float()).log_softmax(dim=1)

    gains = booster.feature_importance("gain")
    gain_fractions = dict(zip(settings.features, (gains / gains.sum()).round(2).tolist(), strict=True))
    return Fit(predict, booster.best_score["valid_0"]["nll"], time.perf_counter() - start, gain_fractions)


def tune(train, validation, has_all_features):
    """Return the settings with the least validation NLL: first of GRID, and then of the feature sets."""
    all_features = list(build_columns(validation, validation.build_pairs()))
    features = [name for name in all_features if name not in HIGH_CARDINALITY_FEATURES]
    trials = [Settings(features if has_all_features else PAPER_FEATURES, parameters) for parameters in GRID]
    nlls = [fit(train, validation, settings).validation_nll for settings in trials]
    if has_all_features:
        parameters = trials[np.argmin(nlls)].parameters
        trials += [Settings([*features, name], parameters) for name in HIGH_CARDINALITY_FEATURES]
        nlls += [fit(train, validation, settings).validation_nll for settings in trials[len(nlls) :]]
    return trials[np.argmin(nlls)]
