"""InfiniBand's congestion control: a delay between packets that steps up and down."""

import math
from typing import Annotated

from emulab.congestion.base import CongestionControl
from emulab.quantities import AUTO, Period, count, share


class Infiniband(CongestionControl):
    """Each notice (BECN) raises an index into a table of delays, and a timer lowers it.

    The standard leaves the table to the operator. This one is linear: at index n, a sender leaves
    n times `step` of a packet's time free after each packet.

    Nothing damps this loop, so the queue swings. If the index falls much more slowly than it rises,
    the link idles on each swing; if faster, it never acts. With the default marking, a sender
    into a full queue gets a notice about every 40 packet times. The timer defaults to twice that.
    """

    increase: Annotated[int, count(1, 255)] = 1
    limit: Annotated[int, count(1, 16383)] = 1023
    timer: Annotated[Period | None, AUTO] = None
    step: Annotated[float, share(1 / 1024, 16)] = 1 / 8

    def start(self) -> None:
        self.index = 0
        self._period = self.timer or 80 * self.packet_bytes * 8 / self.line_rate

    def _move_to(self, index: int) -> None:
        self.index = index
        self.rate = self.line_rate / (1 + index * self.step)

    def on_cnp(self, now: float) -> None:
        self._move_to(min(self.index + self.increase, self.limit))
        self.timer_at = min(self.timer_at, now + self._period)

    def on_timer(self, now: float) -> None:
        self._move_to(self.index - 1)
        self.timer_at = now + self._period if self.index else math.inf
