"""Ask the model which FCs would take over a closing FC's demand."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from shipcast.inputs.rows import Rows
from shipcast_models.inference.candidates import Candidates
from shipcast_models.inference.line_encoder import LineEncoder
from shipcast_models.inference.probabilities import compute_probabilities
from shipcast_models.inference.weights import ScoringWeights

SAMPLE_LINE_COUNT = 3_000
EPSILON = 1e-12


@dataclass
class ModelTransferWeights:
    weights: ScoringWeights
    line_encoder: LineEncoder
    # The staged lines, with `location_index`, `option` and `units`.
    lines: Rows

    def __call__(self, closing_index: int, is_remaining: np.ndarray) -> np.ndarray:
        """Return each remaining FC's weight in the closing one's lines, if every FC stocked every SKU."""
        was_open = is_remaining | (np.arange(len(is_remaining)) == closing_index)
        line_weights = self._compute_probabilities(was_open)[:, closing_index] + EPSILON
        return line_weights @ self._compute_probabilities(is_remaining)

    def _compute_probabilities(self, is_open: np.ndarray) -> np.ndarray:
        is_candidate = np.tile(is_open, (SAMPLE_LINE_COUNT, 1))
        probabilities = np.zeros(is_candidate.shape)
        probabilities[is_candidate] = compute_probabilities(
            self.weights, self._sample, Candidates.from_mask(is_candidate)
        )
        return probabilities

    @cached_property
    def _sample(self) -> dict[str, np.ndarray]:
        sums = self.lines.aggregate(["location_index", "option"], {"units": ("units", "sum")})
        mix = sums[sums.location_index >= 0].sort_values(["location_index", "option"])
        mix = mix if len(mix) else pd.DataFrame({"location_index": [0], "option": 0, "units": 1})
        cumulative_units = mix.units.cumsum().to_numpy()
        quantiles = (np.arange(SAMPLE_LINE_COUNT) + 0.5) / SAMPLE_LINE_COUNT
        sample = mix.iloc[np.searchsorted(cumulative_units, quantiles * cumulative_units[-1])]
        rows = {
            "location_index": sample.location_index.to_numpy(),
            "option": sample.option.to_numpy(),
            "units": np.ones(SAMPLE_LINE_COUNT),
            "second_of_day": np.arange(SAMPLE_LINE_COUNT) % 24 * 3600,
            "hazmat": np.zeros(SAMPLE_LINE_COUNT),
        }
        return self.line_encoder.encode(rows)
