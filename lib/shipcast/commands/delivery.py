"""Train the delivery model, and choose modes with it."""

from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shipcast.commands.result import Result
from shipcast.delivery.choosing import Chooser
from shipcast.delivery.history import places_for, read_shipment_history
from shipcast.delivery.learning import learn_delivery
from shipcast.delivery.model import DeliveryModel
from shipcast.delivery.promotion import contest
from shipcast.errors import ConfigError
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.shipments import read_shipments
from shipcast.training.placement import check_can_train
from shipcast.training.promotion import headline, promote
from shipcast.training.store import ModelStore
from shipcast.warehouse.runs import Run, Write
from shipcast.warning_log import logger

_HEADLINE_METRICS = ["nll", "days_accuracy", "on_time_accuracy", "calibration_error"]


def train(inputs: Inputs) -> Result:
    run = Run.start("delivery train", inputs)
    check_can_train(inputs.config.train)
    logger.info("Reading the shipments")
    history = read_shipment_history(inputs)
    model = learn_delivery(inputs, history)
    inputs.warnings.extend(model.card.findings)
    verdict, rows = promote(run, model, partial(contest, model, history))
    held_out = f"{verdict} On {history.parts[2].sum():,} held-out shipments:"
    return Result.of(run, held_out, headline(rows, _HEADLINE_METRICS), " ".join(model.card.findings))


def score(inputs: Inputs) -> Result:
    run = Run.start("delivery score", inputs)
    run.model_version, model = ModelStore.open(run.warehouse, DeliveryModel).load()
    logger.info("Choosing modes with delivery model version %d", run.model_version)
    run.publish([Write("mode_choices", mode_choices(inputs, model), ())])
    means = [F.round(F.mean(name), 3).alias(name) for name in ("p_on_time", "expected_days", "expected_profit")]
    chosen = Result.of(run).mode_choices.where("chosen").groupBy("mode").agg(F.count("*").alias("orders"), *means)
    table = chosen.toArrow().to_pandas().sort_values("orders", ascending=False).dropna(axis=1, how="all")
    return Result.of(run, f"Chose modes for {table.orders.sum():,} orders, in mode_choices of {run.warehouse}:", table)


def mode_choices(inputs: Inputs, model: DeliveryModel) -> DataFrame:
    encoder, name = model.card.encoder, "future_shipments"
    if inputs.config.delivery.features != encoder.listed:
        raise ConfigError("[delivery.features] has changed since the model was trained: run `shipcast delivery train`.")
    if name not in inputs and "shipments" in inputs:
        inputs.warnings.add("There is no future_shipments, so modes are chosen for the logged shipments.")
        name = "shipments"
    table = inputs.require_table(name)
    rows = read_shipments(table, inputs.config.delivery, inputs.validator, to_score=True, pooled=encoder.pooled)
    places = places_for(inputs, rows.available_columns)
    orders = rows.combine_lines(rows.lines)
    chooser = Chooser.settled(inputs, model, places, encoder.pools(rows.daily), orders, rows.count)
    return chooser.mode_choices(orders).frame
