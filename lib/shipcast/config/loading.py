"""From a TOML file or a dict to a checked Config."""

import csv
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from shipcast.config.settings import Config
from shipcast.errors import ConfigError

ConfigSource = Config | Mapping[str, Any] | str | Path


def load_config(source: ConfigSource, overrides: Sequence[str] = ()) -> Config:
    """Check a config. Each override is `dotted.key=value`, the value in TOML or as plain text."""
    if isinstance(source, Config):
        if overrides:
            raise ConfigError("Overrides apply to a file or a dict, and not to a config that is loaded already.")
        return source
    if isinstance(source, Mapping):
        settings, folder, where = dict(source), None, "config"
    else:
        settings, folder, where = _read(Path(source)), Path(source).parent, str(source)
    for override in overrides:
        settings = _merged(settings, _parse_override(override))
    try:
        return Config.model_validate(settings, context={"folder": folder})
    except ValidationError as error:
        raise ConfigError(f"{where}: " + "; ".join(_describe(problem) for problem in error.errors()) + ".") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"Cannot read the config {path} ({error.strerror}): check the path.") from None
    except ValueError as error:
        raise ConfigError(f"{path} is not valid TOML in UTF-8: {error}.") from None


def _parse_override(override: str) -> dict[str, Any]:
    key, equals, value = override.partition("=")
    if not equals or not key.strip():
        raise ConfigError(f"Write the override '{override}' as key=value, such as forecast.days=28.")
    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        parsed = value
    # A part in quotes may hold dots, as a Spark property does.
    for part in reversed(next(csv.reader([key.strip()], delimiter="."))):
        parsed = {part: parsed}
    return parsed


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new


def _describe(problem: Any) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "missing":
        return f"add the setting '{key}'"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message
