"""Things to do at given emulated times."""

import heapq
import itertools
import math
from collections.abc import Callable

Callback = Callable[[float], object]  # is given the time for which it was set


class Timeline:
    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Callback]] = []
        self._order = itertools.count()

    def at(self, time: float, callback: Callback) -> None:
        heapq.heappush(self._heap, (time, next(self._order), callback))

    @property
    def next_time(self) -> float:
        return self._heap[0][0] if self._heap else math.inf

    def fire(self) -> None:
        """Run all that is set for the earliest time."""
        time = self.next_time
        while self._heap and self._heap[0][0] <= time:
            due, _, callback = heapq.heappop(self._heap)
            callback(due)
