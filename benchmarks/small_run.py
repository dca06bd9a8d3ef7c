"""Time `shipcast score` on 10,000 orders beside a script that only starts Spark and writes one row to Delta."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from every_command import BIN, config_for
from synthetic_network import SyntheticNetwork

BARE_SCRIPT = """
import sys
from shipcast.session import spark_session
spark_session().range(1).write.format("delta").save(sys.argv[1])
"""


def time_command(*words):
    start = time.perf_counter()
    subprocess.run(words, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    with tempfile.TemporaryDirectory() as directory:
        SyntheticNetwork(orders=10_000, logged=10_000, log_days=91).write(Path(directory))
        config = config_for("feedback", Path(directory), [])
        time_command(BIN / "shipcast", "train", config)
        score_seconds = time_command(BIN / "shipcast", "score", config)
        bare_seconds = time_command(sys.executable, "-c", BARE_SCRIPT, f"{directory}/bare")
    print(f"score: {score_seconds:.1f} s. The bare script: {bare_seconds:.1f} s. {score_seconds / bare_seconds:.2f}x.")


if __name__ == "__main__":
    main()
