"""The delivery model's rows for the `metrics` table, and what they mean in words."""

from typing import Literal

import numpy as np

from shipcast.config.delivery import DeliverySettings
from shipcast.delivery.model import DeliveryModel
from shipcast.training.model_files import Metric
from shipcast_models.delivery.decisions import most_profitable
from shipcast_models.delivery.evaluation import delivery_metrics, mode_shares
from shipcast_models.delivery.outcomes import Outlook
from shipcast_models.delivery.policy_value import (
    Z_95,
    Policy,
    doubly_robust_value,
    logged_value,
    mean_and_error,
    simulated_value,
)
from shipcast_models.delivery.shipments import Shipments

# Late costs for the frontier, as multiples of the mean shipping cost.
_FRONTIER = (0, 0.25, 0.5, 1, 2, 4, 8, 32)
_FEWEST_ORDERS, _LEAST_OVERLAP = 30, 0.05


def simulator_metrics(model: DeliveryModel, train: Shipments, test: Shipments, split: str) -> list[Metric]:
    bins = model.card.bins
    ours = model.outcomes.outlook(test.features).days[np.arange(len(test)), test.mode]
    return [
        (name, split, metric, value)
        for name, chances in (("shipcast", ours), ("mode_shares", mode_shares(train, test, bins)))
        for metric, value in delivery_metrics(chances, test, bins).items()
    ]


class Grader:
    """Held-out orders whose promise has run out."""

    def __init__(self, model: DeliveryModel, shipments: Shipments, own_promise: bool) -> None:
        self.model, self.promises = model, model.promises(own_promise)
        due = self.promises.due(shipments)
        self.orders = shipments.take(due if due.any() else slice(None))
        self.gradable = due.sum() >= _FEWEST_ORDERS
        self.outlook: Outlook = model.outcomes.outlook(self.orders.features)
        self.logged = logged_value(self.orders, self.outlook, self.promises)
        self.profit = float(np.nan_to_num(self.orders.profit).mean())

    def direct(self, late_cost: float) -> Policy:
        return lambda _, on_time: most_profitable(self.outlook, on_time, late_cost)

    def paper(self, promise: np.ndarray, _: np.ndarray) -> np.ndarray:
        return self.model.decider.choose(self.orders.features, promise, self.outlook)

    def money(self, policy: Policy, late_cost: float) -> np.ndarray:
        return doubly_robust_value(policy, self.orders, self.outlook, self.promises).money(late_cost)

    def metrics(self, policy: Policy, late_cost: float) -> dict[str, float]:
        simulated = simulated_value(policy, self.orders, self.outlook, self.promises)
        robust = doubly_robust_value(policy, self.orders, self.outlook, self.promises)
        logged = self.logged.money(late_cost)
        gain, error = mean_and_error(robust.money(late_cost) - logged)
        return {
            "late_cost": late_cost,
            "on_time": float(robust.on_time.mean()),
            "profit": self.profit - float(robust.cost.mean()),
            "gain": gain,
            "gain_low": gain - Z_95 * error,
            "gain_high": gain + Z_95 * error,
            "simulated_on_time": float(simulated.on_time.mean()),
            "simulated_profit": self.profit - float(simulated.cost.mean()),
            "simulated_gain": float((simulated.money(late_cost) - logged).mean()),
        }


def grade_policies(
    model: DeliveryModel, validation: Shipments, test: Shipments, settings: DeliverySettings
) -> tuple[Literal["direct", "paper"], list[Metric], list[str]]:
    """The method that wins on validation, the metrics, and the findings on the test orders."""
    choosing, grader = (Grader(model, shipments, settings.own_promise) for shipments in (validation, test))
    # With no costs and no price on lateness, a gain can only be counted in orders on time.
    free = not model.outcomes.mean_cost and not model.card.late_cost
    late_cost = 1.0 if free else model.card.late_cost
    lead, error = mean_and_error(
        choosing.money(choosing.paper, late_cost) - choosing.money(choosing.direct(late_cost), late_cost)
    )
    best: Literal["direct", "paper"] = "paper" if choosing.gradable and lead > Z_95 * error else "direct"

    overlap = float((grader.outlook.has_evidence.sum(axis=1) > 1).mean())
    tables = {
        "direct": grader.metrics(grader.direct(late_cost), late_cost),
        "paper": grader.metrics(grader.paper, late_cost),
        "logged": {"on_time": grader.logged.on_time.mean(), "profit": grader.profit - grader.logged.cost.mean()},
    }
    used = best if settings.decision == "best" else settings.decision
    tables["policy"] = tables[used] | {"overlap": overlap, "orders": len(grader.orders)}
    for multiple in _FRONTIER if model.outcomes.mean_cost else ():
        price = multiple * float(model.outcomes.mean_cost)
        tables[f"frontier/{multiple:g}"] = grader.metrics(grader.direct(price), price)
    metrics = [
        (name, "test", metric, float(value)) for name, table in tables.items() for metric, value in table.items()
    ]
    metrics.append(("paper", "validation", "gain_over_direct", lead))
    if not grader.gradable:
        return best, [], ["Too few held-out orders are past their promise to grade the mode policy."]
    return best, metrics, _findings(tables["policy"], tables["logged"], used, free)


def _findings(policy: dict[str, float], logged: dict[str, float], method: str, free: bool) -> list[str]:
    if policy["overlap"] < _LEAST_OVERLAP:
        return [
            f"The log has no overlap: for {1 - policy['overlap']:.0%} of orders it shows one mode only, so it cannot "
            "tell what another would gain, and the policy keeps to the usual mode."
        ]
    unit = "in the share on time" if free else f"an order, at a late cost of {policy['late_cost']:,.2f}"
    findings = [
        f"The {method} mode policy is on time for {policy['on_time']:.1%} of held-out orders, against "
        f"{logged['on_time']:.1%} as logged. It gains {policy['gain']:,.3f} {unit} (doubly robust; 95% interval "
        f"{policy['gain_low']:,.3f} to {policy['gain_high']:,.3f}). "
        f"Its own simulator says {policy['simulated_gain']:,.3f}."
    ]
    if policy["gain_low"] <= 0 <= policy["gain_high"]:
        findings.append("That gain cannot be told from zero.")
    elif policy["gain_high"] < 0:
        findings.append("The policy does worse than the logged choices.")
    return findings
