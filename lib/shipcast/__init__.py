"""Forecast each fulfilment centre's daily shipments from order logs, on Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shipcast.errors import ConfigError, InputError, ModelError, SetupError, ShipcastError

if TYPE_CHECKING:
    from shipcast.api import (
        actuals,
        backtest,
        check,
        delivery_score,
        delivery_train,
        demo,
        explain,
        export,
        fc_probabilities,
        forecast_demand,
        init,
        models,
        read,
        report,
        retire,
        run,
        score,
        train,
    )
    from shipcast.config import load_config

__all__ = [
    "ConfigError",
    "InputError",
    "ModelError",
    "SetupError",
    "ShipcastError",
    "actuals",
    "backtest",
    "check",
    "delivery_score",
    "delivery_train",
    "demo",
    "explain",
    "export",
    "fc_probabilities",
    "forecast_demand",
    "init",
    "load_config",
    "models",
    "read",
    "report",
    "retire",
    "run",
    "score",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import the commands on first use, since Spark's workers import this package and need none of them."""
    if name not in __all__:
        raise AttributeError(f"module 'shipcast' has no attribute '{name}'")
    return getattr(import_module("shipcast.api"), name)


def __dir__() -> list[str]:
    return __all__
