"""What a policy is worth on logged orders: by the simulator alone, as in the paper, and doubly robust."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shipcast_models.delivery.outcomes import Outlook
from shipcast_models.delivery.shipments import Shipments

Z_95 = 1.959963984540054
# From each order's promise, and its chance of being on time by each mode, to its mode.
Policy = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Promises:
    """Which promise an order is held to."""

    usual: np.ndarray
    # The log's promise is its mode's, so the promise tells which mode was logged.
    follow_mode: bool
    # The paper's reading: each mode is held to its own usual promise.
    own: bool

    def by_mode(self, promise: np.ndarray) -> np.ndarray:
        """Orders x modes."""
        return np.broadcast_to(self.usual if self.own else promise[:, None], (len(promise), len(self.usual)))

    def due(self, shipments: Shipments) -> np.ndarray:
        return shipments.due(self.usual.max() if self.follow_mode or self.own else shipments.promise)


@dataclass(frozen=True)
class Value:
    """By order. Their means are the estimates."""

    on_time: np.ndarray
    cost: np.ndarray

    def money(self, late_cost: float) -> np.ndarray:
        return -self.cost - late_cost * (1 - self.on_time)


def logged_value(shipments: Shipments, outlook: Outlook, promises: Promises) -> Value:
    own = np.arange(len(shipments)), shipments.mode
    cost = np.where(np.isnan(shipments.cost), outlook.cost[own], shipments.cost)
    return Value(shipments.met(promises.by_mode(shipments.promise)[own]).astype(float), cost)


def simulated_value(policy: Policy, shipments: Shipments, outlook: Outlook, promises: Promises) -> Value:
    on_time = outlook.on_time(promises.by_mode(shipments.promise))
    chosen = np.arange(len(shipments)), policy(shipments.promise, on_time)
    return Value(on_time[chosen].astype(float), outlook.cost[chosen].astype(float))


def doubly_robust_value(policy: Policy, shipments: Shipments, outlook: Outlook, promises: Promises) -> Value:
    """The simulator's value, corrected by its errors on the orders that were logged as the policy would send them.

    Where the promise follows the logged mode, no order with one mode's promise ever went by another. An order then
    stands in for like orders with each mode's promise, weighted by how likely they are to have been given it.
    """
    own = np.arange(len(shipments)), shipments.mode
    value, cost = simulated_value(policy, shipments, outlook, promises), logged_value(shipments, outlook, promises).cost
    cases = [(np.ones(len(shipments)), shipments.promise)]
    if promises.follow_mode:
        cases = [(outlook.propensity[:, mode], np.full(len(cost), days)) for mode, days in enumerate(promises.usual)]
    for chance, promise in cases:
        held_to = promises.by_mode(promise)
        on_time = outlook.on_time(held_to)
        weight = chance * (policy(promise, on_time) == shipments.mode) / outlook.propensity[own].clip(1e-6)
        value = Value(
            value.on_time + weight * (shipments.met(held_to[own]) - on_time[own]),
            value.cost + weight * (cost - outlook.cost[own]),
        )
    return value


def mean_and_error(by_order: np.ndarray) -> tuple[float, float]:
    """The error is the mean's standard error."""
    return float(by_order.mean()), float(by_order.std() / np.sqrt(max(1, len(by_order) - 1)))
