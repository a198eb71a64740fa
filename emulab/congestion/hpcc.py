"""Li et al., "HPCC: High Precision Congestion Control", SIGCOMM 2019."""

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
        loads = [
            (
                min(new.queue_bytes, old.queue_bytes) * 8 / (new.rate * self.base_rtt)
                + (new.sent_bytes - old.sent_bytes) * 8 / (new.rate * (new.time - old.time)),
                new.time - old.time,
            )
            for new, old in zip(hops, self._last_hops, strict=False)
            if new.time > old.time
        ]
        self._last_hops = hops
        if loads:
            load, seconds = max(loads)
            self.utilisation += min(seconds / self.base_rtt, 1) * (load - self.utilisation)

    def on_ack(self, now: float, ack: Ack) -> None:
        self._measure(ack.hops)
        scales = self.utilisation >= self.eta or self._stage >= self.max_stage
        window = self._reference * self.eta / self.utilisation if scales else self._reference
        self.window = min(window + self.additive_increase, self._largest)
        self.rate = self.window * 8 / self.base_rtt
        # The reference moves once in a round trip, or one queue would be answered many times.
        if ack.acked_packets > self._next_update:
            self._next_update = ack.sent_packets
            self._reference = self.window
            self._stage = 0 if scales else self._stage + 1
