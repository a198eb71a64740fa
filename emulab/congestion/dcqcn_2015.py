"""DCQCN as first published: Zhu et al., "Congestion Control for Large-Scale RDMA Deployments"."""

import math
from typing import Annotated

from emulab.congestion.base import Ack, CongestionControl
from emulab.congestion.dcqcn import RECOVERED
from emulab.quantities import AUTO, Bytes, Period, Rate, Share, Time, count


class Dcqcn2015(CongestionControl):
    """Every CNP cuts the rate at once. A timer and a byte counter each raise it.

    The paper pairs it with ECN from 5 to 200 kB and a pmax of 0.01. Automatic steps are 40 and
    400 Mb/s at its 40 Gb/s, and scale with the NIC.
    """

    defers_cnp = True

    cnp_gap: Time = 50e-6
    alpha_period: Period = 55e-6
    increase_period: Period = 55e-6
    byte_counter: Bytes = 10**7
    g: Share = 1 / 256
    fast_recovery_steps: Annotated[int, count(0, 1000)] = 5
    additive_increase: Annotated[Rate | None, AUTO] = None
    hyper_increase: Annotated[Rate | None, AUTO] = None
    min_rate: Rate = 10e6

    def start(self) -> None:
        self._additive = self.additive_increase or self.line_rate / 1000
        self._hyper = self.hyper_increase or self.line_rate / 100
        self.alpha = 1.0
        self._target = self.line_rate
        self._last_cnp_at = math.inf
        self._timer_steps = self._byte_steps = self._bytes = 0

    def on_cnp(self, now: float) -> None:
        quiet_periods = max(now - self._last_cnp_at, 0) // self.alpha_period
        self.alpha *= (1 - self.g) ** quiet_periods
        self._target = self.rate
        self.rate = max(self.rate * (1 - self.alpha / 2), self.min_rate)
        self.alpha = (1 - self.g) * self.alpha + self.g
        self._last_cnp_at = now
        self._timer_steps = self._byte_steps = self._bytes = 0
        self.timer_at = now + self.increase_period

    def on_timer(self, now: float) -> None:
        self._timer_steps += 1
        self._increase()
        if self.rate < self.line_rate:
            self.timer_at = now + self.increase_period

    def on_ack(self, now: float, ack: Ack) -> None:
        self._bytes += ack.new_bytes
        if self._bytes >= self.byte_counter:
            self._bytes = 0
            self._byte_steps += 1
            self._increase()

    def _increase(self) -> None:
        fewer = min(self._timer_steps, self._byte_steps)
        more = max(self._timer_steps, self._byte_steps)
        if fewer > self.fast_recovery_steps:
            self._target += (fewer - self.fast_recovery_steps) * self._hyper
        elif more >= self.fast_recovery_steps:
            self._target += self._additive
        self._target = min(self._target, self.line_rate)
        self.rate = (self.rate + self._target) / 2
        if self.rate > self.line_rate * RECOVERED:
            self.rate = self.line_rate
