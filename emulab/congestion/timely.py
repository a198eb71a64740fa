"""Mittal et al., "TIMELY: RTT-based Congestion Control for the Datacenter", SIGCOMM 2015."""

import math
from typing import Annotated

from emulab import wire
from emulab.congestion.base import Ack, CongestionControl
from emulab.quantities import AUTO, Period, Rate, Share, Time, count

HYPER_STEPS = 5  # after this many falling gradients, the rate rises as many times faster
IN_USE = 0.8  # a rate rises only while the sender uses more than this share of it


class Timely(CongestionControl):
    """Follows the gradient of the round-trip time, and needs nothing of the switches.

    This is the paper's Algorithm 1 with the rules of its section 5. The automatic step is its
    10 Mb/s at 10 Gb/s, scaled with the NIC.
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
        self._packet_bits = 8 * (self.packet_bytes + wire.DATA_OVERHEAD + wire.WIRE_OVERHEAD)
        self._last_rtt = self._difference = 0.0
        self._last_ack_at = self._round_began_at = -math.inf
        self._falls = self._round_ends = 0
        self._usable_rate = math.inf

    def _measure_use(self, now: float, ack: Ack) -> None:
        """Once in a round trip, find the highest rate that the sender has made use of."""
        if ack.acked_packets > self._round_ends and now > self._round_began_at:
            if self._round_ends:
                packets = ack.sent_packets - self._round_ends + 1  # one may be about to leave
                sending_rate = packets * self._packet_bits / (now - self._round_began_at)
                self._usable_rate = sending_rate / IN_USE
            self._round_began_at = now
            self._round_ends = ack.sent_packets

    def on_ack(self, now: float, ack: Ack) -> None:
        self._measure_use(now, ack)
        change = ack.rtt - (self._last_rtt or ack.rtt)
        self._difference += self.alpha * (change - self._difference)
        gradient = self._difference / self.min_rtt
        self._falls = self._falls + 1 if gradient < 0 else 0
        # The rule is meant for one ACK in each `min_rtt`. Where there are more, they share it.
        weight = min((now - self._last_ack_at) / self.min_rtt, 1)
        self._last_rtt = ack.rtt
        self._last_ack_at = now
        step = weight * self._step if self.rate < self._usable_rate else 0
        if ack.rtt < self.t_low:
            rate = self.rate + step
        elif ack.rtt > self.t_high:
            rate = self.rate * (1 - weight * self.beta * (1 - self.t_high / ack.rtt))
        elif gradient <= 0:
            rate = self.rate + step * (HYPER_STEPS if self._falls >= HYPER_STEPS else 1)
        else:
            rate = self.rate * (1 - weight * self.beta * gradient)
        # A steep gradient would make the rate negative. As in eRPC, one update halves it at most.
        self.rate = min(max(rate, self.rate / 2, self._step), self.line_rate)
