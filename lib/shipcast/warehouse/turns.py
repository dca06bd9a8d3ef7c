"""Let one run at a time publish to a warehouse, on any store that lists a file as soon as it is written.

A run writes a file of its own, and goes ahead if no other live one is there. It rewrites the file every few seconds,
so the file of a run that died goes stale. Only the store's clock is compared, and no rename has to be atomic.
"""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from shipcast.errors import SetupError, cannot_write
from shipcast.storage.paths import StoragePath
from shipcast.warning_log import WarningLog

_BEAT_SECONDS, _STALE_SECONDS = 3, 30


@contextmanager
def turn(folder: StoragePath, name: str, notes: WarningLog) -> Iterator[Callable[[], None]]:
    """Yields a check that raises if the turn was lost, as it is when this process stalls for long."""
    own, done = folder / name, threading.Event()

    def beat() -> None:
        while not done.wait(_BEAT_SECONDS):
            with suppress(OSError):
                if name in folder.list_names():
                    folder.write_file(name, b"publishing")

    def check() -> None:
        if name not in folder.list_names():
            raise SetupError("This run stalled, and another has published in its place: run it again.")

    try:
        while not _claim(folder, name):
            notes.add("Another run was publishing, and this one waited for it.")
            time.sleep(random.uniform(0.5, 2))
    except OSError as error:
        raise cannot_write(f"to {folder.uri}", error) from error
    beating = threading.Thread(target=beat, daemon=True)
    beating.start()
    try:
        yield check
    finally:
        done.set()
        beating.join()
        with suppress(OSError):
            own.delete()


def _claim(folder: StoragePath, name: str) -> bool:
    folder.write_file(name, b"publishing")
    written = folder.list_modification_times()
    now = written.pop(name, None)
    for other, when in list(written.items()):
        if now and now - when > _STALE_SECONDS:
            (folder / other).delete()
            del written[other]
    if written:
        (folder / name).delete()
    return now is not None and not written
