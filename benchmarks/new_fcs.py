"""Leave each FC out of training in turn, and forecast its total on the later lines, without feedback."""

import argparse
import tempfile
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from routing_datasets import read_lines, write_dataset
from shipcast.engine.totals import SimulationTotals
from shipcast.forecast.intervals import SiteDrift, node_interval
from shipcast.routing.training import train_stages
from shipcast.routing.training_set import Splits
from shipcast_models.routing.drift import Drift
from shipcast_models.routing.evaluation import Predictions, sum_by_group
from shipcast_models.routing.training import TrainingConfig

# An FC that ships less than this on the later lines has no meaningful relative error.
MIN_ACTUAL_UNITS = 20


def forecast_left_out_fc(shape, examples, future, fc_index):
    """Return the FC's expected units and their 80% interval."""
    torch.set_num_threads(1)
    is_known = torch.arange(examples.fc_count) != fc_index
    examples = replace(examples, states=examples.states * is_known).mask_embeddings(is_known)
    examples = examples.take(np.flatnonzero(examples.chosen_fc_index != fc_index))
    splits = Splits(*np.split(np.arange(len(examples)), [int(len(examples) * edge) for edge in (0.75, 0.85)]))
    stages = train_stages(TrainingConfig(shape), examples, splits)
    drift = Drift.measure(stages.after_validation.predict, examples.take(splits.test))

    probabilities = Predictions.from_predictor(
        stages.after_test.predict, future.mask_embeddings(is_known)
    ).probabilities
    variances = probabilities * (1 - probabilities)
    units = future.units.numpy()
    # The later lines count as one week, however long they last.
    day_index = np.arange(len(future)) * 7 // len(future)
    totals = SimulationTotals.create_zeros(7, future.fc_count)
    totals.units[:] = totals.unconstrained_units[:] = sum_by_group(probabilities, units, day_index)
    totals.load_sensitivity[:] = sum_by_group(variances, units, day_index)
    totals.routing_variance[:] = sum_by_group(variances, units**2, day_index)
    fc_drift = SiteDrift(
        *(np.full(totals.units.shape, np.hypot(std, drift.new_fc)) for std in (drift.daily, drift.weekly))
    )
    low, high = node_interval(totals, np.full(totals.units.shape, np.inf), np.array([0]), fc_drift, None)
    return {"expected": totals.units[:, fc_index].sum(), "low": low[0, fc_index], "high": high[0, fc_index]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=["cost-101", "rules-101"])
    parser.add_argument("--lines", type=int, default=40_000, help="lines sampled from each log")
    parser.add_argument("--olist", type=Path, help="the directory of Olist's files, for the data set `olist`")
    arguments = parser.parse_args()
    for name in arguments.datasets:
        with tempfile.TemporaryDirectory() as directory:
            config, future_lines = write_dataset(name, Path(directory), arguments.olist)
            training_set, future_set = read_lines(config | {"train": {"max_lines": arguments.lines}}, future_lines)
            encoder = training_set.fit_encoder()
            examples, future = (lines.build_examples(encoder) for lines in (training_set, future_set))
        actual_units = np.bincount(future.chosen_fc_index, future.units, future.fc_count)
        fc_indexes = np.flatnonzero(actual_units >= MIN_ACTUAL_UNITS).tolist()
        forecast_fc = partial(forecast_left_out_fc, encoder.build_shape((32, 16)), examples, future)
        with get_context("spawn").Pool() as pool:
            table = pd.DataFrame(pool.map(forecast_fc, fc_indexes), fc_indexes).assign(actual=actual_units[fc_indexes])
        ratios = table.expected / table.actual
        coverage = table.actual.between(table.low, table.high).mean()
        print(table.round().to_string())
        print(
            f"{name}: {len(table)} FCs; median error {(ratios - 1).abs().median():.1%}; median forecast over actual "
            f"{ratios.median():.2f}; 80% interval covers {coverage:.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
