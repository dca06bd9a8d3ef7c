"""Steps on DataFrames that Spark has no cheap form of: coding text keys, and unions."""

from collections.abc import Iterable, Mapping
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

_FEW = 12


def with_code(frame: DataFrame, name: str, key: Column, codes: Mapping[str, int], otherwise: int) -> DataFrame:
    """Add the column `name`, which holds `codes[key]`."""
    if len(codes) <= _FEW:  # A join would cost a Spark job.
        matches = (F.when(key == value, int(code)) for value, code in codes.items())
        return frame.withColumn(name, F.coalesce(*matches, F.lit(otherwise)))
    table = pa.table({"_key": pa.array(codes.keys(), pa.string()), "_code": pa.array(codes.values(), pa.int32())})
    # Spark joins much faster on a number than on text.
    hashed = frame.sparkSession.createDataFrame(table).select(F.xxhash64("_key").alias("_key"), "_code")
    joined = frame.join(F.broadcast(hashed), F.xxhash64(key) == F.col("_key"), "left")
    return joined.withColumn(name, F.coalesce("_code", F.lit(otherwise))).drop("_key", "_code")


def union(frames: Iterable[DataFrame]) -> DataFrame:
    return reduce(lambda all_so_far, frame: all_so_far.unionByName(frame, allowMissingColumns=True), frames)
