"""The `events` input."""

import pandas as pd

from shipcast.inputs.calendar import Event


def build_events(rows: pd.DataFrame) -> list[Event]:
    """Convert the valid rows of `events`. A row that is repeated counts once."""
    distinct_rows = rows[["name", "from", "to", "factor"]].drop_duplicates().itertuples(index=False)
    return [
        Event(name, int(first_day), int(last_day), None if pd.isna(factor) else float(factor))
        for name, first_day, last_day, factor in distinct_rows
    ]
