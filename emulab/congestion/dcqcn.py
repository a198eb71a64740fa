"""DCQCN as NICs implement it, in the parameters of HPCC's simulator and of Mellanox firmware."""

import math
from typing import Annotated

from emulab.congestion.base import CongestionControl
from emulab.quantities import AUTO, Period, Rate, Share, Time, count

RECOVERED = 0.9999  # the rate only approaches the line rate; here the timers may rest


class Dcqcn(CongestionControl):
    """The alpha and decrease periods tick from the first CNP on.

    They are microseconds long, so a tick in which nothing happens is not run but accounted for
    later. Automatic rates are 20 Mb/s, 200 Mb/s and 1 Gb/s at 100 Gb/s, and scale with the NIC.
    """

    alpha_period: Period = 1e-6
    decrease_period: Period = 4e-6
    increase_period: Period = 300e-6
    g: Share = 1 / 256
    fast_recovery_steps: Annotated[int, count(0, 1000)] = 1
    additive_increase: Annotated[Rate | None, AUTO] = None
    hyper_increase: Annotated[Rate | None, AUTO] = None
    min_rate: Annotated[Rate | None, AUTO] = None
    cnp_gap: Time = 0.0

    def start(self) -> None:
        self.alpha = 1.0
        self._target = self.line_rate
        self._stage = 0
        self._first_cnp_at = math.inf
        self._alpha_ticks = 0
        self._cnp_in_alpha_period = False
        self._decrease_at = self._increase_at = math.inf

    def _ticks(self, now: float, period: float) -> int:
        return int((now - self._first_cnp_at) / period + 1e-6)

    def _update_alpha(self, now: float) -> None:
        ticks = self._ticks(now, self.alpha_period) - self._alpha_ticks
        if ticks > 0:
            self.alpha = (1 - self.g) * self.alpha + self.g * self._cnp_in_alpha_period
            self.alpha *= (1 - self.g) ** (ticks - 1)
            self._alpha_ticks += ticks
            self._cnp_in_alpha_period = False

    def on_cnp(self, now: float) -> None:
        if self._first_cnp_at == math.inf:
            self._first_cnp_at = now
        else:
            self._update_alpha(now)
            self._cnp_in_alpha_period = True
        if self._decrease_at == math.inf:
            ticks = self._ticks(now, self.decrease_period) + 1
            self._decrease_at = self._first_cnp_at + ticks * self.decrease_period
            self.timer_at = min(self._decrease_at, self._increase_at)

    def on_timer(self, now: float) -> None:
        if self._decrease_at <= self._increase_at:
            self._decrease(now)
        else:
            self._increase()
        recovered = self.rate == self.line_rate
        self._increase_at = math.inf if recovered else now + self.increase_period
        self.timer_at = min(self._decrease_at, self._increase_at)

    def _decrease(self, now: float) -> None:
        self._update_alpha(now)
        if self._stage > 0:
            self._target = self.rate
        least = min(self.min_rate or self.line_rate * 1e-2, self.line_rate)
        self.rate = max(least, self.rate * (1 - self.alpha / 2))
        self._stage = 0
        self._decrease_at = math.inf

    def _increase(self) -> None:
        if self._stage == self.fast_recovery_steps:
            self._target += self.additive_increase or self.line_rate * 2e-4
        elif self._stage > self.fast_recovery_steps:
            self._target += self.hyper_increase or self.line_rate * 2e-3
        self._target = min(self._target, self.line_rate)
        self.rate = (self.rate + self._target) / 2
        if self.rate > self.line_rate * RECOVERED:
            self.rate = self.line_rate
        self._stage += 1


class DcqcnMellanox(Dcqcn):
    g = 5 / 1024
    additive_increase = 5e6
    hyper_increase = 50e6
    min_rate = 1e6
    cnp_gap = 4e-6
