"""Choose each order's mode."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark import TaskContext

from shipcast.delivery.features import Places
from shipcast.delivery.model import DeliveryModel
from shipcast.errors import ConfigError
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.rows import Rows
from shipcast.inputs.shipments import sample_orders
from shipcast.tables.column_types import made_by_tasks
from shipcast.training.placement import settle_in_task
from shipcast_models.delivery.decisions import late_cost_for, most_profitable
from shipcast_models.delivery.outcomes import Outlook
from shipcast_models.delivery.shipments import Features

_CHOICES = made_by_tasks("mode_choices")
# On this many of the orders, the late cost that gives an on-time rate is found.
_RATE_SAMPLE = 100_000
ORDERS_PER_TASK = 500_000
ORDERS_PER_CHUNK = 16_384


@dataclass(frozen=True)
class Choice:
    outlook: Outlook
    # Orders x modes.
    promise: np.ndarray
    on_time: np.ndarray
    mode: np.ndarray


@dataclass(frozen=True)
class Chooser:
    model: DeliveryModel
    places: Places
    pools: dict[int, list[float]]
    own_promise: bool
    # None stands for the paper's decision network.
    late_cost: float | None

    @classmethod
    def settled(
        cls,
        inputs: Inputs,
        model: DeliveryModel,
        places: Places,
        pools: dict[int, list[float]],
        orders: Rows,
        count: int,
    ) -> "Chooser":
        """For the trade-off in the config, which may have changed since training."""
        settings, card = inputs.config.delivery, model.card
        chooser = cls(model, places, card.last_pool | pools, settings.own_promise, settings.late_cost or 0)
        as_trained = card.trained_for == (settings.late_cost, settings.on_time_rate, settings.own_promise)
        if settings.decision == "paper" and not as_trained:
            raise ConfigError("The paper's network was trained for another trade-off: run `shipcast delivery train`.")
        # Only the direct method can hold a rate.
        if settings.decision == "paper" or (
            settings.decision == "best"
            and card.best_decision == "paper"
            and as_trained
            and settings.late_cost is not None
        ):
            return replace(chooser, late_cost=None)
        if settings.late_cost is not None:
            return chooser
        rate = settings.on_time_rate or card.logged_on_time
        sample = orders.transform(partial(sample_orders, _RATE_SAMPLE / count, [])).collect().sort_by("order_id")
        choice = chooser.choose(sample)
        late_cost, reached = late_cost_for(rate, choice.outlook, choice.on_time)
        if reached < rate:
            inputs.warnings.add(f"No choice of modes is {rate:.1%} on time. The most punctual one is {reached:.1%}.")
        elif late_cost:
            inputs.warnings.add(f"Being {rate:.1%} on time at the most profit prices a late order at {late_cost:,.2f}.")
        return replace(chooser, late_cost=late_cost)

    def choose(self, orders: pa.Table) -> Choice:
        orders = self.places.described(orders)
        features = self.model.card.encoder.encode(orders, self.pools)
        promise = orders["promise"].fill_null(0).to_numpy().astype(int)
        return self.choose_for(features, promise, orders["km"].is_valid().to_numpy())

    def choose_for(self, features: Features, promise: np.ndarray, routed: np.ndarray) -> Choice:
        outlook, held_to = self.model.outlook(features, routed), self.model.promises(self.own_promise).by_mode(promise)
        on_time = outlook.on_time(held_to)
        if self.late_cost is None:
            return Choice(outlook, held_to, on_time, self.model.decider.choose(features, promise, outlook))
        return Choice(outlook, held_to, on_time, most_profitable(outlook, on_time, self.late_cost))

    def mode_choices(self, orders: Rows) -> Rows:
        """Return the rows of `mode_choices`."""
        return orders.distribute(ORDERS_PER_TASK).transform(self._describe_modes)

    def modes(self, orders: Rows) -> Rows:
        """Return `order_id`, and the index of its `policy_mode`."""
        return orders.distribute(ORDERS_PER_TASK).transform(self._select_modes)

    def _choose_in_chunks(self, orders: pa.Table) -> Iterator[tuple[pa.Table, Choice]]:
        if TaskContext.get():
            settle_in_task(self.model.outcomes, self.model.decider)
        for start in range(0, len(orders), ORDERS_PER_CHUNK):
            chunk = orders.slice(start, ORDERS_PER_CHUNK)
            yield chunk, self.choose(chunk)

    def _select_modes(self, orders: pa.Table) -> pa.Table:
        modes = [choice.mode.astype(np.int32) for _, choice in self._choose_in_chunks(orders)]
        return pa.table({"order_id": orders["order_id"], "policy_mode": pa.chunked_array(modes, pa.int32())})

    def _describe_modes(self, orders: pa.Table) -> pa.Table:
        names = pa.array(self.model.card.modes.values())
        tables = [_CHOICES.empty_table()]
        for chunk, choice in self._choose_in_chunks(orders):
            outlook = choice.outlook
            order_index, mode_index = np.divmod(np.arange(outlook.cost.size), len(names))
            numbers = (
                choice.on_time,
                outlook.bins.mean_days(outlook.days, choice.promise),
                outlook.cost if self.model.outcomes.mean_cost else np.full(outlook.cost.shape, np.nan),
                chunk["profit"].to_numpy()[:, None] - outlook.cost,
            )
            columns = [
                chunk["order_id"].take(order_index),
                names.take(mode_index),
                choice.mode[order_index] == mode_index,
                outlook.has_evidence.ravel(),
                *(pa.array(values.astype(float).ravel(), from_pandas=True) for values in numbers),
            ]
            tables.append(pa.table(columns, schema=_CHOICES))
        return pa.concat_tables(tables)
