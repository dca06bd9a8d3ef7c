"""List the stored models, pin one, or roll back."""

import pandas as pd

from shipcast.commands.result import Result
from shipcast.delivery.model import DeliveryModel
from shipcast.errors import ModelError
from shipcast.inputs.inputs import Inputs
from shipcast.routing.model import RoutingModel
from shipcast.training.model_files import StoredModel
from shipcast.training.store import ModelStore
from shipcast.warehouse.runs import Run


def versions(inputs: Inputs, delivery: bool, pin: int | None, unpin: bool, roll_back: bool) -> Result:
    run = Run.start("models", inputs)
    kind: type[StoredModel] = DeliveryModel if delivery else RoutingModel
    store = ModelStore.open(run.warehouse, kind)
    if store.current is None:
        store.load()
    if pin is not None or unpin or roll_back:
        with run.turn():
            store = ModelStore.open(run.warehouse, kind)
            version, model = store.load(_previous(store) if roll_back else pin)
            action = "rolled back" if roll_back else "unpinned" if unpin else "pinned"
            run.model_version, pinned = version, pin is not None or (roll_back and store.pinned)
            change = store.change(version, store.folder_of(version), action, "Asked for by a user.", version, pinned)
            run.publish([store.metrics(model.card.metrics)] * (version != store.current), [change])
        store = ModelStore.open(run.warehouse, kind)
    first = store.changes.drop_duplicates("model_version")
    state = "current, pinned" if store.pinned else "current"
    table = pd.DataFrame(
        {
            "version": first.model_version,
            "trained (UTC)": first["at"].dt.tz_convert("UTC").dt.strftime("%Y-%m-%d %H:%M"),
            "state": first.model_version.map({store.current: state}).fillna(""),
            "verdict": first.action + ": " + first.reason,
        }
    )
    return Result(run, (table,), (*run.versions.keys() - {"model_versions"}, "model_versions"))


def _previous(store: ModelStore) -> int:
    """The version that was current before this one, so that rolling back twice goes two steps back."""
    lineage: list[int] = []
    for row in store.changes.itertuples():
        if row.action == "rolled back":
            lineage.pop()
        elif lineage[-1:] != [row.current_version]:
            lineage.append(int(row.current_version))
    if len(lineage) < 2:
        raise ModelError("No model was current before this one, so there is nothing to roll back to.")
    return lineage[-2]
