"""Log a training run to MLflow."""

import re
import tempfile
from pathlib import Path

from shipcast.config.settings import TrainSettings
from shipcast.errors import first_line
from shipcast.training.model_files import StoredModel
from shipcast.warning_log import WarningLog


def track(settings: TrainSettings, model: StoredModel, tags: dict[str, str], notes: WarningLog) -> None:
    """A tracking server that is down must not cost the user the model, so a failure is a note."""
    if not settings.mlflow_experiment:
        return
    import mlflow

    metrics = {
        re.sub(r"[^\w/.-]", "_", f"{name}/{split}/{metric}"): value for name, split, metric, value in model.card.metrics
    }
    try:
        mlflow.set_experiment(settings.mlflow_experiment)
        with (
            mlflow.start_run(tags=tags, nested=mlflow.active_run() is not None),
            tempfile.TemporaryDirectory() as folder,
        ):
            mlflow.log_params(settings.model_dump())
            mlflow.log_metrics(metrics)
            for name, content in model.to_files().items():
                Path(folder, name).write_bytes(content)
            mlflow.log_artifacts(folder, "model")
    except Exception as error:
        notes.add(f"The run could not be logged to MLflow: {first_line(error)}")
