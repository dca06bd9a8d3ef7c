"""Train and evaluate a routing model on logged lines."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from pyspark.sql import SparkSession

from shipcast.config.settings import TrainSettings
from shipcast.dates import to_date
from shipcast.errors import ConfigError, suggestion
from shipcast.routing.lags import learn_lags
from shipcast.routing.metrics import build_metric_rows, compute_metrics, fit_baselines
from shipcast.routing.model import RoutingMetadata, RoutingModel
from shipcast.routing.training_set import Splits, TrainingSet
from shipcast.schema.keys import normalize_key
from shipcast.training.model_files import Metric
from shipcast.training.placement import run_placed
from shipcast.warning_log import logger
from shipcast_models.routing.drift import Drift
from shipcast_models.routing.evaluation import Predictions
from shipcast_models.routing.examples import Examples
from shipcast_models.routing.router import Router
from shipcast_models.routing.training import Trainer, TrainingConfig


@dataclass(frozen=True)
class Stages:
    """One router after each stage of training, which takes in the next split."""

    node_lambda: float
    after_train: Router
    after_validation: Router
    after_test: Router


def train_routing_model(spark: SparkSession, training_set: TrainingSet, settings: TrainSettings) -> RoutingModel:
    splits = training_set.split(settings)
    # The vocabularies come from the whole log, so that an FC which opened lately has weights to update.
    encoder = training_set.fit_encoder()
    examples = training_set.build_examples(encoder)
    target_shares = compute_target_shares(training_set.take(splits.train), settings)
    shape = encoder.build_shape(settings.hidden)
    config = TrainingConfig(shape, settings.max_epochs, settings.seed, target_shares=target_shares)
    configs = [replace(config, node_lambda=node_lambda) for node_lambda in settings.node_lambda]
    logger.info("Training on %s lines, on the %s", f"{len(splits.train):,}", settings.on)
    sweep = run_placed(spark, settings, partial(_train_sweep, configs, examples, splits))

    # An FC that was no candidate in the lines that a router saw is evaluated as the new FC that it then was.
    seen_rows = np.union1d(splits.train, splits.validation)
    is_evaluated_fc = _find_offered_fcs(examples, seen_rows)
    validation = examples.take(splits.validation).mask_embeddings(_find_offered_fcs(examples, splits.train))
    test = examples.take(splits.test).mask_embeddings(is_evaluated_fc)
    validation_set = training_set.take(splits.validation)
    test_set = training_set.take(splits.test)
    best = _select_stages(sweep, validation, validation_set)
    named_stages = {"shipcast": best}
    if len(sweep) > 1:
        named_stages |= {f"lambda={stages.node_lambda:g}": stages for stages in sweep}
    metrics: list[Metric] = [("shipcast", "validation", "node_lambda", best.node_lambda)]
    for split, seen, split_examples, split_set in (
        ("validation", splits.train, validation, validation_set),
        ("test", seen_rows, test, test_set),
    ):
        predictors = {name: _get_router(stages, split).predict for name, stages in named_stages.items()}
        for name, predict in (predictors | fit_baselines(examples.take(seen), encoder)).items():
            metrics += build_metric_rows(name, split, Predictions.from_predictor(predict, split_examples), split_set)

    drift = Drift.measure(best.after_validation.predict, replace(test, conditions=torch.zeros_like(test.conditions)))
    metadata = RoutingMetadata(
        encoder=encoder,
        shape=shape,
        drift=drift,
        drift_given_conditions=Drift.measure(best.after_validation.predict, test) if test.conditions.any() else drift,
        node_lambda=best.node_lambda,
        has_baskets=bool(training_set.basket_codes.any()),
        log_ends=to_date(training_set.rows["day"].max()),
        evaluated_up_to=int(training_set.time[seen_rows].max()),
        evaluated_fcs=training_set.inputs.fc_network.fcs.key[is_evaluated_fc.numpy()].tolist(),
        metrics=metrics,
    )
    return RoutingModel(metadata, best.after_test, best.after_validation, learn_lags(training_set, encoder))


def _get_router(stages: Stages, split: str) -> Router:
    """Return the latest router that has not seen `split`."""
    return stages.after_train if split == "validation" else stages.after_validation


def _find_offered_fcs(examples: Examples, rows: np.ndarray) -> torch.Tensor:
    return examples.take(rows).states.amax(dim=0) > 0


def _train_sweep(configs: list[TrainingConfig], examples: Examples, splits: Splits, device: str) -> list[Stages]:
    examples = examples.to(device)
    return [train_stages(replace(config, device=device), examples, splits) for config in configs]


def train_stages(config: TrainingConfig, examples: Examples, splits: Splits) -> Stages:
    """`examples` must be on `config.device`."""
    trainer = Trainer(config)
    is_known = _find_offered_fcs(examples, splits.train)
    known_examples = examples.mask_embeddings(is_known)
    trainer.fit(known_examples.take(splits.train), known_examples.take(splits.validation))
    routers = [Router.fit(trainer, known_examples.take(splits.train))]
    for rows in (np.union1d(splits.train, splits.validation), np.arange(len(examples))):
        is_offered = _find_offered_fcs(examples, rows)
        trainer.network.initialize_as_unknown(examples.fcs.embedding_index[is_offered & ~is_known])
        is_known = is_offered
        known_examples = examples.take(rows).mask_embeddings(is_known)
        trainer.update(known_examples)
        routers.append(Router.fit(trainer, known_examples))
    return Stages(config.node_lambda, *routers)


def _select_stages(sweep: list[Stages], validation: Examples, validation_set: TrainingSet) -> Stages:
    """Return the least sum of order-level and node-level validation error, each relative to its best."""
    if len(sweep) == 1:
        return sweep[0]
    predictions = (Predictions.from_predictor(stages.after_train.predict, validation) for stages in sweep)
    errors = pd.DataFrame([compute_metrics(prediction, validation_set) for prediction in predictions])
    errors = errors[["nll", "node_wmape_fc_day"]] + 1e-9
    return sweep[int((errors / errors.min()).sum(axis=1).argmin())]


def compute_target_shares(train: TrainingSet, settings: TrainSettings) -> np.ndarray:
    fc_indexes = train.inputs.fc_network.fc_indexes
    provided_shares = np.full(len(fc_indexes), np.nan)
    for fc, share in settings.target_shares.items():
        if normalize_key(fc) not in fc_indexes:
            raise ConfigError(f"train.target_shares names {fc}{suggestion(fc, fc_indexes)}, which is not in fcs.")
        provided_shares[fc_indexes[normalize_key(fc)]] = share
    provided_total = np.nansum(provided_shares)
    if provided_total > 1 + 1e-6:
        raise ConfigError(f"train.target_shares adds up to {provided_total:g}: make it 1 at most.")
    if settings.target_shares and not any(settings.node_lambda):
        raise ConfigError(
            "train.target_shares has no effect while train.node_lambda is 0: set it, to 100 for instance."
        )
    is_unset = np.isnan(provided_shares)
    line_counts = np.bincount(train.rows["fc_index"], minlength=len(fc_indexes)) * is_unset
    return np.where(is_unset, line_counts / max(line_counts.sum(), 1) * (1 - provided_total), provided_shares)
