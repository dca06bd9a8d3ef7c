"""Check the rows that are about to be published."""

import numpy as np
import pandas as pd

from shipcast.dates import to_date
from shipcast.errors import ShipcastError

RELATIVE_TOLERANCE = 1e-6
ABSOLUTE_TOLERANCE_UNITS = 1e-3
ADVICE = "No tables were published. This is an internal error; report it with this message."


def check_invariants(scenario: str, tables: dict[str, pd.DataFrame], has_feedback: bool) -> None:
    """Raise unless every day conserves units and, with feedback, no FC ships more than its capacity."""
    network, drain = tables["network_drain"], tables["node_drain"]
    shipped_units = drain.groupby("date").expected_units.sum().reindex(network.date, fill_value=0).to_numpy()
    incoming_units = (network.opening_backlog_units + network.demand_units).to_numpy()
    outgoing_units = shipped_units + (network.unfulfilled_units + network.backlog_units).to_numpy()
    is_balanced = np.isclose(outgoing_units, incoming_units, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE_UNITS)
    if not is_balanced.all():
        day_index = int(is_balanced.argmin())
        raise ShipcastError(
            f"Unit conservation failed for scenario '{scenario}' on {to_date(network.date[day_index])}: shipped + "
            f"unfulfilled + closing backlog = {outgoing_units[day_index]:,.3f}, expected opening backlog + demand = "
            f"{incoming_units[day_index]:,.3f}. {ADVICE}"
        )
    exceeded = drain[(drain.expected_units > drain.daily_capacity) & (has_feedback | (drain.daily_capacity == 0))]
    if len(exceeded):
        row = exceeded.iloc[0]
        raise ShipcastError(
            f"Capacity was exceeded in scenario '{scenario}' on {to_date(row.date)}: {row.fc} ships "
            f"{row.expected_units:,.6f} units, and its daily_capacity is {row.daily_capacity:,.6f}. {ADVICE}"
        )
