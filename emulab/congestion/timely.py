"""Mittal et al., "TIMELY: RTT-based Congestion Control for the Datacenter", SIGCOMM 2015."""

from typing import Annotated

from emulab.congestion.base import Ack, CongestionControl
from emulab.quantities import AUTO, Period, Rate, Share, Time, count

HYPER_STEPS = 5  # after this many falling round trips, the rate rises as many times faster


class Timely(CongestionControl):
    """Follows the gradient of the round-trip time, and needs nothing of the switches.

    The automatic step is the paper's 10 Mb/s at 10 Gb/s, scaled with the NIC.
    """

    ack_every: Annotated[int, count(1, 4096)] = 4  # 16 KiB segments
    t_low: Time = 50e-6
    t_high: Time = 500e-6
    min_rtt: Period = 20e-6
    alpha: Share = 0.875
    beta: Share = 0.8
    additive_increase: Annotated[Rate | None, AUTO] = None

    def start(self) -> None:
        self._step = self.additive_increase or self.line_rate / 1000
        self._last_rtt = self.base_rtt
        self._difference = 0.0
        self._falls = 0
        self._next_update = 0

    def on_ack(self, now: float, ack: Ack) -> None:
        # The paper's rule is meant for one event in each round trip.
        if ack.acked_packets <= self._next_update:
            return
        self._next_update = ack.sent_packets
        self._difference += self.alpha * (ack.rtt - self._last_rtt - self._difference)
        self._last_rtt = ack.rtt
        gradient = self._difference / self.min_rtt
        self._falls = self._falls + 1 if gradient <= 0 else 0
        if ack.rtt < self.t_low:
            rate = self.rate + self._step
        elif ack.rtt > self.t_high:
            rate = self.rate * (1 - self.beta * (1 - self.t_high / ack.rtt))
        elif gradient <= 0:
            rate = self.rate + self._step * (HYPER_STEPS if self._falls >= HYPER_STEPS else 1)
        else:
            rate = self.rate * (1 - self.beta * gradient)
        # A steep gradient would make the rate negative, so one update halves it at most.
        self.rate = min(max(rate, self.rate / 2, self._step), self.line_rate)
