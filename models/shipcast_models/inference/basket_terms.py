"""A candidate's standing with the rest of a line's basket, in one byte."""

import numpy as np

from shipcast_models.inference.compilation import compile_function

# A line sees only this many of its basket's lines: those that are routed first.
MATES = 8
JOINED_BIT, _ALL, _LATER, _EARLIER = 1, 2, 4, 32
_ONES = np.array([bits.bit_count() for bits in range(2**MATES)])


@compile_function(inline="always")
def basket_code(held: int, position: int, mates: int, joined: bool) -> int:
    """`held` has a bit for each mate that the FC holds. `joined` is whether it ships an earlier line."""
    earlier, later = _ONES[held & ((1 << min(position, MATES)) - 1)], _ONES[held >> min(position + 1, MATES)]
    whole = position == 0 and later == mates - 1
    return JOINED_BIT * joined + _ALL * whole + _LATER * later + _EARLIER * min(earlier, 2)


def _features() -> dict[str, np.ndarray]:
    code = np.arange(3 * _EARLIER)
    joined, later, earlier = code & JOINED_BIT > 0, code % _EARLIER // _LATER, code // _EARLIER
    return {
        "ships_an_earlier_line": joined,
        "ships_one_and_holds_later_ones": joined * later,
        "holds_the_whole_basket": code & _ALL > 0,
        "holds_a_later_line": ~joined & (later > 0),
        "holds_more_later_lines": ~joined * (later - 1).clip(0),
        "passed_over_for_an_earlier_line": ~joined & (earlier > 0),
        "passed_over_for_two": ~joined & (earlier > 1),
    }


BASKET_FEATURES = list(_features())
# Codes x BASKET_FEATURES. Code 0 is a line on its own.
BASKET_TABLE = np.stack(list(_features().values()), axis=1).astype(np.float32)
