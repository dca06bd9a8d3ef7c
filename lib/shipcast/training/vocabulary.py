"""Choose the values of a category that get weights of their own."""

import pandas as pd


def commonest(values: pd.Series, fewest_rows: int, most: int) -> list[str]:
    """In alphabetical order. Ties are settled by name, so the order of the rows does not matter."""
    counts = values.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return sorted(counts[counts >= fewest_rows].index[:most])
