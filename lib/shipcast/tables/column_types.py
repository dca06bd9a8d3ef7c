"""The output tables' columns in Spark's and Arrow's types."""

import pyarrow as pa
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import BooleanType, DataType, DateType, DoubleType, LongType, StringType, TimestampType

from shipcast.schema.outputs import OUTPUTS

SPARK_TYPES: dict[str, DataType] = {
    "text": StringType(),
    "number": DoubleType(),
    "whole number": LongType(),
    "flag": BooleanType(),
    "date": DateType(),
    "time": TimestampType(),
}


def made_by_tasks(table: str) -> pa.Schema:
    """All of its columns but the scenario and the run, which are added afterwards."""
    columns = (column for column in OUTPUTS[table].columns if column.name not in ("scenario", "run_id"))
    return pa.schema((column.name, to_arrow_type(SPARK_TYPES[column.dtype])) for column in columns)
