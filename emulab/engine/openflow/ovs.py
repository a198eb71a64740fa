"""A private Open vSwitch, with its database and sockets in the sandbox."""

import contextlib
import itertools
import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from emulab.engine import processes
from emulab.engine.mininet.system import run
from emulab.errors import LabError

_START_WALL_SECONDS = 60
_ANSWER_WALL_SECONDS = 10
_QUESTIONS_AT_ONCE = 100  # they fit in the socket's buffer


class OpenVSwitch:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        # Mininet's own ovs-vsctl calls must find this instance too.
        for variable in ("OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR"):
            os.environ[variable] = str(folder)
        run("ovsdb-tool", "create", folder / "conf.db")
        self._start("ovsdb-server", str(folder / "conf.db"), f"--remote=punix:{folder}/db.sock")
        self._connect("db.sock").close()
        threads = [f"other_config:n-{kind}-threads=1" for kind in ("handler", "revalidator")]
        run("ovs-vsctl", "--no-wait", "init", "--", "set", "Open_vSwitch", ".", *threads)
        self._switch = self._start("ovs-vswitchd", "--disable-system")
        self._control = self._connect("ovs-vswitchd.ctl")

    def _start(self, name: str, *arguments: str) -> processes.Part:
        logging = ["-vsyslog:off", "-vconsole:warn", f"--unixctl={self._folder}/{name}.ctl"]
        path = self._folder / f"{name}.log"
        with path.open("w") as log:
            # In a session of its own, so that Ctrl-C at the shell's prompt does not reach it.
            process = subprocess.Popen(
                [name, *arguments, *logging],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return processes.Part(f"Open vSwitch's {name}", process, path)

    def _connect(self, name: str) -> socket.socket:
        deadline = time.monotonic() + _START_WALL_SECONDS
        while time.monotonic() < deadline:
            connection = socket.socket(socket.AF_UNIX)
            if connection.connect_ex(str(self._folder / name)) == 0:
                connection.settimeout(_ANSWER_WALL_SECONDS)
                return connection
            connection.close()
            processes.check()
            time.sleep(0.005)
        raise LabError(f"Open vSwitch did not open {name}")

    def ask(self, command: str, *arguments: str) -> str:
        """Do what `ovs-appctl` does, without starting a process."""
        return self.ask_many(command, [arguments])[0]

    def ask_many(self, command: str, questions: Sequence[Sequence[str]]) -> list[str]:
        """Each round of its main loop visits every port, and then answers several questions."""
        answers: list[str] = []
        try:
            for first in range(0, len(questions), _QUESTIONS_AT_ONCE):
                asked = questions[first : first + _QUESTIONS_AT_ONCE]
                requests = ({"method": command, "params": each, "id": 0} for each in asked)
                self._control.sendall("".join(map(json.dumps, requests)).encode())
                for answer in itertools.islice(self._answers(), len(asked)):
                    if answer["error"]:
                        raise LabError(f"ovs-vswitchd refused {command}: {answer['error']}")
                    answers.append(str(answer["result"]))
        except TimeoutError:
            raise LabError("ovs-vswitchd has stopped answering") from None
        except OSError:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._switch.process.wait(_ANSWER_WALL_SECONDS)
                raise self._switch.ended() from None
            raise LabError("ovs-vswitchd has hung up") from None
        return answers

    def _answers(self) -> Iterator[Any]:
        received, decoder = "", json.JSONDecoder()
        while block := self._control.recv(2**16):
            received += block.decode("latin-1")
            with contextlib.suppress(ValueError):  # there is more to come
                while True:
                    answer, end = decoder.raw_decode(received)
                    received = received[end:]
                    yield answer
        raise ConnectionError
