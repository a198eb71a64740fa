"""Alizadeh et al., "Data Center TCP (DCTCP)", SIGCOMM 2010, applied to RoCE."""

import math
from typing import Annotated

from emulab.congestion.base import Ack, CongestionControl
from emulab.quantities import AUTO, Bytes, Share, count


class Dctcp(CongestionControl):
    """Shrinks the window by the share of marked bytes, once in each round trip.

    An RDMA sender has no slow start, so the window begins at the bandwidth-delay product.
    """

    ack_every: Annotated[int, count(1, 4096)] = 2
    g: Share = 1 / 16
    additive_increase: Annotated[Bytes | None, AUTO] = None
    max_window: Annotated[Bytes | None, AUTO] = None

    def start(self) -> None:
        self._step = self.additive_increase or self.packet_bytes
        self._largest = self.max_window or math.inf
        filling = self.line_rate / 8 * self.base_rtt + self.ack_every * self.packet_bytes
        self.window = min(filling, self._largest)
        self.alpha = 1.0
        self._bytes = self._marked = 0
        self._round_ends = self._cut_ends = 0  # in packets
        self._sent = self._acked = 0

    def on_ack(self, now: float, ack: Ack) -> None:
        in_flight = (ack.sent_packets - self._acked) * self.packet_bytes
        self._sent = ack.sent_packets
        self._acked = ack.acked_packets
        self._bytes += ack.new_bytes
        self._marked += ack.marked_bytes
        if self._acked > self._round_ends and self._bytes:
            self.alpha += self.g * (self._marked / self._bytes - self.alpha)
            self._bytes = self._marked = 0
            self._round_ends = self._sent
        if self._acked < self._cut_ends:  # a cut has a round trip to show its effect
            return
        if ack.marked_bytes:
            self._cut(self.alpha / 2)
        elif in_flight + self.packet_bytes >= self.window:  # an unused window does not grow
            self.window = min(self.window + self._step * ack.new_bytes / self.window, self._largest)

    def on_loss(self, now: float) -> None:
        if self._acked >= self._cut_ends:
            self._cut(1 / 2)

    def _cut(self, share: float) -> None:
        self.window = max(self.window * (1 - share), self.packet_bytes)
        self._cut_ends = self._sent + 1
