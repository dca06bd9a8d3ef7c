"""Write a first config for a user's files and tables."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyspark.sql import SparkSession

from shipcast.config import Config
from shipcast.config.base import Source
from shipcast.errors import ConfigError, InputError, cannot_write, without_credentials
from shipcast.inputs.guessing.guesses import Guess, guess_columns, guess_input
from shipcast.inputs.guessing.names import ANY_INPUT
from shipcast.inputs.guessing.profiles import ColumnProfile, mark_joins, profile_column
from shipcast.inputs.headers import HeaderMatcher
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.rows import SAMPLE_ROWS
from shipcast.inputs.sources import SourceOpener
from shipcast.inputs.time_parsing import has_instants
from shipcast.inputs.time_zones import find_local_zone
from shipcast.inputs.zips import load_us_zips
from shipcast.schema.inputs import INPUTS
from shipcast.schema.keys import normalize_header
from shipcast.storage.temporary import TemporaryStorage

DATA_FILE = re.compile(r"\.(csv|tsv|tab|psv|txt|dat|parquet|xlsx|xlsm|xls|ods)(\.(gz|bz2))?$", re.IGNORECASE)
HEADER = """# Written by `shipcast init`. Check each mapping: they are guessed from the columns' names and values.
warehouse = "warehouse"  # Where the tables and models go.
"""
FOOTER = """
[forecast]
days = 91        # From the day after the log ends, unless `start` is set.
holidays = "US"  # The country whose holidays move demand.

# A what-if, which the report compares with base:
# [scenarios.closure]
# close = ["NAME OF AN FC"]
"""


@dataclass(frozen=True)
class Draft:
    path: Path
    # What the user still has to fill in or decide.
    open_points: list[str]
    summary: str

    def __repr__(self) -> str:
        return self.summary


@dataclass(frozen=True)
class SampledSource:
    source: Source
    # The input that the user says it is.
    input_name: str | None
    samples: dict[str, pa.ChunkedArray]
    profiles: list[ColumnProfile]

    @property
    def location(self) -> str:
        return self.source.path or self.source.table or ""


def init(spark: SparkSession, locations: Sequence[str], out: Path) -> Draft:
    if out.exists():
        raise ConfigError(f"{out} exists already: remove it, or name another file with --out.")
    directory = out.resolve().parent
    open_points: list[str] = []
    sources = []
    for input_name, source in _list_sources(locations):
        try:
            sources.append(_sample_source(spark, source, input_name, directory))
        except InputError as error:
            open_points.append(f"Left out: {error}")
    mark_joins([source.profiles for source in sources])
    guesses = _assign_inputs(sources, open_points)
    if not guesses:
        raise InputError(" ".join([f"No input was found in {', '.join(locations)}.", *open_points]))

    body = "\n[inputs]\n" + "".join(
        f"{name} = {_format_source(source.source, directory)}\n" for name, (source, _) in guesses.items()
    )
    body += "".join(_format_mapping(guess, source.profiles, open_points) for source, guess in guesses.values())
    if "shipments" not in guesses or "orders" in guesses:
        open_points += [
            f"No file looks like {name}: add it under [inputs]." for name in ("orders", "fcs") if name not in guesses
        ]
    timezone = _format_timezone(spark, guesses, HEADER + body, directory, open_points)
    try:
        out.write_text(HEADER + timezone + body + FOOTER, encoding="utf-8")
    except OSError as error:
        raise cannot_write(str(out), error) from error
    lines = [
        f"Wrote {out}, with {', '.join(guesses)}.",
        *(f"- {point}" for point in open_points),
        f"Next: shipcast check {out}",
    ]
    return Draft(out, open_points, "\n".join(lines))


def _list_sources(locations: Sequence[str]) -> Iterator[tuple[str | None, Source]]:
    """Each location is a file, a table, a directory of those, or NAME=LOCATION."""
    for argument in locations:
        name, _, rest = argument.partition("=")
        input_name, location = (name, rest) if name in INPUTS and rest else (None, argument)
        path = Path(location)
        if path.is_dir() and not input_name and not _is_table(path):
            entries = (entry for entry in sorted(path.iterdir()) if not entry.name.startswith((".", "~", "_")))
            yield from ((None, Source(path=str(entry))) for entry in entries if _holds_data(entry))
        elif not path.exists() and not DATA_FILE.search(location) and re.fullmatch(r"\w+(\.\w+){1,2}", location):
            yield input_name, Source(table=location)
        else:
            yield input_name, Source(path=location)


def _is_table(directory: Path) -> bool:
    return (directory / "_delta_log").is_dir() or any(directory.glob("part-*")) or any(directory.glob("*=*/"))


def _holds_data(path: Path) -> bool:
    if not path.is_dir():
        return bool(DATA_FILE.search(path.name))
    return _is_table(path) or any(DATA_FILE.search(entry.name) for entry in path.iterdir())


def _sample_source(spark: SparkSession, source: Source, input_name: str | None, directory: Path) -> SampledSource:
    matcher = HeaderMatcher(ANY_INPUT, reads_all_columns=True)
    raw = SourceOpener(spark, TemporaryStorage(str(directory)), matcher).open_source(source)
    table = raw.rows.sample
    table = table.take(pa.array(range(0, len(table), 1 + len(table) // SAMPLE_ROWS), pa.int64()))
    samples = {
        name: table[f"c{index}"] for index, name in enumerate(raw.names) if name and f"c{index}" in table.column_names
    }
    profiles = [profile_column(name, values, load_us_zips()) for name, values in samples.items()]
    return SampledSource(source, input_name, samples, profiles)


def _assign_inputs(sources: list[SampledSource], open_points: list[str]) -> dict[str, tuple[SampledSource, Guess]]:
    """Give each input the source that fits it best, in the order of the sources."""
    scored_guesses = [
        (guess_columns(INPUTS[source.input_name], source.profiles), float("inf"))
        if source.input_name
        else guess_input(Path(source.location).name, source.profiles)
        for source in sources
    ]
    best_scores: dict[str, float] = {}
    for guess, score in filter(None, scored_guesses):
        best_scores[guess.declaration.name] = max(score, best_scores.get(guess.declaration.name, score))
    guesses: dict[str, tuple[SampledSource, Guess]] = {}
    for source, scored_guess in zip(sources, scored_guesses, strict=True):
        cause = "it looks like none of the inputs. If it is one, give it as NAME=PATH"
        if scored_guess is not None:
            guess, score = scored_guess
            name = guess.declaration.name
            if name not in guesses and score == best_scores[name]:
                guesses[name] = source, guess
                continue
            cause = f"it looks like a second {name}. To read both, put them in a directory and give it as {name}=PATH"
        open_points.append(f"Left out {without_credentials(source.location)}: {cause}.")
    return guesses


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _format_source(source: Source, directory: Path) -> str:
    if source.path is None:
        return f"{{ table = {_quote(source.table or '')} }}"
    return _quote(os.path.relpath(source.path, directory) if Path(source.path).is_absolute() else source.path)


def _format_mapping(guess: Guess, profiles: list[ColumnProfile], open_points: list[str]) -> str:
    """Return the input's `[columns.NAME]` section, and add its doubts to `open_points`."""
    input_name = guess.declaration.name
    section = f"[columns.{input_name}]"
    lines = []
    for column, matches in guess.candidates.items():
        names = [profile.name for profile in matches]
        if len(names) > 1:
            lines.append(f'# {column} = "?"  # One of {", ".join(map(_quote, names))}.')
            open_points.append(f"{input_name}: {column} could be {' or '.join(names)}. Choose under {section}.")
        elif column in guess.from_values:
            lines.append(f"{column} = {_quote(names[0])}  # Unsure: guessed from its values.")
            open_points.append(
                f"{input_name}: {column} is taken to be {names[0]}, from its values alone. Check it under {section}."
            )
        elif normalize_header(names[0]) != normalize_header(column):
            lines.append(f"{column} = {_quote(names[0])}")
    for column in guess.missing_columns:
        lines.append(f'# {column} = "?"  # Needed, and not found.')
        point = f"{input_name}: no column looks like {column}, which is needed. Name it under {section}"
        if column == "date":
            point += f""", or set computed = {{ date = "'YYYY-MM-DD'" }} under [read.{input_name}]"""
        open_points.append(f"{point}.")
    absent_names = [name for name in guess.declaration.names if name not in (*guess.candidates, *guess.missing_columns)]
    if absent_names:
        lines.append(f"# Optional, and not found: {', '.join(absent_names)}.")
    used_names = {profile.name for matches in guess.candidates.values() for profile in matches}
    unused = [profile for profile in profiles if profile.name not in used_names]
    if unused:
        lines.append(f"# Yours, and not used: {', '.join(_quote(profile.name) for profile in unused)}.")
    for profile in unused:
        if re.search("status|cancel|void", normalize_header(profile.name)):
            open_points.append(
                f"{input_name} has {profile.name}: if some rows should not count, set a filter under "
                f"[read.{input_name}]."
            )
        elif "date" in profile.roles and "ship_time" in absent_names:
            open_points.append(
                f"{input_name} has dates in {profile.name}: if they are when each line shipped, name it as "
                f"ship_time under {section}."
            )
    return "\n".join(["", f"{section}  # Our name = yours.", *lines, ""]) if lines else ""


def _format_timezone(
    spark: SparkSession,
    guesses: dict[str, tuple[SampledSource, Guess]],
    draft: str,
    directory: Path,
    open_points: list[str],
) -> str:
    """Return the config's `timezone` line: the FCs' zone if the log's times are written with their offsets."""
    unset_line = '# timezone = "America/New_York"  # Times with an offset are moved to this zone. Default: UTC.\n'
    if "orders" not in guesses or "fcs" not in guesses or "order_time" not in guesses["orders"][1].candidates:
        return unset_line
    source, guess = guesses["orders"]
    times = source.samples[guess.candidates["order_time"][0].name]
    if not (has_instants(times) and pa.types.is_string(times.type)):
        return unset_line
    with suppress(InputError, ConfigError):
        config = Config.model_validate(tomllib.loads(draft), context={"folder": directory})
        with Inputs(spark, config, {}) as inputs:
            zone = find_local_zone(inputs.fc_network).name
        open_points.append(
            f"orders has times with an offset, and timezone is taken to be {zone}, from the FCs. Check it."
        )
        return f"timezone = {_quote(zone)}  # Unsure: that of the median FC. Each day ends at its midnight.\n"
    return unset_line
