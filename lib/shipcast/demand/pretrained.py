"""Forecast with a pretrained Chronos-2 model, which needs the `chronos` extra."""

from functools import lru_cache
from typing import Any

import numpy as np

from shipcast.errors import SetupError, first_line

# Equally spaced, so that their average approximates the mean.
QUANTILE_LEVELS = [0.1, 0.3, 0.5, 0.7, 0.9]


@lru_cache(maxsize=1)
def load_pipeline(model: str) -> Any:
    """Load a Chronos-2 model from its hub name or directory, on the CPU. No code from the model is run."""
    try:
        from chronos import Chronos2Pipeline
    except ImportError as error:
        raise SetupError(
            f"The demand model '{model}' needs the package chronos-forecasting ({first_line(error)}). "
            "Run `pip install 'shipcast[chronos]'`, or remove the setting to use the built-in forecaster."
        ) from error
    try:
        return Chronos2Pipeline.from_pretrained(model, device_map="cpu", trust_remote_code=False)
    except Exception as error:  # The hub client and transformers raise many unrelated types.
        raise SetupError(
            f"Cannot load the demand model '{model}': {first_line(error)} "
            "Give the hub name or directory of a Chronos-2 model, such as amazon/chronos-2."
        ) from error


def predict_means(model: str, histories: list[np.ndarray], day_count: int) -> np.ndarray:
    """Forecast the days after each history (NaN where missing). Returns means, shape (histories, day_count)."""
    quantiles, _ = load_pipeline(model).predict_quantiles(
        [history.astype(np.float32) for history in histories],
        prediction_length=day_count,
        quantile_levels=QUANTILE_LEVELS,
    )
    return np.array([forecast[0].numpy().mean(axis=-1) for forecast in quantiles], dtype=float)
