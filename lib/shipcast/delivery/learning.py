"""From logged shipments to an evaluated delivery model."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from shipcast.config import Config
from shipcast.delivery.features import Encoder
from shipcast.delivery.grading import grade_policies, simulator_metrics
from shipcast.delivery.history import ShipmentHistory
from shipcast.delivery.lanes import learn_lanes
from shipcast.delivery.model import DeliveryCard, DeliveryModel
from shipcast.inputs.inputs import Inputs
from shipcast.schema.keys import normalize_header
from shipcast.training.placement import run_placed
from shipcast.warning_log import logger
from shipcast_models.delivery.day_bins import DayBins
from shipcast_models.delivery.decisions import DecisionNetwork, Trade, late_cost_for
from shipcast_models.delivery.outcomes import OutcomeModel
from shipcast_models.delivery.shipments import Shipments

# The log's distances, from the shortest, in strata of these probabilities. The small last one holds most late orders.
DISTANCE_WEIGHTS = np.array([0.45, 0.33, 0.16, 0.06])
DISTANCE_QUANTILES = DISTANCE_WEIGHTS.cumsum() - DISTANCE_WEIGHTS / 2


def learn_delivery(inputs: Inputs, history: ShipmentHistory) -> DeliveryModel:
    logger.info("Training on %s shipments, on the %s", f"{history.parts[0].sum():,}", inputs.config.train.on)
    card, everything = describe(history, inputs.config)
    train, validation, test = (everything.take(part) for part in history.parts)
    train_model = partial(fit, card, everything, history.parts, inputs.config)
    model = run_placed(inputs.spark, inputs.config.train, train_model)
    best, metrics, findings = grade_policies(model.as_evaluated(), validation, test, inputs.config.delivery)
    metrics += model.card.metrics + simulator_metrics(model.as_evaluated(), train, test, "test")
    names, lanes = learn_lanes(model, history.orders, everything)
    known = {"best_decision": best, "metrics": metrics, "findings": findings, "lane_names": names}
    return replace(model, card=model.card.model_copy(update=known), lanes=lanes)


def describe(history: ShipmentHistory, config: Config) -> tuple[DeliveryCard, Shipments]:
    """All that is fixed before the networks are trained, from the training orders alone."""
    settings, rows, orders = config.delivery, history.log, history.orders.filter(history.parts[0])
    names = {normalize_header(config.their_name("shipments", name)) for name in ("promised_days", "promised_time")}
    encoder = Encoder.fit(orders, rows.daily, settings.features, not history.promise_follows_mode, names)
    everything = history.shipments(encoder)
    km = orders["km"].drop_null().to_numpy()
    held_to = np.array(history.usual_promise)[everything.mode] if settings.own_promise else everything.promise
    due, promises = everything.due(held_to), history.orders.select(["ship_option", "promise"]).to_pandas()
    card = DeliveryCard(
        encoder=encoder,
        bins=DayBins.fit(everything.take(history.parts[0]), history.usual_promise),
        modes=rows.modes,
        promise_follows_mode=history.promise_follows_mode,
        last_pool=dict([max(encoder.pools(rows.daily).items())]),
        usual_km=np.quantile(km, DISTANCE_QUANTILES).tolist() if encoder.uses("km") else [],
        usual_km_weights=DISTANCE_WEIGHTS.tolist(),
        logged_on_time=float(everything.met(held_to)[due if due.any() else everything.delivered].mean()),
        usual_promise=int(promises.promise.mode()[0]),
        promise_by_option=promises.groupby("ship_option").promise.agg(lambda days: days.mode()[0]).to_dict(),
        trained_for=(settings.late_cost, settings.on_time_rate, settings.own_promise),
        late_cost=settings.late_cost or 0,
    )
    return card, everything


def fit(
    card: DeliveryCard, everything: Shipments, masks: list[np.ndarray], config: Config, device: str
) -> DeliveryModel:
    """Train on the first of `masks`, and take in the next two in turn. The card gets the validation metrics."""
    train, validation = (everything.take(mask) for mask in masks[:2])
    settings, checks, shape = config.delivery, config.train.max_epochs, card.encoder.shape(len(card.modes))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.train.seed)
        outcomes = OutcomeModel(shape, card.bins).to(device)
        model = DeliveryModel(card, outcomes, outcomes, DecisionNetwork(shape).to(device), {})
        for learn in (model.outcomes.learn_days, model.outcomes.learn_costs, model.outcomes.learn_evidence):
            learn(train, validation, checks)
        card = card.model_copy(update={"metrics": simulator_metrics(model, train, validation, "validation")})
        outcomes.update(everything.take(~masks[2]))
        parts = []
        for shipments in (train, validation):
            outlook = model.outcomes.outlook(shipments.features)
            parts.append(
                (shipments, outlook, outlook.on_time(model.promises(settings.own_promise).by_mode(shipments.promise)))
            )
        if settings.late_cost is None:
            late_cost, _ = late_cost_for(settings.on_time_rate or card.logged_on_time, *parts[1][1:])
            card = card.model_copy(update={"late_cost": late_cost})
        model.decider.learn(parts, Trade(card.late_cost, settings.history_lambda), checks)
        evaluated = copy.deepcopy(outcomes).cpu()
        outcomes.update(everything)
    return DeliveryModel(card, outcomes.cpu(), evaluated, model.decider.cpu(), {})
