"""TIMELY as the ns-3 simulator published with HPCC has it."""

from typing import Annotated

from emulab.congestion.base import Ack, CongestionControl
from emulab.quantities import AUTO, Period, Rate, Share, Time, count

SMALL_STEPS = 5  # after this many increases in a row, the larger step is taken


class TimelyNs3(CongestionControl):
    """Updates once in a round trip, and one update may cut the rate down to its floor.

    Automatic rates are 100 Mb/s, 500 Mb/s and 1 Gb/s at 100 Gb/s, and scale with the NIC.
    """

    acks_with_data = True  # so the RTT includes the queues of the way back

    ack_every: Annotated[int, count(1, 4096)] = 1
    t_low: Time = 50e-6
    t_high: Time = 500e-6
    min_rtt: Period = 20e-6
    alpha: Share = 0.875
    beta: Share = 0.8
    additive_increase: Annotated[Rate | None, AUTO] = None
    hyper_increase: Annotated[Rate | None, AUTO] = None
    min_rate: Annotated[Rate | None, AUTO] = None

    def start(self) -> None:
        self._additive = self.additive_increase or self.line_rate / 1000
        self._hyper = self.hyper_increase or self.line_rate / 200
        self._floor = self.min_rate or self.line_rate / 100
        self._last_rtt = self._difference = 0.0
        self._increases = self._next_update = 0

    def on_ack(self, now: float, ack: Ack) -> None:
        if ack.acked_packets <= self._next_update:
            return
        if self._next_update:  # the first ACK has no RTT before it
            self._update(ack.rtt)
        self._next_update = ack.sent_packets
        self._last_rtt = ack.rtt

    def _update(self, rtt: float) -> None:
        self._difference += self.alpha * (rtt - self._last_rtt - self._difference)
        if rtt < self.t_low or (rtt <= self.t_high and self._difference <= 0):
            rate = self.rate + (self._additive if self._increases < SMALL_STEPS else self._hyper)
            self._increases += 1
        else:
            excess = 1 - self.t_high / rtt if rtt > self.t_high else self._difference / self.min_rtt
            rate = max(self.rate * (1 - self.beta * excess), self._floor)
            self._increases = 0
        self.rate = min(rate, self.line_rate)
