"""Join, train, evaluate, and store a model version."""

from functools import partial

from shipcast.commands.result import Result
from shipcast.inputs.inputs import Inputs
from shipcast.routing.promotion import contest
from shipcast.routing.training import train_routing_model
from shipcast.routing.training_set import read_training_set
from shipcast.training.placement import check_can_train
from shipcast.training.promotion import headline, promote
from shipcast.warehouse.runs import Run
from shipcast.warning_log import logger

_HEADLINE_METRICS = ["nll", "order_accuracy", "top1", "node_wmape", "node_wmape_fc_day"]


def train(inputs: Inputs) -> Result:
    run, settings = Run.start("train", inputs), inputs.config.train
    check_can_train(settings)
    logger.info("Reading the inputs")
    inputs.require_table("orders")
    inputs.read_reference_tables()
    inputs.validate_rules()
    training_set = read_training_set(inputs, inputs.order_log)
    model = train_routing_model(inputs.spark, training_set, settings)

    test_set = training_set.take(training_set.split(settings).test)
    verdict, rows = promote(run, model, partial(contest, model, test_set))
    return Result.of(run, f"{verdict} On {len(test_set):,} held-out lines:", headline(rows, _HEADLINE_METRICS))
