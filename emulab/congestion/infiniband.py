"""InfiniBand's congestion control: a delay between packets that steps up and down."""

import math
from typing import Annotated

from emulab.congestion.base import CongestionControl
from emulab.quantities import Period, count, share


class Infiniband(CongestionControl):
    """Each notice (BECN) raises an index into a table of delays, and a timer lowers it.

    The standard leaves the table to the operator. This one is linear: at index n, a sender leaves
    n times `step` of a packet's time free after each packet.
    """

    increase: Annotated[int, count(1, 255)] = 1
    limit: Annotated[int, count(1, 16383)] = 1023
    timer: Period = 150e-6
    step: Annotated[float, share(1 / 1024, 16)] = 1 / 8

    def start(self) -> None:
        self.index = 0

    def _move_to(self, index: int) -> None:
        self.index = index
        self.rate = self.line_rate / (1 + index * self.step)

    def on_cnp(self, now: float) -> None:
        self._move_to(min(self.index + self.increase, self.limit))
        self.timer_at = min(self.timer_at, now + self.timer)

    def on_timer(self, now: float) -> None:
        self._move_to(self.index - 1)
        self.timer_at = now + self.timer if self.index else math.inf
