"""Stored models. A version's files never change, and the `model_versions` table names the current one."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Generic, TypeVar

import pandas as pd

from shipcast.errors import ModelError, NewerModelError, cannot_write
from shipcast.storage.paths import StoragePath
from shipcast.training.model_files import CARD, WEIGHTS, Metric, StoredModel
from shipcast.warehouse.delta import Warehouse
from shipcast.warehouse.runs import Write

M = TypeVar("M", bound=StoredModel)
METRIC_COLUMNS = ["model", "split", "metric", "value"]


@dataclass(frozen=True)
class ModelStore(Generic[M]):
    warehouse: Warehouse
    kind: type[M]
    # The rows of `model_versions` when the store was opened, oldest first.
    all_changes: pd.DataFrame

    @classmethod
    def open(cls, warehouse: Warehouse, kind: type[M]) -> "ModelStore[M]":
        rows = warehouse.read("model_versions")
        changes = pd.DataFrame(columns=["kind", "at"]) if rows is None else rows.toArrow().to_pandas()
        return cls(warehouse, kind, changes.sort_values("at"))

    @property
    def changes(self) -> pd.DataFrame:
        return self.all_changes[self.all_changes.kind == self.kind.KIND]

    @property
    def current(self) -> int | None:
        return None if self.changes.empty else int(self.changes.current_version.iloc[-1])

    @property
    def pinned(self) -> bool:
        return not self.changes.empty and bool(self.changes.pinned.iloc[-1])

    @property
    def _root(self) -> StoragePath:
        return self.warehouse.files / "models" / self.kind.KIND

    def load(self, version: int | None = None) -> tuple[int, M]:
        version = version or self.current
        if version is None:
            command = "train" if self.kind.KIND == "routing" else f"{self.kind.KIND} train"
            raise ModelError(f"There is no model in {self.warehouse} yet: run `shipcast {command}` first.")
        folder = self._root / self.folder_of(version)
        try:
            files = {name: (folder / name).read_bytes() for name in (CARD, WEIGHTS)}
        except OSError as error:
            where = folder.uri
            raise ModelError(f"The model in {where} cannot be read: train again, or roll back.") from error
        return version, self.kind.from_files(files, folder.uri)

    def usable(self) -> M | None:
        """The current model, unless there is none or it is damaged. A newer release's is an error: it must stay."""
        try:
            return self.load()[1]
        except NewerModelError:
            raise
        except ModelError:
            return None

    def folder_of(self, version: int) -> str:
        if self.changes.empty or version not in set(self.changes.model_version):
            raise ModelError(f"There is no model version {version} in {self.warehouse}: `shipcast models` lists them.")
        return str(self.changes.folder[self.changes.model_version == version].iloc[-1])

    def save(self, model: M) -> tuple[int, str]:
        """Write a new version's files. It counts once a change names it."""
        try:
            taken = [
                int(name.partition("-")[0]) for name in self._root.list_names() if name.partition("-")[0].isdigit()
            ]
            version = 1 + max([0, *taken, *self.changes.get("model_version", [])])
            folder = f"{version}-{uuid.uuid4().hex[:8]}"
            for name, content in model.to_files().items():
                (self._root / folder).write_file(name, content)
        except OSError as error:
            raise cannot_write(f"the model to {self.warehouse}", error) from error
        return version, folder

    def change(self, version: int, folder: str, action: str, reason: str, current: int, pinned: bool) -> Write:
        row = {"at": datetime.now(UTC), "kind": self.kind.KIND, "model_version": version, "folder": folder}
        row |= {"action": action, "reason": reason, "current_version": current, "pinned": pinned}
        return Write("model_versions", pd.DataFrame([row]))

    def metrics(self, rows: list[Metric]) -> Write:
        table = pd.DataFrame(rows, columns=METRIC_COLUMNS).assign(kind=self.kind.KIND)
        return Write("metrics", table, [self.kind.KIND])
