"""Starts the sim engine's workers. It imports little, so that one can start beside the planning."""

import os
import subprocess
import sys
from pathlib import Path

from emulab.engine.worker import Worker

SIGNAL_BASE = 128  # the guard ends with this plus the signal that ended its worker
_early: list["SimWorker"] = []


def python(module: str) -> tuple[list[str], dict[str, str]]:
    """Return a command that calls a module's `main` with this process's path, and its variables.

    With -m, a file in the current folder could take the place of one of Python's own modules.
    """
    home = str(Path(__file__).parents[3])
    path = os.pathsep.join(dict.fromkeys(str(Path(each).absolute()) for each in [*sys.path, home]))
    script = f"import sys; sys.path[:] = sys.argv.pop(1).split(':'); import {module} as m; m.main()"
    flags = {"-I": sys.flags.isolated, "-B": sys.dont_write_bytecode, "-u": True}
    command = [sys.executable, *(flag for flag in flags if flags[flag]), "-c", script, path]
    # NumPy's idle BLAS threads would spin beside the other workers.
    return command, {**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}


class SimWorker(Worker):
    name = "the sim engine's process"
    max_silence_wall_seconds = 150  # it is silent while an app works, which may take two minutes

    def __init__(self) -> None:
        super().__init__(*python("emulab.engine.sim.guard"), stdin=subprocess.PIPE)

    def status(self) -> int:
        status = super().status()
        return SIGNAL_BASE - status if status > SIGNAL_BASE else status

    def kill(self) -> None:
        self.process.terminate()


def start_early() -> None:
    """Start the worker that `take` returns next."""
    _early.append(SimWorker())


def take() -> SimWorker:
    try:
        return _early.pop()
    except IndexError:
        return SimWorker()


def end_early() -> None:
    """End a worker that was started for nothing."""
    while _early:
        _early.pop().end()
