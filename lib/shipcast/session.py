"""Find or start a Spark session that can read and write Delta."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shipcast.config.settings import SparkSettings
from shipcast.delta_jars import load_delta
from shipcast.errors import SetupError, first_line
from shipcast.warning_log import logger

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_DEFAULTS = {
    "spark.app.name": "shipcast",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.ui.showConsoleProgress": "false",
    # Delta's default of 50 tasks to read each table's log costs seconds a table, and these logs are small.
    "spark.databricks.delta.snapshotPartitions": "1",
    # Without this, Spark sorts a table's rows by scenario before it writes them.
    "spark.sql.maxConcurrentOutputFileWriters": "8",
    # Delta runs the same few queries for each table, and by default their compiled code does not all stay.
    "spark.sql.codegen.cache.maxEntries": "1000",
    # Or glibc hands each day's arrays back to the kernel, and a worker spends a tenth of its time getting them again.
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(2**25),
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(2**27),
    # Java never compiles a longer method, so Spark must not generate one.
    "spark.sql.codegen.hugeMethodLimit": "8000",
    # Spark's ICU tables take seconds to set up, on the first use of `upper`.
    "spark.sql.icu.caseMappings.enabled": "false",
    # Recording each call's Python line costs several round trips to the JVM.
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
_EMBEDDED = {
    "spark.master": "local[*]",
    "spark.driver.memory": "4g",
    # By default Java's optimiser spends a core on Spark's query planner. These leave it the code that runs on each row.
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -XX:ReservedCodeCacheSize=512m "
    + " ".join(f"-XX:Tier4{count}Threshold=200000" for count in ("Invocation", "MinInvocation", "Compile", "BackEdge")),
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
}


def spark_session(
    settings: SparkSettings | None = None, meanwhile: Callable[[], object] | None = None
) -> "SparkSession":
    """The session that is already there, as in a notebook, or a new one. `meanwhile` runs while Java starts."""
    settings = settings or SparkSettings()
    try:
        from pyspark import errors
        from pyspark.sql import SparkSession
    except ImportError:
        raise SetupError("pyspark is not installed: install Shipcast with its `spark` extra.") from None
    try:
        return SparkSession.active()
    except errors.PySparkRuntimeError:
        pass
    conf = {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in settings.conf.items()}
    remote = settings.master if (settings.master or "").startswith("sc://") else os.environ.get("SPARK_REMOTE")
    if remote:
        return SparkSession.builder.remote(remote).config(map=dict(conf)).getOrCreate()
    if "DATABRICKS_RUNTIME_VERSION" in os.environ:
        return SparkSession.builder.getOrCreate()
    with ThreadPoolExecutor(1) as pool:
        return _start_classic(settings, conf, lambda: meanwhile and pool.submit(meanwhile))


def _start_classic(settings: SparkSettings, conf: dict[str, str], launched: Callable[[], object]) -> "SparkSession":
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if not submitted:
        cluster = {"spark.master": settings.master} if settings.master else {}
        conf = (_EMBEDDED if (settings.master or "local").startswith("local") else {}) | cluster | conf
        _launch_jvm(SparkConf(loadDefaults=False).setAll(list(conf.items())))
    SparkContext._ensure_initialized()
    launched()
    given = SparkConf()
    if submitted:
        conf = {key: value for key, value in conf.items() if not given.contains(key)}
    conf = {key: value for key, value in _DEFAULTS.items() if not given.contains(key)} | conf
    if conf.get("spark.master", given.get("spark.master", "local")).startswith("local"):
        os.environ["PYSPARK_PYTHON"] = sys.executable
    jars = [given.get("spark.jars", ""), *load_delta(SparkContext._jvm, settings.jars)]
    try:
        return SparkSession.builder.config(map={**conf, "spark.jars": ",".join(filter(None, jars))}).getOrCreate()
    except Exception as error:
        raise SetupError(f"Spark did not start ({first_line(error)}): check the [spark] settings.") from error


def _launch_jvm(conf: Any) -> None:
    from pyspark import SparkContext

    home = os.environ.get("JAVA_HOME")
    if not shutil.which(str(Path(home, "bin", "java")) if home else "java"):
        where = f"at JAVA_HOME={home}" if home else "on the PATH"
        raise SetupError(f"Java was not found {where}: install Java 17 or 21 and point JAVA_HOME at it.")
    with _output_to_file() as log_file:
        try:
            SparkContext._ensure_initialized(conf=conf)
        except Exception as error:
            raise SetupError(f"Spark did not start, and needs Java 17 or 21: see {log_file} for why.") from error
    logger.info("Starting Spark; its log is %s", log_file)


@contextmanager
def _output_to_file() -> Iterator[str]:
    """A process started in this block keeps writing to the file, while we get the terminal back."""
    handle, path = tempfile.mkstemp(prefix="shipcast-spark-", suffix=".log")
    terminal = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in terminal:
            os.dup2(handle, stream)
        yield path
    finally:
        for stream, saved in terminal.items():
            os.dup2(saved, stream)
            os.close(saved)
        os.close(handle)
