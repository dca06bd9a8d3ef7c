"""Classify a candidate's stock by how many lines like the present one it can serve."""

import numpy as np

from shipcast_models.inference.compilation import compile_function

# The state of a candidate when the line arrives. Zero is not a candidate.
IN_STOCK, RAN_OUT, FULL = 1, 2, 3
UNKNOWN_LEVEL = 0
# Each level after UNKNOWN_LEVEL starts at one of these numbers of lines. They grow by about 30% each.
LEVEL_EDGES = np.unique(np.round(1.3 ** np.arange(35)))
STOCK_LEVEL_COUNT = len(LEVEL_EDGES) + 1
LEVELS_BY_LINE_COUNT = np.searchsorted(LEVEL_EDGES, np.arange(LEVEL_EDGES[-1] + 1), "right").clip(1).astype(np.uint8)


@compile_function(inline="always")
def get_stock_level(on_hand: float, units: float) -> int:
    """Infinite stock stands for unknown stock."""
    line_count = on_hand if units == 1 else on_hand / units
    level = LEVELS_BY_LINE_COUNT[np.uint32(min(max(line_count, 0.0), len(LEVELS_BY_LINE_COUNT) - 1.0))]
    return UNKNOWN_LEVEL if on_hand == np.inf else int(level)
