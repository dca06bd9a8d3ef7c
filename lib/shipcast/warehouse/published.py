"""Read the tables as finished runs left them, without the rows of a run that died or is still publishing."""

import json
from collections import defaultdict
from dataclasses import dataclass

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from shipcast.schema.outputs import OUTPUTS
from shipcast.tables.frames import union
from shipcast.warehouse.delta import Warehouse
from shipcast.warehouse.runs import WHOLE


@dataclass(frozen=True)
class Published:
    """One moment of the warehouse: tables read through it agree with each other, whatever is published meanwhile."""

    warehouse: Warehouse
    # The runs that succeeded, oldest first.
    runs: list[Row]

    @classmethod
    def now(cls, warehouse: Warehouse, up_to: str | None = None) -> "Published":
        """Or as it was when the run `up_to` finished."""
        table = warehouse.read("runs")
        rows = [] if table is None else table.where("status = 'succeeded'").drop("config").collect()
        runs = sorted(rows, key=lambda run: run.finished_at)
        return cls(warehouse, runs[: [run.run_id for run in runs].index(up_to) + 1] if up_to else runs)

    @property
    def scenarios(self) -> dict[str, Row]:
        """The run that each published scenario comes from."""
        latest: dict[str, Row] = {}
        for run in self.runs:
            latest = {name: earlier for name, earlier in latest.items() if name not in json.loads(run.retired)}
            latest |= dict.fromkeys(json.loads(run.scenarios), run)
        return latest

    def table(self, name: str) -> DataFrame | None:
        if name in ("runs", "model_versions"):
            return self.warehouse.read(name)
        version = self.warehouse.version(name)
        current = None if version is None else self.warehouse.read(name, version)
        if current is None or name == "node_drain_history":
            return current and current.where(F.col("run_id").isin([run.run_id for run in self.runs]))
        writers = {part: run for run in self.runs for part in json.loads(run.replaced).get(name, ())}
        if not writers:
            return None
        written = {part: json.loads(run.output_versions)[name] for part, run in writers.items()}
        partition = OUTPUTS[name].partition
        key = F.col(partition) if partition else F.lit(WHOLE)
        untouched = set(written.values()) == {version}
        held: dict[str, str] = {} if untouched else dict(current.select(key, "run_id").distinct().collect())
        # Old versions are vacuumed in time, so the current one is read wherever it still holds the right run's rows.
        parts: dict[int | None, list[str]] = defaultdict(list)
        for part, run in writers.items():
            if held.get(part) == run.run_id or written[part] == version:
                parts[version].append(part)
            elif part in held or (part not in json.loads(run.retired) and self._emptied(name, written[part], version)):
                parts[written[part]].append(part)
        then = [(self.warehouse.read(name, at), own) for at, own in parts.items()]
        return union([current.limit(0), *(rows.where(key.isin(own)) for rows, own in then if rows)])

    def _emptied(self, name: str, since: int, version: int | None) -> bool:
        """Whether a run that does not count here has written since. If none has, the part is empty by right."""
        counted, commits = {run.run_id for run in self.runs}, self.warehouse.commits(name, (version or 0) - since + 1)
        return commits[-1].version == since and any(c.userMetadata and c.userMetadata not in counted for c in commits)
