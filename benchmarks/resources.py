"""The time, CPU and memory that this process and Spark's use during a block."""

import contextlib
import threading
import time
from collections import Counter

import psutil


def _role(command):
    # Not by name: a child that the JVM has just forked has all of its memory, and the name of one of its threads.
    return "worker" if "pyspark.daemon" in command else "JVM" if "/java " in command else "driver"


@contextlib.contextmanager
def measured():
    """Yields a dict, filled when the block ends. Memory is the largest process's resident size, read twice a second."""
    figures, peak, spent, done = {}, Counter(), {}, threading.Event()

    def look():
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                if not (command := " ".join(process.cmdline())):  # It is exiting, and would pass for the driver.
                    continue
                role = _role(command)
                peak[role] = max(peak[role], process.memory_info().rss / 2**20)
                spent[role, process.pid] = sum(process.cpu_times()[:2])

    def watch():
        while not done.wait(0.5):
            look()

    look()
    before, start, watcher = dict(spent), time.perf_counter(), threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield figures
    finally:
        figures["seconds"] = time.perf_counter() - start
        done.set()
        watcher.join()
    look()
    for role in ("driver", "JVM", "worker"):
        figures[f"{role} CPU s"] = sum(now - before.get(key, 0) for key, now in spent.items() if key[0] == role)
    figures |= {f"{role} MB": peak[role] for role in ("driver", "JVM", "worker")}
