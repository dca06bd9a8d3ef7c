"""What a command returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape

import pandas as pd
from pyspark.sql import DataFrame

from shipcast.errors import without_credentials
from shipcast.warehouse.published import Published
from shipcast.warehouse.runs import Run


@dataclass(frozen=True, repr=False, eq=False)
class Result(Mapping[str, DataFrame]):
    """The tables that a command published, as `result["node_drain"]` or `result.node_drain`."""

    run: Run
    # What a terminal or a notebook shows.
    parts: tuple[str | pd.DataFrame, ...]
    names: tuple[str, ...] = ()
    # Tables that are returned and not published.
    frames: Mapping[str, DataFrame] = field(default_factory=dict)
    # The report, if the command wrote one.
    html: str | None = None

    @classmethod
    def of(cls, run: Run, *parts: str | pd.DataFrame) -> "Result":
        return cls(run, parts, tuple(run.versions))

    @classmethod
    def joined(cls, results: Sequence["Result"], main: "Result") -> "Result":
        """Of commands that ran in turn, the last of them `main` or one that published nothing."""
        names = tuple(dict.fromkeys(name for result in results for name in result.names))
        return cls(main.run, tuple(part for result in results for part in result.parts), names, html=results[-1].html)

    @property
    def summary(self) -> str:
        texts = (part if isinstance(part, str) else part.to_string(index=False) for part in self.parts)
        return without_credentials("\n\n".join(texts))

    @property
    def run_id(self) -> str:
        return self.run.id

    @property
    def model_version(self) -> int | None:
        return self.run.model_version

    @property
    def notes(self) -> list[str]:
        return list(self.run.validator.warnings)

    @property
    def counts(self) -> dict[str, int]:
        return self.run.validator.counts

    def __getitem__(self, name: str) -> DataFrame:
        """The table as it stood when the run finished."""
        if name in self.frames:
            return self.frames[name]
        up_to = self.run.id if "runs" in self.run.versions else None
        rows = Published.now(self.run.warehouse, up_to).table(name) if name in self.names else None
        if rows is None:
            raise KeyError(name)
        return rows

    def __getattr__(self, name: str) -> DataFrame:
        if name.startswith("_") or name not in (*vars(self).get("names", ()), *vars(self).get("frames", ())):
            raise AttributeError(f"This result has no '{name}'.")
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter((*self.names, *self.frames))

    def __len__(self) -> int:
        return len(self.names) + len(self.frames)

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        if self.html:  # In a frame, so that its styles stay out of the notebook.
            return (
                f'<iframe sandbox srcdoc="{escape(self.html)}" style="width: 100%; height: 800px; border: 0"></iframe>'
            )
        parts = (*self.parts, *(f"Note: {note}" for note in self.notes))
        return "".join(
            f"<p>{escape(without_credentials(part))}</p>"
            if isinstance(part, str)
            else part.to_html(index=False, border=0)
            for part in parts
        )
