"""What Shipcast raises when the user can put it right. Each message names the cause and the fix."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class ShipcastError(Exception):
    """The root of every error that Shipcast raises on purpose."""

    def __init__(self, message: str) -> None:
        super().__init__(without_credentials(message))


class ConfigError(ShipcastError):
    """A setting is wrong or missing."""


class InputError(ShipcastError):
    """An input table cannot be used."""


class ModelError(ShipcastError):
    """A stored model is missing or cannot be opened."""


class NewerModelError(ModelError):
    """A stored model is from a later release."""


class SetupError(ShipcastError):
    """Java, Spark, Delta, a GPU or the warehouse is not as Shipcast needs it."""


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A " (did you mean ...?)" for the nearest known name, or nothing."""
    spellings = {name.lower(): name for name in known}
    nearest = get_close_matches(wrong.lower(), spellings, n=1)
    return f" (did you mean '{spellings[nearest[0]]}'?)" if nearest else ""


def first_line(error: BaseException) -> str:
    """The gist of another library's error, without its stack trace."""
    cause = getattr(error, "java_exception", None)
    lines = (cause.toString() if cause is not None else str(error)).strip().splitlines()
    return lines[0][:400] if lines else type(error).__name__


def is_disk_full(error: BaseException) -> bool:
    return "No space left" in str(error)


def cannot_write(what: str, error: BaseException) -> SetupError:
    return SetupError(f"Cannot write {what}: {'the disk is full.' if is_disk_full(error) else first_line(error)}")


def without_credentials(text: str) -> str:
    """Blank the password and the query of each URI in a text."""
    return re.sub(r"(://[^\s\"?]*)\?[^\s\"\\]*", r"\1?***", re.sub(r"://[^/\s\":@]*:[^\s\"@]*@", "://***@", text))
