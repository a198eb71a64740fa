"""Retunes each queue's ECN thresholds during a run, from its depth and its throughput."""

from typing import Any

from os_ken.base.app_manager import OSKenApp

from emulab.control import lab
from emulab.control.policy.ecn_tuner import TICK_SECONDS, Tuner


class EcnTuner(OSKenApp):
    tick_seconds = TICK_SECONDS

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.tuner = Tuner(lab(), self.logger.info, self.tick_seconds)

    def on_tick(self, now: float) -> None:
        self.tuner.tick(now)
