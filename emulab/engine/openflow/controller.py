"""Starts the controller's process, and answers its calls."""

import subprocess
import time
from collections.abc import Callable
from multiprocessing.connection import Pipe, wait
from typing import Any

from emulab.control.api import OPENFLOW_PORT, Briefing, PortNews
from emulab.engine import processes
from emulab.engine.mininet import sandbox
from emulab.errors import LabError
from emulab.model.plan import Plan

ANSWER_WALL_SECONDS = 120


class Controller:
    def __init__(self, plan: Plan) -> None:
        remote = plan.scenario.controller.remote
        self.port = OPENFLOW_PORT + bool(remote and remote.port == OPENFLOW_PORT)
        self._briefing = Briefing(plan.scenario, plan.fabric, plan.connections, self.port)
        (self._calls, their_calls), (self._ticks, their_ticks) = Pipe(), Pipe()
        theirs = [their_calls.fileno(), their_ticks.fileno()]
        process = subprocess.Popen(
            sandbox.python("emulab.control.host", *map(str, theirs)),
            stdin=subprocess.DEVNULL,
            # With our ends too it never sees the lab hang up, and so never blames itself for that.
            pass_fds=[*theirs, self._calls.fileno(), self._ticks.fileno()],
            start_new_session=True,  # as Open vSwitch is
        )
        self._part = processes.Part("the controller", process)
        their_calls.close()
        their_ticks.close()
        self.methods: dict[str, Callable[..., object]] = {}
        self.tick_periods: list[float] = []

    def brief(self) -> None:
        """Let it load its apps, and return once it listens for switches."""
        try:
            self._ticks.send(self._briefing)
        except OSError:
            raise self._part.ended() from None
        self.tick_periods = self.await_answer()

    def tick(self, now: float, due: list[int], news: list[PortNews]) -> None:
        """Wake the apps at these places of `tick_periods`, and tell all the news."""
        try:
            self._ticks.send((now, due, news))
        except OSError:
            raise self._part.ended() from None

    def await_answer(self) -> Any:
        deadline = time.monotonic() + ANSWER_WALL_SECONDS
        while time.monotonic() < deadline:
            if (answer := self.serve(1.0)) is not None:
                return answer
            processes.check()
        raise LabError(f"the controller was not ready within {ANSWER_WALL_SECONDS} s")

    def serve(self, wall_seconds: float) -> Any:
        """Wait for one message. Carry out a call, or return an answer."""
        ready = wait([self._calls, self._ticks], wall_seconds)
        try:
            if self._calls in ready:
                method, arguments = self._calls.recv()
                try:
                    result = self.methods[method](*arguments)
                except ValueError as refusal:
                    result = refusal
                self._calls.send(result)
            elif ready:
                return self._ticks.recv()
        except (EOFError, ConnectionError):
            raise self._part.ended() from None
        return None

    def end(self) -> None:
        self._part.end()
