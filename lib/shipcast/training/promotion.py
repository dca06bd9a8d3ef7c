"""Store a newly trained model, and make it the current one unless that is better or pinned."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from shipcast.training.model_files import Metric
from shipcast.training.store import METRIC_COLUMNS, M, ModelStore
from shipcast.training.tracking import track
from shipcast.warehouse.runs import Run


@dataclass(frozen=True)
class Contest:
    """A new model against the current one, on the same held-out orders."""

    won: bool
    reason: str
    # The current model's test metrics there.
    current: list[tuple[str, str, float]]
    # The names in `metrics` that belong to neither model.
    baselines: tuple[str, ...]


def promote(run: Run, model: M, contest: Callable[[M, int], Contest]) -> tuple[str, list[Metric]]:
    """Returns the verdict in words, and the published metrics, in which `shipcast` is the model that is now current."""
    with run.turn():
        store = ModelStore.open(run.warehouse, type(model))
        rival, metrics = store.usable(), model.card.metrics
        if rival is None or store.current is None:
            promoted = True
            reason = f"Version {store.current} can no longer be opened." if store.current else "It is the first model."
        else:
            outcome = contest(rival, store.current)
            promoted = outcome.won and not store.pinned
            reason = outcome.reason + (f"; version {store.current} is pinned." if store.pinned else ".")
            if not promoted:
                metrics = [
                    *(("candidate", *row[1:]) for row in metrics if row[0] == "shipcast"),
                    *(row for row in metrics if row[0] in outcome.baselines),
                    *(row for row in rival.card.metrics if row[0] not in ("shipcast", *outcome.baselines)),
                ]
            metrics = metrics + [("previous" if promoted else "shipcast", *row) for row in outcome.current]
        version, folder = store.save(model)
        current, action = version if promoted else store.current or version, "promoted" if promoted else "not promoted"
        if not promoted:
            run.validator.warnings.add(f"Model version {version} does not replace version {current}. {reason}")
        run.model_version = version
        track(
            run.config.train,
            model,
            {"shipcast.run_id": run.id, "shipcast.model_version": str(version)},
            run.validator.warnings,
        )
        change = store.change(version, folder, action, reason, current, store.pinned and not promoted)
        run.publish([store.metrics(metrics)], [change])
    return f"Model version {version} is {action}. {reason}", metrics


def headline(metrics: list[Metric], names: list[str]) -> pd.DataFrame:
    """Those test metrics, for each model, the best by the first of them on top."""
    rows = pd.DataFrame(metrics, columns=METRIC_COLUMNS)
    table = rows[rows.split == "test"].pivot(index="model", columns="metric", values="value").reindex(columns=names)
    return table.dropna(how="all").sort_values(names[0]).round(3).rename_axis(columns=None).reset_index()
