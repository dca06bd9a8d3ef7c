"""How well a model's probabilities match logged choices."""

from dataclasses import dataclass

import numpy as np
import torch

from shipcast_models.calibration import calibration_error
from shipcast_models.inference.compilation import compile_function
from shipcast_models.routing.examples import Examples, Predictor

CALIBRATION_BIN_COUNT = 15
MIN_STANDARD_ERRORS = 2.0


@dataclass(frozen=True)
class Predictions:
    """A model's output on logged lines. `probabilities` has shape (lines, fcs), and the other arrays (lines,).

    Attributes:
        rank: How many candidates are ranked above the chosen FC.
        confidence: The probability of the most likely FC.
    """

    chosen_fc_index: np.ndarray
    log_likelihood: np.ndarray
    rank: np.ndarray
    confidence: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def from_predictor(cls, predict: Predictor, examples: Examples) -> "Predictions":
        chunks = []
        for chunk in examples.iterate_chunks():
            log_probabilities = predict(chunk)
            chosen = chunk.chosen_fc_index.unsqueeze(1)
            log_likelihood = log_probabilities.gather(1, chosen)
            # Of equally likely candidates, the first ranks highest.
            is_tied_ahead = (log_probabilities == log_likelihood) & (torch.arange(chunk.fc_count) < chosen)
            rank = ((log_probabilities > log_likelihood) | is_tied_ahead).sum(dim=1)
            probabilities = log_probabilities.exp()
            chunks.append((chunk.chosen_fc_index, log_likelihood[:, 0], rank, probabilities.amax(dim=1), probabilities))
        return cls(*(torch.cat(columns).numpy() for columns in zip(*chunks, strict=True)))

    def compute_metrics(
        self, units: np.ndarray, day_index: np.ndarray, sku_index: np.ndarray, is_selected: np.ndarray
    ) -> dict[str, float]:
        """Return the metrics of the lines where `is_selected` is true."""
        log_likelihood = self.log_likelihood[is_selected]
        rank = self.rank[is_selected]
        selected_units = units * is_selected
        return {
            "lines": float(is_selected.sum()),
            "nll": float(-log_likelihood.mean(dtype=np.float64)),
            "order_accuracy": float(np.exp(log_likelihood).mean(dtype=np.float64)),
            "top1": float((rank < 1).mean()),
            "top3": float((rank < 3).mean()),
            "calibration_error": calibration_error(self.confidence[is_selected], rank == 0, CALIBRATION_BIN_COUNT),
            "node_wmape": self._compute_wmape(selected_units, np.zeros_like(day_index)),
            "node_wmape_fc_day": self._compute_wmape(selected_units, day_index),
            "node_wmape_fc_sku": self._compute_wmape(selected_units, sku_index),
        }

    def compute_errors(self, units: np.ndarray, group_index: np.ndarray) -> np.ndarray:
        """Return expected less logged units, in shape (groups, fcs)."""
        errors = sum_by_group(self.probabilities, units, group_index)
        np.subtract.at(errors, (group_index, self.chosen_fc_index), units)
        return errors

    def _compute_wmape(self, units: np.ndarray, group_index: np.ndarray) -> float:
        errors = self.compute_errors(units, group_index)
        return float(np.abs(errors, out=errors).sum() / units.sum())


def is_significant(gains: torch.Tensor) -> bool:
    """Return whether the mean of paired gains, one for each line, is MIN_STANDARD_ERRORS above zero."""
    return len(gains) > 1 and bool(gains.mean() > MIN_STANDARD_ERRORS * gains.std() / len(gains) ** 0.5)


def sum_by_group(values: np.ndarray, weights: np.ndarray, group_index: np.ndarray) -> np.ndarray:
    """Return weighted sums of shape (groups, fcs) from `values` of shape (lines, fcs)."""
    return _sum_by_group(values, weights.astype(float), group_index.astype(np.int64))


@compile_function()
def _sum_by_group(values: np.ndarray, weights: np.ndarray, group_index: np.ndarray) -> np.ndarray:
    sums = np.zeros((group_index.max() + 1, values.shape[1]))
    for line_index in np.flatnonzero(weights):
        group_sums = sums[group_index[line_index]]
        weight = weights[line_index]
        for fc_index in range(len(group_sums)):
            group_sums[fc_index] += weight * values[line_index, fc_index]
    return sums
