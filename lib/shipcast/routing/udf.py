"""Each order's FC probabilities as a vectorized UDF, for notebooks and Spark SQL."""

from collections.abc import Callable

import pandas as pd
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F

from shipcast.dates import Horizon, to_epoch_day
from shipcast.inputs.eligibility import build_eligibility_table
from shipcast.inputs.inputs import Inputs
from shipcast.routing.features import Featurizer
from shipcast.routing.model import RoutingModel
from shipcast.routing.udf_tasks import ProbabilityFunction
from shipcast_models.routing.export import export_weights

RESULT_TYPE = "map<string, double>"
# The model's corrections by date have stopped changing this long after the log.
CORRECTED_DAY_COUNT = 200


def create_probability_udf(inputs: Inputs, model: RoutingModel) -> Callable[..., Column]:
    function = _build_function(inputs, model)

    def score_arrow(lines: pa.Array) -> pa.Array:
        return function(pa.Table.from_struct_array(lines))

    def score_pandas(lines: pd.DataFrame) -> pd.Series:
        return function(pa.Table.from_pandas(lines, preserve_index=False)).to_pandas(maps_as_pydicts="lossy")

    # Spark 4.0 has no Arrow UDFs, and a pandas UDF converts each map row by row.
    if hasattr(F, "arrow_udf") and not inputs.spark.version.startswith("4.0."):
        return F.arrow_udf(score_arrow, RESULT_TYPE)  # type: ignore[call-overload]
    return F.pandas_udf(score_pandas, RESULT_TYPE)  # type: ignore[call-overload]


def _build_function(inputs: Inputs, model: RoutingModel) -> ProbabilityFunction:
    fcs = inputs.fc_network.fcs
    zips = inputs.fc_network.zips
    encoder = model.card.encoder
    eligibility = build_eligibility_table(inputs.rules, fcs)
    ship_options = list(dict.fromkeys(["", *encoder.ship_options]))
    featurizer = Featurizer(encoder, zips.locations, ship_options, fcs)
    last_log_day = to_epoch_day(model.card.log_ends)
    days = [last_log_day, last_log_day + CORRECTED_DAY_COUNT, *inputs.conditions.index.get_level_values("date")]
    scored_days = Horizon(min(days) - 1, max(days) - min(days) + 3)
    return ProbabilityFunction(
        weights=export_weights(model.router, featurizer.fcs),
        line_encoder=featurizer.line_encoder,
        ship_options=ship_options,
        required_columns=frozenset({"zip", "order_time", *encoder.input_columns, *eligibility.columns} - {"region"}),
        zips=zips,
        fcs=fcs,
        capacity=inputs.capacity,
        can_wait=model.lags is not None,
        eligibility=eligibility,
        timezone=inputs.config.timezone,
        scored_days=scored_days,
        day_scores=model.compute_day_scores(inputs.conditions, scored_days.days, fcs.key, featurizer.fcs)[0],
    )
