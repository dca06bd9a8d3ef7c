"""The routing model's rows for the `metrics` table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from shipcast.routing.features import Encoder
from shipcast.routing.training_set import TrainingSet
from shipcast.training.model_files import Metric
from shipcast_models.routing.baselines import fit_nearest_fc, fit_zip2_shares
from shipcast_models.routing.evaluation import Predictions
from shipcast_models.routing.examples import Examples, Predictor

MAX_SLICE_COUNT = 30


def fit_baselines(train: Examples, encoder: Encoder) -> dict[str, Predictor]:
    zip2_by_zip3 = np.unique(["", *(zip3[:2] for zip3 in encoder.zip3s)], return_inverse=True)[1]
    return {"zip2": fit_zip2_shares(train, zip2_by_zip3), "nearest_fc": fit_nearest_fc(train)}


def compute_metrics(
    predictions: Predictions, lines: TrainingSet, is_selected: np.ndarray | None = None
) -> dict[str, float]:
    rows = lines.rows
    return predictions.compute_metrics(
        units=rows["units"],
        day_index=rows["day"].astype(np.int64) - rows["day"].min(),
        sku_index=pd.factorize(rows["sku"])[0],
        is_selected=np.ones(len(lines), bool) if is_selected is None else is_selected,
    )


def build_metric_rows(model: str, split: str, predictions: Predictions, lines: TrainingSet) -> list[Metric]:
    """Measure all lines and, for the test split, each ship option, region, hazmat flag and size of order."""
    slices = [(split, None), *(_iterate_slices(lines) if split == "test" else ())]
    return [
        (model, slice_name, metric, value)
        for slice_name, is_selected in slices
        for metric, value in compute_metrics(predictions, lines, is_selected).items()
    ]


def _iterate_slices(lines: TrainingSet) -> Iterator[tuple[str, np.ndarray]]:
    rows = lines.rows
    option_names = np.array([lines.ship_option_names.get(key) for key in lines.ship_options], object)
    labels_by_column = {
        "ship_option": option_names[rows["option"]],
        "region": lines.inputs.fc_network.zips.locations.region.to_numpy()[rows["location_index"]],
        "hazmat": np.where(rows["hazmat"], "true", "false"),
        "order": np.where(rows["basket_size"] > 1, "multi-line", "single-line"),
    }
    for column, labels in labels_by_column.items():
        for label in sorted(pd.Series(labels).value_counts().index[:MAX_SLICE_COUNT]):
            yield f"test/{column}={label}", labels == label
