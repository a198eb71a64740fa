"""Congestion-control laws. They are plain objects that see only times and notices."""

import math

from emulab.scenario import fabric as settings


class CongestionControl:
    """Sends at line rate. A law overrides the handlers, and sets `rate` and `timer_at` in them."""

    cnp_gap = 0.0  # the least time that the receiver leaves between two CNPs

    def __init__(self, line_rate: float) -> None:
        self.line_rate = line_rate
        self.rate = line_rate
        self.timer_at = math.inf

    def on_cnp(self, now: float) -> None:
        """A congestion notice has reached the sender."""

    def on_timer(self, now: float) -> None:
        """The time `timer_at` has come."""


class Dcqcn(CongestionControl):
    """DCQCN (Zhu et al., SIGCOMM 2015), with the timers of the NICs that implement it.

    The alpha and decrease periods tick from the first CNP on. They are microseconds long, so a
    tick in which nothing happens is not run but accounted for later.
    """

    _RECOVERED = 0.9999  # the rate only approaches the line rate; here the timer may rest

    def __init__(self, line_rate: float, parameters: settings.Dcqcn) -> None:
        super().__init__(line_rate)
        self._parameters = parameters
        self.cnp_gap = parameters.cnp_gap
        self._additive = parameters.additive_increase or line_rate * 2e-4
        self._hyper = parameters.hyper_increase or line_rate * 2e-3
        self._min_rate = min(parameters.min_rate or line_rate * 1e-2, line_rate)
        self.alpha = 1.0
        self._target = line_rate
        self._stage = 0
        self._first_cnp_at: float | None = None
        self._alpha_ticks = 0
        self._cnp_in_alpha_period = False
        self._decrease_at = self._increase_at = math.inf

    def _ticks(self, now: float, period: float) -> int:
        assert self._first_cnp_at is not None
        return int((now - self._first_cnp_at) / period + 1e-6)

    def _update_alpha(self, now: float) -> None:
        g = self._parameters.g
        ticks = self._ticks(now, self._parameters.alpha_period) - self._alpha_ticks
        if ticks > 0:
            self.alpha = (1 - g) * self.alpha + g * self._cnp_in_alpha_period
            self.alpha *= (1 - g) ** (ticks - 1)
            self._alpha_ticks += ticks
            self._cnp_in_alpha_period = False

    def on_cnp(self, now: float) -> None:
        if self._first_cnp_at is None:
            self._first_cnp_at = now
        else:
            self._update_alpha(now)
            self._cnp_in_alpha_period = True
        if self._decrease_at == math.inf:
            period = self._parameters.decrease_period
            self._decrease_at = self._first_cnp_at + (self._ticks(now, period) + 1) * period
            self.timer_at = min(self._decrease_at, self._increase_at)

    def on_timer(self, now: float) -> None:
        if self._decrease_at <= self._increase_at:
            self._decrease(now)
        else:
            self._increase()
        recovered = self.rate == self.line_rate
        self._increase_at = math.inf if recovered else now + self._parameters.increase_period
        self.timer_at = min(self._decrease_at, self._increase_at)

    def _decrease(self, now: float) -> None:
        self._update_alpha(now)
        if self._stage > 0:
            self._target = self.rate
        self.rate = max(self._min_rate, self.rate * (1 - self.alpha / 2))
        self._stage = 0
        self._decrease_at = math.inf

    def _increase(self) -> None:
        fast_steps = self._parameters.fast_recovery_steps
        if self._stage >= fast_steps:
            step = self._additive if self._stage == fast_steps else self._hyper
            self._target = min(self.line_rate, self._target + step)
        self.rate = (self.rate + self._target) / 2
        if self.rate > self.line_rate * self._RECOVERED:
            self.rate = self.line_rate
        self._stage += 1


def make_law(chosen: settings.NoControl | settings.Dcqcn, line_rate: float) -> CongestionControl:
    if isinstance(chosen, settings.Dcqcn):
        return Dcqcn(line_rate, chosen)
    return CongestionControl(line_rate)
