"""Li et al., "HPCC: High Precision Congestion Control", SIGCOMM 2019."""

import math
from typing import Annotated

from emulab.congestion.base import Ack, CongestionControl, Hop
from emulab.quantities import Bytes, count, share


class Hpcc(CongestionControl):
    """Sets the window from each switch port's queue and sending rate."""

    ack_every: Annotated[int, count(1, 4096)] = 1
    eta: Annotated[float, share(0.01, 1)] = 0.95
    max_stage: Annotated[int, count(0, 1000)] = 5
    additive_increase: Bytes = 80

    def start(self) -> None:
        self.window = self._reference = self._largest = self.line_rate / 8 * self.base_rtt
        self.utilisation = 1.0
        self._stage = 0
        self._next_update = 0
        self._last_hops: tuple[Hop, ...] = ()

    def _measure(self, hops: tuple[Hop, ...]) -> None:
        """Blend in the load of the most loaded port."""
        max_load = -math.inf
        interval = 0.0  # between that port's two samples
        for new, old in zip(hops, self._last_hops, strict=False):
            seconds = new.time - old.time
            if seconds > 0:
                load = min(new.queue_bytes, old.queue_bytes) * 8 / (new.rate * self.base_rtt)
                load += (new.sent_bytes - old.sent_bytes) * 8 / (new.rate * seconds)
                if load > max_load or (load == max_load and seconds > interval):
                    max_load = load
                    interval = seconds
        self._last_hops = hops
        if interval > 0:
            self.utilisation += min(interval / self.base_rtt, 1) * (max_load - self.utilisation)

    def on_ack(self, now: float, ack: Ack) -> None:
        self._measure(ack.hops)
        scales = self.utilisation >= self.eta or self._stage >= self.max_stage
        if not scales:
            window = self._reference
        elif self.utilisation == 0:  # after a change of path, two ports' counters can be equal
            window = self._largest
        else:
            window = self._reference * self.eta / self.utilisation
        self.window = min(window + self.additive_increase, self._largest)
        self.rate = self.window * 8 / self.base_rtt
        # The reference moves once in a round trip, or one queue would be answered many times.
        if ack.acked_packets > self._next_update:
            self._next_update = ack.sent_packets
            self._reference = self.window
            self._stage = 0 if scales else self._stage + 1
