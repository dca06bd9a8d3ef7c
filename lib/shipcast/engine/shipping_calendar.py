"""When FCs ship: their working days, and how long orders may wait."""

from dataclasses import dataclass, replace

import numpy as np

from shipcast.dates import Horizon, get_weekday
from shipcast.engine.lags import Lags
from shipcast.engine.queues import Queue
from shipcast.engine.rows import Rows
from shipcast.engine.scenario import CompiledScenario


@dataclass(frozen=True)
class ShippingCalendar:
    """`lags` is None when lines are due on the day of the order.

    Attributes:
        max_wait_days: By ship option, in working days.
        option_indexes: Each ship option's index in `lags`.
        embedding_indexes: Each FC's index in `lags`.
    """

    lags: Lags | None
    max_wait_days: np.ndarray
    option_indexes: np.ndarray
    embedding_indexes: np.ndarray

    @property
    def _queue_length(self) -> int:
        return (self.lags.length if self.lags else 1) + int(self.max_wait_days.max())

    def extend_horizon(self, horizon: Horizon) -> Horizon:
        """Add the days on which the last orders may ship."""
        return replace(horizon, length=horizon.length + 7 + 2 * self._queue_length)

    def apply_days_off(self, capacity: np.ndarray, horizon: Horizon, overrides: np.ndarray) -> np.ndarray:
        """Return capacity, shape (days, fcs). A row of `capacity`, in `overrides`, outranks the log's days off."""
        if self.lags is None:
            return capacity
        is_working = self.lags.works[self.embedding_indexes].T[get_weekday(horizon.days)] | (overrides > 0)
        return np.where(is_working, capacity, 0)

    def list_working_days(self, scenario: CompiledScenario, day_index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return day indexes in shape (fcs, queue length), and whether each is real. No order waits out a closure."""
        window = slice(day_index, day_index + 8 + 2 * self._queue_length)
        is_working = ((scenario.capacity[window] > 0) & np.logical_and.accumulate(scenario.is_open[window])).T
        offsets = np.argsort(~is_working, axis=1, kind="stable")[:, : self._queue_length]
        return day_index + offsets, np.take_along_axis(is_working, offsets, axis=1)

    def create_queue(self, epoch_day: int, is_working: np.ndarray, remaining_capacity: np.ndarray, rows: Rows) -> Queue:
        """`is_working` is whether each FC ships on `epoch_day`."""
        probabilities: np.ndarray = np.ones((1, len(remaining_capacity), 1))
        profile_index = np.zeros(len(rows["option"]), np.int64)
        if self.lags:
            probabilities = self.lags.chances(int(get_weekday(np.array(epoch_day))), self.embedding_indexes, is_working)
            probabilities = probabilities.reshape(-1, *probabilities.shape[2:])
            profile_index += self.option_indexes[rows["option"]] * 24 + rows["second_of_day"] // 3600
        sums = np.zeros((3, *remaining_capacity.shape))
        return Queue(probabilities, profile_index, self.max_wait_days[rows["option"]], remaining_capacity, *sums)


def ship_opening_backlog(due_units: np.ndarray, capacity: np.ndarray) -> np.ndarray:
    """Return what ships of the opening backlog, which goes before any new order. All have shape (days, fcs)."""
    shipped_units = np.zeros(due_units.shape)
    waiting_units = np.zeros(due_units.shape[1])
    for day_index in range(len(due_units)):
        shipped_units[day_index] = np.minimum(waiting_units + due_units[day_index], capacity[day_index])
        waiting_units += due_units[day_index] - shipped_units[day_index]
    return shipped_units
