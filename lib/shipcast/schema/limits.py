"""The largest inputs that Shipcast accepts. Past these it refuses at once, rather than run out of memory."""

from shipcast.errors import InputError

LIMITS = {
    "FCs": 2_000,
    "forecast days": 731,
    "generated units": 20_000_000_000,
    "modes": 32,
    "scenarios": 100,
    "FCs x days x scenarios": 4_000_000,
    "SKUs": 20_000_000,
    "ship options": 200,
    "zips": 3_000_000,
    "cells in a worksheet": 60_000_000,
    "bytes of text in a worksheet": 1_000_000_000,
}


def check_limit(quantity: str, count: int, hint: str = "") -> None:
    if count > LIMITS[quantity]:
        advice = f": {hint}" if hint else ""
        raise InputError(f"{count:,} {quantity} is more than the limit of {LIMITS[quantity]:,}{advice}.")
