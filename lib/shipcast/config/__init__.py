"""The settings that users write, and their validation. Nothing here imports Spark, so mistakes show at once."""

from shipcast.config.loading import ConfigSource, load_config
from shipcast.config.settings import Config

__all__ = ["Config", "ConfigSource", "load_config"]
