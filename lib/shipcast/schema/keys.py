"""The form in which names from inputs, settings and stored models are compared."""

import re
import unicodedata
from collections.abc import Iterable

# Control characters, the soft hyphen, zero-width characters, direction marks and the byte order mark.
INVISIBLE_CHARACTERS = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
)
FULL_WIDTH_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
DASHES_TO_HYPHEN = dict.fromkeys([*range(0x2010, 0x2016), 0x2212], ord("-"))


def clean_text(text: str) -> str:
    """Remove invisible characters and padding, and reduce each run of white space to one space."""
    visible = unicodedata.normalize("NFC", INVISIBLE_CHARACTERS.sub("", text))
    return " ".join(visible.translate(FULL_WIDTH_TO_ASCII).split())


def normalize_key(name: str) -> str:
    """Return the key of an FC, SKU, category, region, ship option or mode.

    Letter case, padding, invisible characters, the kind of dash and a number's leading zeros make no difference.
    """
    key = clean_text(name).translate(DASHES_TO_HYPHEN).upper()
    if key.isdecimal():
        return key.lstrip("0") or "0"
    return key


def normalize_keys(names: Iterable[str]) -> list[str]:
    return [normalize_key(name) for name in names]


def normalize_header(name: str) -> str:
    """Return a column name without letter case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", clean_text(name)).casefold()
