"""Reserve a line in its FC's working days: on the day that it is due or, if that is full, as soon after as possible."""

from typing import NamedTuple

import numpy as np

from shipcast_models.inference.compilation import compile_function

EPSILON = 1e-9


class Queue(NamedTuple):
    """Days are each FC's own working days, counted from the day of the order.

    Attributes:
        due_probabilities: Shape (lag profiles, fcs, lags).
        profile_index: By line, as is `max_wait_days`.
        remaining_capacity: Units, shape (fcs, days). Reserving modifies it, and the three arrays after it.
        due_units: The reserved units, on the days on which they were due. `overflow_units` are those not accepted.
    """

    due_probabilities: np.ndarray
    profile_index: np.ndarray
    max_wait_days: np.ndarray
    remaining_capacity: np.ndarray
    reserved_units: np.ndarray
    due_units: np.ndarray
    overflow_units: np.ndarray


@compile_function(inline="always")
def get_available_capacity(queue: Queue, line: int, fc: np.uint32, units: float) -> tuple[float, float]:
    """Return how many of the line's units the FC can accept, and the probability that it has capacity in time."""
    profile = queue.profile_index[line]
    available_units = 0.0
    full_probability = 0.0
    last_counted_day = -1
    for lag in range(queue.due_probabilities.shape[2]):
        if queue.due_probabilities[profile, fc, lag] > 0:
            has_capacity = False
            for day in range(lag, lag + queue.max_wait_days[line] + 1):
                if queue.remaining_capacity[fc, day] > EPSILON:
                    has_capacity = True
                    if day > last_counted_day:
                        available_units += queue.remaining_capacity[fc, day]
                        last_counted_day = day
            if not has_capacity:
                full_probability += queue.due_probabilities[profile, fc, lag]
    probability = max(1 - full_probability, 0.0)
    return (min(available_units, units * probability) if full_probability else available_units), probability


@compile_function(inline="always")
def reserve_capacity(queue: Queue, line: int, fc: np.uint32, units: float, probability: float) -> None:
    """Reserve units within what `get_available_capacity` gave. A second sweep covers days that filled in the first."""
    profile = queue.profile_index[line]
    remaining_units = units
    for sweep in range(2):
        for lag in range(queue.due_probabilities.shape[2]):
            due_probability = queue.due_probabilities[profile, fc, lag]
            if due_probability == 0:
                continue
            due_units = remaining_units
            if sweep == 0:
                due_units = min(remaining_units, units * due_probability / max(probability, EPSILON))
            for day in range(lag, lag + queue.max_wait_days[line] + 1):
                if due_units <= 0:
                    break
                reserved_units = min(due_units, queue.remaining_capacity[fc, day])
                queue.remaining_capacity[fc, day] -= reserved_units
                queue.reserved_units[fc, day] += reserved_units
                queue.due_units[fc, lag] += reserved_units
                due_units -= reserved_units
                remaining_units -= reserved_units
        if remaining_units <= EPSILON * units:
            return


@compile_function(inline="always")
def record_overflow(queue: Queue, line: int, fc: np.uint32, units: float) -> None:
    for lag in range(queue.due_probabilities.shape[2]):
        queue.overflow_units[fc, lag] += units * queue.due_probabilities[queue.profile_index[line], fc, lag]
