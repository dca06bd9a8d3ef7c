"""Combine names and values into a guess of each table's input and column mapping."""

from dataclasses import dataclass

from shipcast.inputs.guessing.names import match_file_name, matches_header
from shipcast.inputs.guessing.profiles import ColumnProfile
from shipcast.schema.declarations import Column, Table
from shipcast.schema.inputs import INPUTS
from shipcast.schema.keys import normalize_header

# These look like other inputs, and would replace or scale the demand, so only a file's name selects them.
NAMED_ONLY_INPUTS = {"future_orders", "future_shipments", "demand", "capacity", "receipts", "events"}
# The key of each table that has one row for each.
UNIQUE_COLUMNS = {"fcs": "fc", "items": "sku"}
# The role that a column's values must have for it to be guessed from them alone, in order of certainty.
ROLE_BY_COLUMN = {
    "fc": "fc",
    "zip": "zip",
    "sku": "sku",
    "order_time": "date",
    "date": "date",
    "order_id": "id",
    "on_hand": "count",
    "units": "count",
}
MISSING_COLUMN_PENALTY = 3
FILE_NAME_BONUS = 4


@dataclass(frozen=True)
class Guess:
    declaration: Table
    # For each declared column, the user's columns that could be it.
    candidates: dict[str, list[ColumnProfile]]
    # The declared columns that were guessed from values alone.
    from_values: list[str]

    @property
    def missing_columns(self) -> list[str]:
        """The columns that the input needs, and that seem to be absent."""
        required = [column.name for column in self.declaration.columns if column.required]
        groups = self.declaration.one_of
        if groups and not any(set(group) <= self.candidates.keys() for group in groups):
            required += groups[0]
        return [name for name in required if name not in self.candidates]

    @property
    def score(self) -> float:
        unique_candidates = self.candidates.get(UNIQUE_COLUMNS.get(self.declaration.name, ""))
        has_repeats = unique_candidates is not None and not any(column.is_unique for column in unique_candidates)
        penalty = MISSING_COLUMN_PENALTY * (len(self.missing_columns) + has_repeats)
        return len(self.candidates) - len(self.from_values) / 4 - penalty


def guess_columns(declaration: Table, profiles: list[ColumnProfile]) -> Guess:
    exact_matches = {
        column.name: [
            profile for profile in profiles if normalize_header(profile.name) == normalize_header(column.name)
        ]
        for column in declaration.columns
    }
    unclaimed = _remove_claimed(profiles, exact_matches)
    candidates = {}
    for column in declaration.columns:
        named = [profile for profile in unclaimed if matches_header(profile.name, declaration.name, column.name)]
        matches = exact_matches[column.name] or [profile for profile in named if _can_hold(profile, column)]
        if matches:
            candidates[column.name] = [profile for profile in matches if column.name in profile.roles] or matches

    from_values = []
    for name, role in ROLE_BY_COLUMN.items():
        # A key that joins no other table gives way to one that does.
        is_settled = name in candidates and (name != "fc" or any("fc" in profile.roles for profile in candidates[name]))
        if name not in declaration.names or is_settled:
            continue
        matches = [profile for profile in _remove_claimed(profiles, candidates) if role in profile.roles]
        if name == "order_time":
            matches = sorted(matches, key=lambda profile: profile.median)[:1]
        if matches:
            candidates[name] = matches
            from_values.append(name)
    return Guess(declaration, {name: candidates[name] for name in declaration.names if name in candidates}, from_values)


def _remove_claimed(profiles: list[ColumnProfile], claims: dict[str, list[ColumnProfile]]) -> list[ColumnProfile]:
    claimed_names = {profile.name for matches in claims.values() for profile in matches}
    return [profile for profile in profiles if profile.name not in claimed_names]


def _can_hold(profile: ColumnProfile, column: Column) -> bool:
    """Return whether a column's values do not contradict what its name suggests."""
    if not len(profile.keys):
        return True
    if column.dtype in ("date", "time"):
        return profile.can_be_date
    if column.dtype in ("number", "whole number"):
        return "date" not in profile.roles and bool(profile.keys.str.contains(r"\d").any())
    return "date" not in profile.roles or bool(profile.keys.str.isdigit().all())


def guess_input(file_name: str, profiles: list[ColumnProfile]) -> tuple[Guess, float] | None:
    """Return the input that fits best and its score. The file's name settles a tie, and excuses a column or two."""
    named_input = match_file_name(file_name)

    def compute_score(guess: Guess) -> float:
        return guess.score + FILE_NAME_BONUS * (guess.declaration.name == named_input)

    names = [name for name in INPUTS if name not in NAMED_ONLY_INPUTS or name == named_input]
    best = max((guess_columns(INPUTS[name], profiles) for name in names), key=compute_score)
    missing_count = len(best.missing_columns)
    is_plausible = missing_count < 2 and len(best.candidates) > 1 + missing_count
    return (best, compute_score(best)) if is_plausible or best.declaration.name == named_input else None
