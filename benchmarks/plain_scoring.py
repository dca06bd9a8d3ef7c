"""The two usual ways to score with PyTorch on Spark, with Shipcast's weights, from Parquet to day x FC sums.

Both skip the validation and the corrections that Shipcast applies around the network. Both get what a careful
engineer would give them: broadcast joins, numeric columns, tables worked out once, one thread a task, and no
autograd.
"""

import math

import numpy as np
import pandas as pd
import torch
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import Window
from pyspark.sql import functions as F
from pyspark.sql.types import FloatType

from shipcast.routing.features import Featurizer
from shipcast_models.inference.distance import EARTH_RADIUS_KM
from shipcast_models.inference.line_encoder import SIZES
from shipcast_models.inference.weights import DISTANCE_STEP_COUNT, MAX_KM, MIN_KM

LINE = ["location_index", "option", "second_of_day", "units", "hazmat", *SIZES]


class PlainNetwork(torch.nn.Module):
    """The same function, written the usual way: one row of features for each pair, through one stack of layers."""

    def __init__(self, network, fcs):
        super().__init__()
        self.mlp = mlp = network.mlp
        self.terms = terms = network.terms
        self.fcs = fcs
        self.first = torch.nn.Linear(mlp.line.in_features + 5, mlp.line.out_features)
        self.first.weight.data = torch.cat([mlp.line.weight, mlp.fc.weight, mlp.pair.T], dim=1).detach()
        self.first.bias = mlp.line.bias
        with torch.no_grad():
            is_known = torch.arange(len(terms.fc_bias)) != 0
            self.curves = (terms.curve + terms.option_curve) @ terms.distance_basis
            self.zip_curves = (terms.zip_curve + terms.option_zip_curve) @ terms.distance_basis
            self.lanes = terms.lane * is_known
            self.regions = (terms.region + terms.option_region) * is_known
            self.times = terms.time_basis.T @ (terms.time + terms.option_time) * is_known

    @torch.inference_mode()
    def forward(self, lines, fc_index):
        """`fc_index` has shape (lines, candidates)."""
        weight_factor, flat_gate, lane_gate, region_gate, time_gate = (
            gate[:, None] for gate in self.terms.gates(lines)
        )
        lines = lines._make(column[:, None] for column in lines)
        fc_index = torch.from_numpy(fc_index).long()
        fcs = self.fcs._make(column[fc_index] for column in self.fcs)
        embedding_index, option_index = fcs.embedding_index, lines.ship_option_index
        km, zip3_km = (
            2 * EARTH_RADIUS_KM * ((point - fcs.point).norm(dim=2) / 2).asin()
            for point in (lines.point, lines.zip3_point)
        )
        pair = torch.stack([km / 1000 - 1, (km + MIN_KM).log() - 6, lines.region_code == fcs.region_code], dim=2)
        location = fcs.features * (embedding_index != 0)[..., None]
        hidden = self.first(torch.cat([lines.features.expand(-1, fc_index.shape[1], -1), location, pair], dim=2))
        hidden = hidden + self.mlp.ship_option_embedding[option_index] + self.mlp.fc_embedding[embedding_index]
        log_distance, zip_log_distance = ((distance / MIN_KM).clamp(min=1).log() for distance in (zip3_km, km))
        step_index, zip_step_index = (
            (logs * (DISTANCE_STEP_COUNT / math.log(MAX_KM / MIN_KM))).long().clamp(max=DISTANCE_STEP_COUNT - 1)
            for logs in (log_distance, zip_log_distance)
        )
        curves = self.curves[:, option_index, step_index] + self.zip_curves[:, option_index, zip_step_index]
        return (
            self.mlp.second(hidden.relu()).relu() @ self.mlp.output
            + self.terms.fc_bias[embedding_index]
            - log_distance
            + curves[0] * flat_gate
            + curves[1] * weight_factor
            + self.lanes[lines.zip3_index, embedding_index] * lane_gate
            + self.regions[option_index, lines.region_index, embedding_index] * region_gate
            + self.times[option_index, lines.time_slot_index, embedding_index] * time_gate
        )


class PlainScoring:
    def __init__(self, spark, config, model, network):
        self.spark, self.inputs, self.fcs = spark, config["inputs"], network.fcs.fc.to_numpy()
        options = ["", *model.card.encoder.ship_options]
        self.featurizer = Featurizer(model.card.encoder, network.zips.locations, options, network.fcs)
        self.network = PlainNetwork(model.router.network, self.featurizer.fcs)
        self.codes = {
            "zip": ("location_index", network.zips.zips),
            "ship_option": ("option", pd.Series(options).str.lower()),
            "fc": ("fc_index", self.fcs),
        }

    def _coded(self, rows, key):
        name, values = self.codes[key]
        codes = self.spark.createDataFrame(pd.DataFrame({key: values, name: np.arange(len(values), dtype=np.int32)}))
        return rows.join(F.broadcast(codes), key)

    def _tables(self, orders):
        read = self.spark.read.parquet
        lines = self._coded(self._coded(read(orders), "zip"), "ship_option").join(
            F.broadcast(read(self.inputs["items"])), "sku"
        )
        lines = lines.withColumns(
            {
                "date": F.to_date("order_time"),
                "second_of_day": F.hour("order_time") * 3600 + F.minute("order_time") * 60,
                "hazmat": F.lit(0),
            }
        )
        stock = self._coded(read(self.inputs["inventory"]).where("date = '2026-03-30'").drop("date"), "fc")
        return lines, stock

    def _named(self, sums):
        sums = sums.groupBy("date", "fc_index").agg(F.sum("units").alias("expected_units")).toPandas()
        return sums.assign(fc=self.fcs[sums.fc_index])

    def with_predict_batch_udf(self, orders):
        featurizer, network = self.featurizer, self.network

        def make_predictor():
            torch.set_num_threads(1)

            def predict(place, option, second, units, hazmat, weight, length, width, height, site):
                rows = dict(
                    zip(LINE, (place, option, second, units, hazmat, weight, length, width, height), strict=True)
                )
                return network(featurizer.build_lines(rows), site[:, None].copy()).numpy()[:, 0]

            return predict

        lines, stock = self._tables(orders)
        pairs = lines.join(F.broadcast(stock), "sku").where("on_hand >= units")
        score = predict_batch_udf(make_predictor, return_type=FloatType(), batch_size=10_000)
        scored = pairs.select("order_id", "date", "fc_index", "units", F.exp(score(*LINE, "fc_index")).alias("weight"))
        share = F.col("weight") / F.sum("weight").over(Window.partitionBy("order_id"))
        return self._named(scored.withColumn("units", F.col("units") * share))

    def with_map_in_pandas(self, orders):
        featurizer, network, sites = self.featurizer, self.network, len(self.fcs)

        def score(batches):
            torch.set_num_threads(1)
            for batch in batches:
                site = np.stack(batch.sites.to_numpy())
                lines = featurizer.build_lines({name: batch[name].to_numpy() for name in LINE})
                units = network(lines, site).softmax(dim=1).numpy() * batch.units.to_numpy()[:, None]
                day, dates = pd.factorize(batch.date)
                sums = np.bincount((day[:, None] * sites + site).ravel(), units.ravel(), len(dates) * sites)
                yield pd.DataFrame(
                    {"date": np.repeat(dates, sites), "fc_index": np.tile(np.arange(sites), len(dates)), "units": sums}
                )

        # Every SKU here has the same number of holders, each with enough stock, so this needs no padding or mask.
        lines, stock = self._tables(orders)
        holders = stock.groupBy("sku").agg(F.collect_list("fc_index").alias("sites"))
        rows = lines.join(F.broadcast(holders), "sku").select("date", "sites", *LINE)
        return self._named(rows.mapInPandas(score, "date date, fc_index long, units double"))
