"""A controller of the user's own making, started in the lab by a command."""

import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from emulab.engine import processes
from emulab.engine.processes import run
from emulab.errors import LabError
from emulab.scenario.controller import Remote

_READY_WALL_SECONDS = 120
_POLL_WALL_SECONDS = 0.05
_LISTENING = "0A"


class RemoteController:
    def __init__(self, remote: Remote) -> None:
        self._remote, self.settle_wall_seconds = remote, remote.wall_settle
        process = subprocess.Popen(
            ["sh", "-c", remote.run], stdin=subprocess.DEVNULL, start_new_session=True
        )
        processes.Part("the remote controller", process)

    def _wait(self, what: str, is_done: Callable[[], object]) -> None:
        deadline = time.monotonic() + _READY_WALL_SECONDS
        while not is_done():
            processes.check()
            if time.monotonic() > deadline:
                raise LabError(
                    f"the remote controller did not {what} within {_READY_WALL_SECONDS} s"
                )
            time.sleep(_POLL_WALL_SECONDS)

    def await_listening(self) -> None:
        listener = re.compile(rf":{self._remote.port:04X} 0+:0000 {_LISTENING}")
        tables = [path for name in ("tcp", "tcp6") if (path := Path("/proc/net", name)).exists()]
        self._wait(
            f"listen on port {self._remote.port}",
            lambda: any(listener.search(table.read_text()) for table in tables),
        )

    def await_rules(self, revision: Callable[[], object]) -> None:
        """It cannot say when it is done, so wait until its rules have stopped changing."""
        unconnected = ("ovs-vsctl", "find", "controller", "is_connected=false")
        self._wait("take every switch", lambda: not run(*unconnected))
        seen, since = revision(), time.monotonic()

        def has_settled() -> bool:
            nonlocal seen, since
            if (latest := revision()) != seen:
                seen, since = latest, time.monotonic()
            return time.monotonic() - since >= self.settle_wall_seconds

        self._wait("stop changing its rules", has_settled)
