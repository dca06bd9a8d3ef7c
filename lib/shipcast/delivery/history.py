"""Bring a bounded sample of the shipment log to the driver."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shipcast.delivery.features import Encoder, Places
from shipcast.delivery.leaks import refuse_giveaways, refuse_outcomes
from shipcast.errors import InputError
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.shipments import ShipmentRows, read_shipments, sample_orders
from shipcast.training.splits import parts_of
from shipcast_models.delivery.shipments import Shipments

# If this share of orders carries its mode's usual promise, the promise only restates the mode.
_FOLLOWS = 0.95
_FEWEST_DELIVERED = 10


@dataclass(frozen=True)
class ShipmentHistory:
    """Logged orders in time order."""

    orders: pa.Table
    log: ShipmentRows
    # Masks for training, validation and test.
    parts: list[np.ndarray]
    # By mode.
    usual_promise: list[int]
    promise_follows_mode: bool

    def shipments(self, encoder: Encoder) -> Shipments:
        orders = self.orders
        days, age = orders["days"].to_numpy().astype(float), self.log.last_day - orders["day"].to_numpy()
        return Shipments(
            encoder.encode(orders, encoder.pools(self.log.daily)),
            _modes(orders, self.log),
            orders["promise"].to_numpy().astype(int),
            np.where(np.isnan(days), age, days).astype(int),
            ~np.isnan(days),
            age,
            *(orders[name].to_numpy().astype(float) for name in ("cost", "profit")),
        )


def places_for(inputs: Inputs, present: frozenset[str]) -> Places:
    return Places(inputs.fc_network if "zip" in present and "fcs" in inputs else None)


def read_shipment_history(inputs: Inputs) -> ShipmentHistory:
    config, notes = inputs.config, inputs.warnings
    refuse_outcomes(config)
    log = read_shipments(inputs.require_table("shipments"), config.delivery, inputs.validator)
    sample = log.lines.transform(partial(sample_orders, config.train.max_lines / log.count, [config.train.seed]))
    orders = log.combine_lines(sample).collect()
    orders = orders.sort_by([(name, "ascending") for name in ("time", "order_id", "mode", "fc")])
    orders = places_for(inputs, log.available_columns).described(orders)
    parts = parts_of("shipments", pd.factorize(orders["order_id"].to_numpy())[0], orders["time"].to_numpy())
    delivered = orders["days"].is_valid().to_numpy()
    if (delivered & parts[0]).sum() < _FEWEST_DELIVERED:
        raise InputError(f"shipments has {delivered.sum()} delivered orders, too few to train on: give a longer log.")
    if not delivered.all():
        notes.add(f"{(~delivered).sum():,} shipments have not arrived, and count as taking at least their days so far.")
    if not orders["cost"].drop_null().to_numpy().any():
        notes.add("shipments has no cost, so all modes are taken to cost the same and the most punctual one wins.")
    refuse_giveaways(orders, config)
    mode, promise = _modes(orders, log), orders["promise"].to_numpy()
    usual = np.array([np.bincount(promise[mode == one], minlength=1).argmax() for one in range(len(log.modes))])
    return ShipmentHistory(orders, log, parts, usual.tolist(), bool((promise == usual[mode]).mean() >= _FOLLOWS))


def _modes(orders: pa.Table, log: ShipmentRows) -> np.ndarray:
    return pc.index_in(orders["mode"], pa.array(log.modes.keys(), pa.string())).to_numpy().astype(np.int64)
