"""Compare a newly trained delivery model with the current one."""

from shipcast.delivery.grading import simulator_metrics
from shipcast.delivery.history import ShipmentHistory
from shipcast.delivery.model import DeliveryModel
from shipcast.training.promotion import Contest

# A retrained model that is this close in Brier score is better: it has learned from later orders.
_TIE = 0.002


def contest(candidate: DeliveryModel, history: ShipmentHistory, current: DeliveryModel, version: int) -> Contest:
    alike = [
        (model.card.encoder.listed, list(model.card.modes), model.card.trained_for) for model in (candidate, current)
    ]
    if alike[0] != alike[1]:
        return Contest(True, f"Its features, modes or trade-off differ from those of version {version}", [], ())
    scores = []
    for model in (candidate, current):
        test = history.shipments(model.card.encoder).take(history.parts[2])
        scores.append(
            [row[1:] for row in simulator_metrics(model.as_evaluated(), test, test, "test") if row[0] == "shipcast"]
        )
    new, old = ({metric: value for _, metric, value in rows}.get("brier", 0) for rows in scores)
    reason = f"Its Brier score is {new:.4f} against {old:.4f} for version {version}, on the same held-out orders"
    return Contest(new <= old + _TIE, reason, scores[1], ("mode_shares",))
