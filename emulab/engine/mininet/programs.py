"""Runs the programs of command jobs on their hosts."""

import contextlib
import os
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from emulab.engine.mininet.lab import Lab
from emulab.engine.mininet.sandbox import SCRATCH
from emulab.engine.mininet.system import inside
from emulab.engine.observation import ProgramRecord
from emulab.engine.timeline import Callback, Timeline
from emulab.errors import LabError
from emulab.model.plan import Plan
from emulab.scenario.jobs import CommandJob

MAX_OUTPUT = 2**20  # bytes that the result keeps
_GRACE_WALL_SECONDS = 2.0  # for a daemon to write its last words


@dataclass
class _Program:
    job: CommandJob
    process: subprocess.Popen[bytes]
    output: Path
    began_wall: float
    ended: Callback


class Programs:
    """They share the data path's CPU, at a lower priority, so that their packets do too."""

    def __init__(self, plan: Plan, lab: Lab, dilation: int, timeline: Timeline) -> None:
        self._jobs, self._lab, self._timeline = plan.scenario.jobs, lab, timeline
        self._environment = os.environ | {"EMULAB_DILATION": str(dilation)}
        self._running: dict[str, _Program] = {}
        self.records: dict[str, ProgramRecord] = {}

    def start(self, name: str, ended: Callback) -> None:
        job = self._jobs[name]
        assert isinstance(job, CommandJob)
        output = SCRATCH / f"output-{list(self._jobs).index(name)}"
        usual_priority = str(-os.getpriority(os.PRIO_PROCESS, 0))
        self._lab.pump.keep_pace(name, True)
        with inside(self._lab.network.pid_of(job.host)), output.open("wb") as file:
            process = subprocess.Popen(
                ["nice", "-n", usual_priority, "sh", "-c", job.run],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=self._environment,
                start_new_session=True,
            )
        self._running[name] = _Program(job, process, output, time.monotonic(), ended)

    def check(self) -> None:
        """Raises LabError for a program that has failed, or has run for too long."""
        for name, program in list(self._running.items()):
            status, job = program.process.poll(), program.job
            if status is not None:
                self._end(name, status)
                if status:
                    last = self.records[name].output.strip().splitlines()[-5:]
                    raise LabError("\n".join([f"{name} ended with status {status}", *last]))
                self._timeline.at(self._lab.pump.now(), program.ended)
            elif not job.daemon and time.monotonic() - program.began_wall > job.wall_timeout:
                raise LabError(f"{name} still ran after its wall_timeout of {job.wall_timeout:g} s")

    def stop(self) -> None:
        for program in self._running.values():
            _signal(program, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_WALL_SECONDS
        for name, program in list(self._running.items()):
            with contextlib.suppress(subprocess.TimeoutExpired):
                program.process.wait(max(deadline - time.monotonic(), 0))
            self._end(name, None)

    def _end(self, name: str, status: int | None) -> None:
        program = self._running.pop(name)
        _signal(program, signal.SIGKILL)  # what it left behind would meet a clock that skips
        self._lab.pump.keep_pace(name, False)
        with program.output.open("rb") as file:
            text = file.read(MAX_OUTPUT).decode(errors="replace")
            if file.read(1):
                text += "\n[the rest of the output is not kept]"
        self.records[name] = ProgramRecord(text, status, time.monotonic() - program.began_wall)


def _signal(program: _Program, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(program.process.pid, number)
