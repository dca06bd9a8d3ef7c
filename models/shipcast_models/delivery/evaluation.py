"""How well distributions of days match logged deliveries."""

import numpy as np

from shipcast_models.calibration import calibration_error
from shipcast_models.delivery.day_bins import DayBins
from shipcast_models.delivery.shipments import Shipments

_CALIBRATION_BINS, _REDRAWS = 10, 20


def delivery_metrics(chances: np.ndarray, shipments: Shipments, bins: DayBins) -> dict[str, float]:
    """`chances` is orders x bins, under each order's logged mode. The accuracies are those of the paper's Table 1."""
    observed, due, done = bins.observed(shipments), shipments.due(shipments.promise), shipments.delivered
    on_time, met = (chances * bins.up_to(shipments.promise, shipments.promise)).sum(1), shipments.met(shipments.promise)
    risky = bins.is_risky[shipments.mode]
    metrics = {"orders": len(shipments), "nll": -np.log((chances * observed).sum(axis=1) + 1e-9).mean()}
    if done.any():
        metrics["risk_accuracy"] = (((chances * risky).sum(axis=1) > 0.5) == (observed * risky).any(1))[done].mean()
        metrics["days_accuracy"] = (chances.argmax(axis=1) == observed.argmax(axis=1))[done].mean()
    if due.any():
        on_time, met = on_time[due], met[due]
        redrawn = np.random.default_rng(0).random((_REDRAWS, len(met))) < on_time
        metrics |= {
            "on_time_accuracy": ((on_time > 0.5) == met).mean(),
            "brier": ((on_time - met) ** 2).mean(),
            "calibration_error": calibration_error(on_time, met, _CALIBRATION_BINS),
            "perfect_calibration_error": np.mean(
                [calibration_error(on_time, draw, _CALIBRATION_BINS) for draw in redrawn]
            ),
        }
    return {name: float(value) for name, value in metrics.items()}


def mode_shares(train: Shipments, test: Shipments, bins: DayBins) -> np.ndarray:
    """The baseline: each mode's days as they were in the log."""
    counts = np.full((len(bins.usual_promise), len(bins.edges)), 0.01)
    np.add.at(counts, train.mode[train.delivered], bins.observed(train)[train.delivered])
    return (counts / counts.sum(axis=1, keepdims=True))[test.mode]
