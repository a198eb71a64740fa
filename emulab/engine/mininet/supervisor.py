"""The parent's side of a run: gives each attempt a sandbox, and slows the clock if it must."""

import contextlib
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from multiprocessing.connection import Connection as Channel
from multiprocessing.connection import Pipe
from pathlib import Path

from emulab.engine import processes
from emulab.engine.mininet import sandbox
from emulab.engine.mininet.system import memory_file
from emulab.engine.observation import Attempt, Observation, Progress, Verdict
from emulab.model import clock
from emulab.model.plan import Plan

MAX_ATTEMPTS = 4
_MIN_SLOWDOWN, _MAX_SLOWDOWN = 2, 16
_MARGIN = 1.5
_POLL_WALL_SECONDS = 0.1
_GRACE_WALL_SECONDS = 10  # for a lab to hand in its partial result
_SILENCE_WALL_SECONDS = 60  # a running lab reports many times a second
_LOG_LINES = 30
_UNSHARE_NOISE = re.compile("unshare: sigprocmask .*")  # its complaint that its child was killed


def slower(dilation: int, verdict: Verdict) -> int:
    """A lab that lost a share of its time managed only the rest of the pace that it was set."""
    managed = max(1 - verdict.worst_share, _MARGIN / _MAX_SLOWDOWN)
    return clock.round_up(dilation * max(_MARGIN / managed, _MIN_SLOWDOWN))


def _wiring(plan: Plan) -> Hashable | None:
    """Return what two plans must share to use one sandbox, or None if this one needs its own.

    Only the lab's own parts are known to leave nothing behind.
    """
    scenario, fabric = plan.scenario, plan.fabric
    if plan.uses_kernel or plan.changes or not scenario.controller.is_shipped:
        return None
    if not all(law.is_shipped for law in scenario.laws.values()):
        return None
    cables = tuple((cable.network, cable.lower, cable.upper) for cable in fabric.cables)
    return fabric.hosts, fabric.switches, cables, scenario.largest_train


class _Sandbox:
    def __init__(self, wiring: Hashable | None) -> None:
        self.wiring = wiring
        self.channel, theirs = Pipe()
        self._log = os.fdopen(memory_file("lab"), "wb")  # the disk may fill
        self._log_read = 0
        # In a session of its own, so that Ctrl-C reaches only this process.
        self._process = subprocess.Popen(
            sandbox.command("emulab.engine.mininet.main", str(theirs.fileno())),
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            env=sandbox.environment(),
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
        theirs.close()

    def new_output(self) -> str:
        log = self._log.fileno()
        fresh = os.pread(log, os.fstat(log).st_size - self._log_read, self._log_read)
        self._log_read += len(fresh)
        return _UNSHARE_NOISE.sub("", fresh.decode(errors="replace")).strip()

    def status(self) -> int:
        """Return how its first process ended, once that has hung up."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_WALL_SECONDS)
        log = self._log.fileno()
        output = os.pread(log, os.fstat(log).st_size, 0).decode(errors="replace")
        return -signal.SIGKILL if _UNSHARE_NOISE.search(output) else self._process.returncode or 0

    def end(self) -> str:
        """Return its last output, when all its processes are gone."""
        if self._process.poll() is None:
            pid = self._process.pid
            try:
                children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
                os.kill(int(children[0]), signal.SIGKILL)
            except (OSError, IndexError):
                self._process.kill()
        self._process.wait()
        with self._log, self.channel:
            return self.new_output()


@dataclass
class Supervisor:
    """As a context manager it ends the sandbox that it keeps for the next run.

    Once a part of a lab has been killed, it starts no other: each further run fails at once.
    """

    cpu: int
    stop: threading.Event
    on_attempt: Callable[[Attempt, Verdict | None], None]  # with the verdict on the one before
    on_progress: Callable[[Progress], None]
    on_output: Callable[[str], None]  # what the lab's programs printed
    is_watched: bool = False  # whether progress comes with readings of the counters
    _kept: _Sandbox | None = None
    _killed: processes.Killed | None = None

    def __enter__(self) -> "Supervisor":
        return self

    def __exit__(self, *_exception: object) -> None:
        self._end_sandbox()

    def _end_sandbox(self) -> str:
        kept, self._kept = self._kept, None
        return kept.end() if kept else ""

    def run(self, plan: Plan) -> Observation:
        dilation, slowest = plan.dilation, plan.slowest_dilation
        discarded: list[tuple[int, Verdict]] = []
        while True:
            is_last = (
                plan.scenario.clock.dilation is not None
                or not plan.keeps_pace
                or len(discarded) + 1 == MAX_ATTEMPTS
                or dilation >= slowest
            )
            attempt = Attempt(plan, dilation, self.cpu, not is_last, self.is_watched)
            self.on_attempt(attempt, discarded[-1][1] if discarded else None)
            if self._killed:
                return Observation("failed", dilation, [f"not run: earlier, {self._killed.cause}"])
            observation = self._attempt(attempt)
            observation.discarded = discarded
            verdict = observation.verdict
            if is_last or verdict.is_valid or observation.status == "failed" or self.stop.is_set():
                return observation
            discarded.append((dilation, verdict))
            dilation = min(slower(dilation, verdict), slowest)

    def _attempt(self, attempt: Attempt) -> Observation:
        began, wiring = time.monotonic(), _wiring(attempt.plan)
        if self._kept and self._kept.wiring != wiring:
            self._end_sandbox()
        box = self._kept = self._kept or _Sandbox(wiring)
        try:
            observation = self._follow(attempt, box.channel)
        except (EOFError, ConnectionError):
            cause = processes.ending("the lab's process", status := box.status())
            observation = Observation("failed", attempt.dilation, [cause])
            if status < 0:
                self._killed = processes.Killed(cause)
        if self._killed and observation.status == "failed":
            # What failed for want of the part may have been noticed first.
            observation.messages = list(dict.fromkeys([self._killed.cause, *observation.messages]))
        if observation.began_wall:
            observation.setup_wall_seconds = observation.began_wall - began
        is_clean = observation.status == "complete" and observation.verdict.is_valid
        is_clean &= wiring is not None and not self.stop.is_set()
        output = box.new_output() if is_clean else self._end_sandbox()
        if observation.status == "failed" and output:
            observation.messages.append("\n".join(output.splitlines()[-_LOG_LINES:]))
        if output:
            self.on_output(output)
        return observation

    def _follow(self, attempt: Attempt, lab: Channel) -> Observation:
        lab.send(attempt)
        is_running = False
        silent_polls, asked_at = 0, None
        while silent_polls * _POLL_WALL_SECONDS < _SILENCE_WALL_SECONDS:
            if lab.poll(_POLL_WALL_SECONDS):
                try:
                    message = lab.recv()
                except OSError as error:  # it ended in the middle of a message
                    raise EOFError from error
                if isinstance(message, Observation):
                    return message
                if isinstance(message, processes.Killed):
                    self._killed = message
                    continue
                is_running, silent_polls = True, 0
                self.on_progress(message)
            else:
                silent_polls += is_running
            if self.stop.is_set() and asked_at is None:
                asked_at = time.monotonic()
                with contextlib.suppress(ConnectionError):  # its result may be waiting
                    lab.send("stop")
            if asked_at and (not is_running or time.monotonic() > asked_at + _GRACE_WALL_SECONDS):
                return Observation("interrupted", attempt.dilation)
        return Observation("failed", attempt.dilation, ["the lab has stopped answering"])
