"""The processes that a lab cannot do without. Whatever waits in a lab also watches them."""

import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from emulab.errors import LabError

_running: list["Part"] = []  # a sandbox holds one lab at a time


@dataclass(frozen=True)
class Killed:
    """A signal ended a part, which is no fault of the scenario's."""

    cause: str


def ending(name: str, status: int) -> str:
    """Say how a process ended, from its status as `subprocess` gives it."""
    if status >= 0:
        return f"{name} ended with status {status}"
    if status == -signal.SIGKILL:
        return f"{name} was killed (if not by you, memory may have run out: see `sudo dmesg`)"
    return f"{name} was killed by signal {-status} ({signal.strsignal(-status)})"


class Part:
    def __init__(self, name: str, process: subprocess.Popen[bytes], log: Path | None = None):
        self.name, self.process, self._log = name, process, log
        _running.append(self)

    def ended(self) -> LabError:
        """Return what to raise, once the part has ended or hung up."""
        said = [ending(self.name, status := self.process.wait())]
        if self._log and status != -signal.SIGKILL:
            said += self._log.read_text(errors="replace").splitlines()[-1:]
        return LabError(": ".join(said))

    def end(self) -> None:
        _running.remove(self)
        self.process.kill()
        self.process.wait()


def check() -> None:
    for part in _running:
        if part.process.poll() is not None:
            raise part.ended()


def killed() -> Killed | None:
    victims = (part for part in _running if (part.process.poll() or 0) < 0)
    return next((Killed(str(part.ended())) for part in victims), None)
