"""Field types that bring the keys in a stored model to today's form, so that they match the inputs' keys."""

from typing import Annotated, TypeVar

from pydantic import AfterValidator

from shipcast.schema.keys import normalize_key

V = TypeVar("V")


def migrate_keys(stored_keys: list[str]) -> list[str]:
    """Normalize each key in place. Of several keys that are now one, only one takes it, so that all stay distinct."""
    taken_keys = set(stored_keys)
    keys = []
    for stored_key in stored_keys:
        key = normalize_key(stored_key)
        keys.append(stored_key if key in taken_keys else key)
        taken_keys.add(key)
    return keys


def _migrate_mapping(mapping: dict[str, V]) -> dict[str, V]:
    return dict(zip(migrate_keys(list(mapping)), mapping.values(), strict=True))


StoredKeys = Annotated[list[str], AfterValidator(migrate_keys)]
ByStoredKey = Annotated[dict[str, V], AfterValidator(_migrate_mapping)]
