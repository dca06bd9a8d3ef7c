"""Compile functions with numba, and cache the machine code wherever that is possible."""

import os
import zlib
from collections.abc import Callable
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compile_function(**options: Any) -> Callable[[Function], Function]:
    """Return `njit` with `options`. Where no cache can be written, each process compiles the function for itself."""

    def decorate(function: Function) -> Function:
        # numba names the cache file after the function, and would reuse it after a callee or a class has changed.
        packages = sorted({function.__module__.rpartition(".")[0], __name__.rpartition(".")[0]})
        function.__qualname__ += "".join(f"_{_compute_source_checksum(package):08x}" for package in packages)
        is_in_zip = not Path(function.__code__.co_filename).is_file()
        try:
            return njit(cache=not is_in_zip or _is_user_cache_writable(), **options)(function)
        except RuntimeError:  # numba found no writable directory.
            return njit(**options)(function)

    return decorate


@cache
def _compute_source_checksum(package: str) -> int:
    files = (file for file in resources.files(package).iterdir() if file.name.endswith(".py"))
    return zlib.crc32(b"".join(sorted(file.read_bytes() for file in files)))


def _is_user_cache_writable() -> bool:
    """Check the directory in which numba caches code from a zip, which numba itself does not check."""
    directory = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "numba")
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(directory, os.W_OK)
