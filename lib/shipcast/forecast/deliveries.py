"""Bring the delivery model into a forecast: each order's mode, and each lane's lateness and cost."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from shipcast.dates import SECONDS_PER_DAY
from shipcast.delivery.choosing import Chooser
from shipcast.delivery.features import Places
from shipcast.delivery.lanes import lane_rates, sample_options
from shipcast.delivery.model import DeliveryModel
from shipcast.demand.future_demand import DemandForecast
from shipcast.engine.lateness import LaneRates
from shipcast.errors import ConfigError
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.items import ITEM_NAMES
from shipcast.inputs.rows import DistributedRows, Rows
from shipcast.inputs.shipments import combine_order_lines
from shipcast.schema.keys import normalize_header, normalize_key, normalize_keys
from shipcast.tables.frames import with_code
from shipcast.warning_log import logger
from shipcast_models.delivery.shipments import Features

_LINE_FEATURES = ("zip", "region", "ship_option", "sku", "units", *ITEM_NAMES)


@dataclass
class Deliveries:
    inputs: Inputs
    demand: DemandForecast
    model: DeliveryModel

    @cached_property
    def option_of_mode(self) -> list[str]:
        given = {
            normalize_key(mode): normalize_key(option)
            for mode, option in self.inputs.config.delivery.ship_options.items()
        }
        return [given.get(mode, mode) for mode in self.model.card.modes]

    def rates(self, options: list[str], areas: list[str], fc_keys: pd.Series, policy: bool) -> LaneRates | None:
        """None, with a note, when there is no honest figure."""
        notes, withheld = self.inputs.warnings, "Late units and shipping cost are withheld:"
        if not self.model.card.lane_names:
            notes.add(f"{withheld} the delivery model was trained without fcs, or without fc and zip in shipments.")
            return None
        sampled = sample_options(self.model, self.option_of_mode)
        moves = (move for scenario in self.inputs.config.scenarios.values() for move in scenario.move_orders)
        ordered = {*self.demand.orders.ship_options, *(normalize_key(move.to_ship_option) for move in moves)}
        if unknown := sorted(ordered - set(sampled)):
            notes.add(f"{withheld} no mode stands for {', '.join(unknown)}. Map one to it in delivery.ship_options.")
            return None

        def choose(features: Features, promise: np.ndarray) -> np.ndarray:
            return self._chooser.choose_for(features, promise, np.zeros(len(promise), bool)).mode

        alike = np.array([(sampled == option) | (not option) for option in options])
        return lane_rates(self.model, alike, areas, fc_keys, choose if policy else None)

    @cached_property
    def modes(self) -> Rows:
        """order_id, and the number of the `policy_mode` that the policy picks for it."""
        mapped = set(map(normalize_key, self.inputs.config.delivery.ship_options))
        if missing := [name for key, name in self.model.card.modes.items() if key not in mapped]:
            raise ConfigError(f"mode_policy needs a ship option for {', '.join(missing)} in delivery.ship_options.")
        logger.info("Choosing each order's mode")
        return self._chooser.modes(self._orders).materialize()

    @cached_property
    def _chooser(self) -> Chooser:
        places = Places(self.inputs.fc_network)
        return Chooser.settled(self.inputs, self.model, places, {}, self._orders, self.demand.line_count)

    @cached_property
    def _orders(self) -> Rows:
        """The orders to forecast, as `future_shipments` would give them. Their FC is not known yet."""
        card, zips, orders = self.model.card, self.inputs.fc_network.zips, self.demand.orders
        places: dict[str, Any] = {
            "location_index": np.arange(len(zips.locations), dtype=np.int32),
            "zip": [*zips.zips, *(zips.zip3s.str.ljust(zips.digit_count, "0"))],
        }
        places["zip_key"] = normalize_keys(places["zip"])
        table = pa.table(places | {"region": pa.array(zips.locations.region, pa.string(), from_pandas=True)})
        lines = self.inputs.catalogue.add_attributes(orders.lines)
        lines = lines.join(F.broadcast(self.inputs.spark.createDataFrame(table)), "location_index", "left")
        ours = {
            normalize_header(alias): name
            for name in _LINE_FEATURES
            for alias in (name, *(self.inputs.config.their_name(table, name) for table in ("items", "orders")))
        }
        columns = {
            "time": F.col("day").cast("long") * SECONDS_PER_DAY + F.col("second_of_day"),
            "fc": F.lit(None).cast("string"),
        }
        for at, (_, feature) in enumerate(card.encoder.listed.listed):
            if normalize_header(feature) not in ours:
                self.inputs.warnings.add(f"Orders have no '{feature}', so the mode policy does without it.")
            value = F.col(ours[normalize_header(feature)]) if normalize_header(feature) in ours else F.lit(None)
            text = F.col("zip_key") if ours.get(normalize_header(feature)) == "zip" else F.upper(value.cast("string"))
            columns |= {f"text_{at}": text, f"number_{at}": value.cast("string").try_cast("double")}
        promises = self._promises()
        lines = with_code(lines.withColumns(columns), "promise", F.col("ship_option"), promises, card.usual_promise)
        used = [name for name in columns if card.encoder.uses(name)]
        combined = combine_order_lines(
            lines, ["order_id"], card.encoder.listed, {"promise": F.min("promise"), "fc": F.min("fc")}
        )
        frame = combined.select("order_id", "zip", "fc", "promise", "lines", *sorted({"time", *used} - {"fc"}))
        return DistributedRows(frame, self.inputs.storage, to_arrow_schema(frame.schema).empty_table())

    def _promises(self) -> dict[str, int]:
        """Each ship option's usual promise, which the order keeps whatever mode it gets."""
        card = self.model.card
        promises = dict(zip(self.option_of_mode, card.bins.usual_promise, strict=True)) | card.promise_by_option
        for option in self.demand.orders.ship_options.keys() - promises.keys():
            raise ConfigError(
                f"mode_policy cannot tell what {option} promises: map a mode to it in delivery.ship_options."
            )
        return promises
