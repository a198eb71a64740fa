"""Starts the controller's process, and answers its calls."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Pipe, wait
from typing import Any

from emulab.control.api import OPENFLOW_PORT, Briefing, PortNews
from emulab.engine import processes
from emulab.errors import LabError
from emulab.model.plan import Plan

ANSWER_WALL_SECONDS = 120
SOCKET_NAME = "controller.sock"
_MODULE = "emulab.control.host"
_LINES_OF_A_FAILURE = 40


class Controller:
    def __init__(self, plan: Plan, workspace: processes.Workspace | None = None) -> None:
        """In a workspace it listens on a Unix socket there. Otherwise it needs a sandbox."""
        remote = plan.scenario.controller.remote
        self.port = OPENFLOW_PORT + bool(remote and remote.port == OPENFLOW_PORT)
        address = str(workspace.folder / SOCKET_NAME) if workspace else self.port
        self._briefing = Briefing(
            plan.scenario, plan.fabric, plan.connections, address, is_sim=bool(workspace)
        )
        (self._calls, their_calls), (self._ticks, their_ticks) = Pipe(), Pipe()
        theirs = [their_calls.fileno(), their_ticks.fileno()]
        # With our ends too it never sees the lab hang up, and so never blames itself for that.
        kept = [*theirs, self._calls.fileno(), self._ticks.fileno()]
        self._log = workspace.folder / "controller.log" if workspace else None
        self._log_read = 0
        if workspace and self._log:
            # It finds modules where this process does, and orders sets alike in every run.
            start = f"import sys; sys.path[:] = {list(map(str, sys.path))}; import runpy; "
            start += f"runpy.run_module({_MODULE!r}, run_name='__main__', alter_sys=True)"
            command = [sys.executable, "-B", "-u", "-c", start, *map(str, theirs)]
            environment = {**os.environ, "PYTHONHASHSEED": "0"}
            self._part = workspace.start(
                "the controller",
                command,
                self._log,
                _LINES_OF_A_FAILURE,
                pass_fds=kept,
                env=environment,
            )
        else:
            process = subprocess.Popen(
                # -I keeps the user's folder and variables out of what root imports.
                [sys.executable, "-I", "-B", "-u", "-m", _MODULE, *map(str, theirs)],
                stdin=subprocess.DEVNULL,
                pass_fds=kept,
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

    def is_calling(self) -> bool:
        return self._calls.poll()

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

    def new_output(self) -> str:
        """Return what it has printed in its workspace since this was last asked."""
        if not self._log or not self._log.exists():
            return ""
        with self._log.open("rb") as log:
            log.seek(self._log_read)
            fresh = log.read()
        self._log_read += len(fresh)
        return fresh.decode(errors="replace")

    def end(self) -> None:
        self._part.end()
