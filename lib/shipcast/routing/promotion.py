"""Compare a newly trained routing model with the current one."""

import numpy as np

from shipcast.routing.metrics import build_metric_rows, compute_metrics
from shipcast.routing.model import RoutingModel
from shipcast.routing.training_set import TrainingSet
from shipcast.training.promotion import Contest
from shipcast_models.inference.line_encoder import UNKNOWN
from shipcast_models.routing.evaluation import Predictions

_FEWEST_LINES = 100
# Of two models this close, the newer is better: it has also learned from the latest orders.
_TIE = 1e-4
_TIE_STANDARD_ERRORS = 2


def contest(candidate: RoutingModel, test: TrainingSet, current: RoutingModel, version: int) -> Contest:
    unseen = test.time > current.card.evaluated_up_to
    common = unseen | (unseen.sum() < _FEWEST_LINES)
    ours, theirs = _predict_lines(candidate, test), _predict_lines(current, test)
    new, old = (compute_metrics(predictions, test, common)["nll"] for predictions in (ours, theirs))
    reason = (
        f"Its NLL is {new:.4f} against {old:.4f} for version {version}, on the same {common.sum():,} held-out lines"
    )
    if not unseen[common].all():
        reason += f", which version {version} may have trained on"
    differences = (ours.log_likelihood - theirs.log_likelihood)[common]
    is_as_good = new <= old + max(_TIE, _TIE_STANDARD_ERRORS * differences.std() / np.sqrt(len(differences)))
    shipping_change = _describe_shipping_change(candidate, current)
    if shipping_change:
        reason += f"; {shipping_change}"
    current_metrics = [row[1:] for row in build_metric_rows("", "test", theirs, test)]
    return Contest(is_as_good or bool(shipping_change), reason, current_metrics, ("zip2", "nearest_fc"))


def _describe_shipping_change(candidate: RoutingModel, current: RoutingModel) -> str | None:
    """Say how the current model dates shipments differently from the log, which its NLL does not show."""
    if candidate.lags is None or current.lags is None:
        if candidate.lags is current.lags:
            return None
        return f"the log {'now has' if candidate.lags else 'no longer has'} ship_time"
    working_days = dict(zip(current.card.encoder.fcs, current.lags.works[1:].tolist(), strict=True))
    for fc, works in zip(candidate.card.encoder.fcs, candidate.lags.works[1:].tolist(), strict=True):
        if working_days.get(fc, current.lags.works[UNKNOWN].tolist()) != works:
            return f"the days off of {fc} have changed"
    return None


def _predict_lines(model: RoutingModel, lines: TrainingSet) -> Predictions:
    is_known = lines.inputs.fc_network.fcs.key.isin(model.card.evaluated_fcs).to_numpy()
    examples = lines.build_examples(model.card.encoder).mask_embeddings(is_known)
    return Predictions.from_predictor(model.evaluated.predict, examples)
