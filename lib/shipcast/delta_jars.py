"""Find or fetch Delta's JARs, for a Spark that was started without them."""

import os
import shutil
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock

from shipcast.errors import SetupError
from shipcast.warning_log import logger

_DELTA_CLASS = "io/delta/sql/DeltaSparkSessionExtension.class"


def load_delta(jvm: Any, local: tuple[str, ...]) -> list[str]:
    """Put Delta on the running JVM's class path unless it is there, so that spark-submit needs no --packages."""
    loader = jvm.Thread.currentThread().getContextClassLoader()
    if loader.getResource(_DELTA_CLASS) is not None:
        return []
    paths = [Path(path) for path in local] or [_fetched_delta(jvm)]
    jars = [jar for path in paths for jar in (sorted(path.glob("*.jar")) if path.is_dir() else [path])]
    for jar in jars:
        loader.addURL(jvm.java.io.File(str(jar)).toURI().toURL())
    if loader.getResource(_DELTA_CLASS) is None:
        raise SetupError(f"spark.jars ({', '.join(local)}) holds no delta-spark JAR: point it at Delta's JAR files.")
    return [jar.as_uri() for jar in jars]


def _fetched_delta(jvm: Any) -> Path:
    """A folder of Delta's JARs, fetched once through Spark's own resolver."""
    import pyspark

    try:
        version = metadata.version("delta-spark")
    except metadata.PackageNotFoundError:
        raise SetupError("delta-spark is not installed: install Shipcast with its `spark` extra.") from None
    spark_line = "" if version.startswith("4.0.") else "_" + ".".join(pyspark.__version__.split(".")[:2])
    artifact = f"delta-spark{spark_line}_2.13"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "shipcast")
    folder = cache / f"{artifact}-{version}"
    if not folder.is_dir():
        # Two runs that start at once would spoil each other's download.
        with FileLock(cache / "fetching.lock"):
            if not folder.is_dir():
                logger.info("Fetching Delta %s from Maven Central, once", version)
                _fetch(jvm, f"io.delta:{artifact}:{version}", folder)
    return folder


def _fetch(jvm: Any, package: str, folder: Path) -> None:
    try:
        resolved = jvm.org.apache.spark.util.DependencyUtils.resolveMavenDependencies(
            jvm.java.net.URI(f"ivy://{package}")
        )
    except Exception as error:
        raise SetupError(
            f"Cannot fetch {package} from Maven Central: copy its JARs here and name their folder in the setting "
            "spark.jars."
        ) from error
    staging = Path(tempfile.mkdtemp(dir=folder.parent))
    # Spark brings the other dependencies itself.
    for jar in map(Path, resolved.mkString("\n").splitlines()):
        if jar.name.startswith(("io.delta", "io.unitycatalog")):
            shutil.copy(jar, staging)
    staging.rename(folder)
