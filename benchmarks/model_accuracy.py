"""Compare the published `order_scores` with LightGBM, the paper's MLP and the baselines, on the same later lines."""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pyspark.sql import functions as F

import gradient_boosting
import shipcast
from routing_datasets import read_lines, write_dataset
from shipcast.routing.metrics import compute_metrics, fit_baselines
from shipcast.routing.training import train_stages
from shipcast_models.inference.line_encoder import LINE_FEATURES
from shipcast_models.routing.evaluation import Predictions
from shipcast_models.routing.router import Router
from shipcast_models.routing.training import Trainer, TrainingConfig

# A line whose FC gets less than this counts as getting this, for every model.
MIN_PROBABILITY = 1e-6
TUNING_LINE_COUNT = 25_000
METRICS = ["lines", "nll", "order_accuracy", "node_wmape", "node_wmape_fc_day", "seconds"]


def predict_from_order_scores(config, future_lines, future_set, feedback):
    """Run `score`, and return its `order_scores` for the lines of `future_set`."""
    result = shipcast.score(config | {"forecast": {"feedback": feedback, "order_scores": True}})
    keys = result.order_scores.sparkSession.createDataFrame(future_lines[["order_id", "line_id"]])
    scores = result.order_scores.join(keys, ["order_id", "line_id"]).withColumn("order", F.xxhash64("order_id"))
    table = scores.toPandas().pivot_table("probability", ["order", "line_id"], "fc", "sum", fill_value=0)
    # `future_set` identifies a line by its order and its FC, so each line of the table gets its FC.
    chosen = scores.select("order", "order_id", "line_id").distinct().toPandas().merge(future_lines)
    fcs = future_set.inputs.fc_network.fcs.fc
    chosen["fc_index"] = pd.Index(fcs).get_indexer(chosen.fc.astype(str))
    lines = pd.DataFrame({name: future_set.rows[name] for name in ("order", "fc_index")})
    for frame in (lines, chosen):
        frame["repeat_index"] = frame.groupby(["order", "fc_index"]).cumcount()
    lines = lines.merge(chosen[["order", "fc_index", "repeat_index", "line_id"]], how="left")
    probabilities = table.reindex(index=lines[["order", "line_id"]], columns=fcs).fillna(0).to_numpy()
    chosen_fc_index = future_set.rows["fc_index"]
    chosen_probabilities = probabilities[np.arange(len(lines)), chosen_fc_index]
    rank = (probabilities > chosen_probabilities[:, None]).sum(axis=1)
    log_likelihood = np.log(chosen_probabilities.clip(MIN_PROBABILITY))
    return Predictions(chosen_fc_index, log_likelihood, rank, probabilities.max(axis=1), probabilities)


def keep_paper_features(examples):
    """Remove the states, baskets, regions and line features that the paper's Table 1 lacks."""
    is_kept = torch.tensor([name in gradient_boosting.PAPER_LINE_FEATURES for name in LINE_FEATURES])
    lines = examples.lines
    return replace(
        examples,
        lines=lines._replace(features=lines.features * is_kept, region_code=lines.region_code * 0),
        states=examples.states.clamp(max=1),
        basket_codes=examples.basket_codes * 0,
    )


def fit_paper_mlp(shape, train, validation):
    trainer = Trainer(TrainingConfig(replace(shape, hidden_sizes=(64, 32), has_additive_terms=False)))
    trainer.fit(keep_paper_features(train), keep_paper_features(validation))
    return lambda examples: Router.from_network(trainer.network).predict(keep_paper_features(examples))


def compare_models(config, future_lines, tuned_settings):
    """`tuned_settings` holds LightGBM's settings for each feature set, and is filled in if it is empty."""
    shipcast.train(config)
    training_set, future_set = read_lines(config, future_lines)
    predictions = {
        "Shipcast, feedback off": predict_from_order_scores(config, future_lines, future_set, False),
        "Shipcast, feedback on": predict_from_order_scores(config, future_lines, future_set, True),
    }
    encoder = training_set.fit_encoder()
    examples, future = (lines.build_examples(encoder) for lines in (training_set, future_set))
    settings = training_set.inputs.config.train
    shape = encoder.build_shape(settings.hidden)
    start = time.perf_counter()
    train_stages(TrainingConfig(shape), examples, training_set.split(settings))
    seconds = {"Shipcast, feedback off": time.perf_counter() - start}

    # The others stop early on a random tenth of the orders, so that they too learn from the latest days.
    is_validation = training_set.rows["order"] % 10 == 0
    train, validation = (examples.take(np.flatnonzero(mask)) for mask in (~is_validation, is_validation))
    predictors = {}
    for name, has_all_features in (("LightGBM, all features", True), ("LightGBM, the paper's features", False)):
        if name not in tuned_settings:
            rows = slice(None, None, 1 + len(train) // TUNING_LINE_COUNT)
            tuned_settings[name] = gradient_boosting.tune(train.take(rows), validation, has_all_features)
        fit = gradient_boosting.fit(train, validation, tuned_settings[name])
        predictors[name] = fit.predict
        seconds[name] = fit.seconds
        print(name, tuned_settings[name].parameters, "share of gain:", fit.gain_fractions, flush=True)
    predictors["the paper's MLP"] = fit_paper_mlp(shape, train, validation)
    for name, predict in (predictors | fit_baselines(examples, encoder)).items():
        prediction = Predictions.from_predictor(predict, future)
        predictions[name] = replace(prediction, log_likelihood=prediction.log_likelihood.clip(np.log(MIN_PROBABILITY)))
    rows = {name: compute_metrics(prediction, future_set) for name, prediction in predictions.items()}
    return pd.DataFrame(rows).T.assign(seconds=pd.Series(seconds))[METRICS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=["cost-101", "cost-102", "rules-101", "rules-102"])
    parser.add_argument("--lines", type=int, default=100_000, help="lines sampled from each log, for every model")
    parser.add_argument("--olist", type=Path, help="the directory of Olist's files, for the data set `olist`")
    arguments = parser.parse_args()
    settings_by_family = {}
    for name in arguments.datasets:
        with tempfile.TemporaryDirectory() as directory:
            config, future_lines = write_dataset(name, Path(directory), arguments.olist)
            tuned_settings = settings_by_family.setdefault(name.partition("-")[0], {})
            table = compare_models(config | {"train": {"max_lines": arguments.lines}}, future_lines, tuned_settings)
            print(f"{name}\n{table.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
