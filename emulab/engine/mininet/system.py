"""Commands and namespaces, with every failure reported."""

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from emulab.engine import processes
from emulab.errors import LabError

COMMAND_WALL_SECONDS = 120
_POLL_WALL_SECONDS = 0.25
_CLONE_NEWNET = 0x40000000
_MFD_CLOEXEC = 1


def search_path() -> str:
    """Return PATH with the folders of administration tools, which users' own often leave out."""
    return f"{os.environ.get('PATH', os.defpath)}:/usr/local/sbin:/usr/sbin:/sbin"


def memory_file(name: str) -> int:
    """Return the descriptor of a file that needs no disk. Conda's Python lacks os.memfd_create."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def run(*command: str | Path, text: str = "") -> str:
    try:
        # From a file, since `communicate` sends no more input after a timeout.
        with os.fdopen(memory_file("input"), "w+") as source:
            source.write(text)
            source.seek(0)
            process = subprocess.Popen(
                command, stdin=source, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
            )
    except OSError as error:
        raise LabError(f"{command[0]} failed: {error}") from None
    with process:
        try:
            for _ in range(round(COMMAND_WALL_SECONDS / _POLL_WALL_SECONDS)):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output, complaint = process.communicate(timeout=_POLL_WALL_SECONDS)
                    if process.returncode:
                        raise LabError(f"{command[0]} failed: {' '.join(complaint.split())}")
                    return output
                processes.check()  # ovs-vsctl would wait for a dead switch for ever
        finally:
            process.kill()
    raise LabError(f"{command[0]} did not end within {COMMAND_WALL_SECONDS} s")


def batch(tool: str, lines: Iterable[str]) -> None:
    """Run many `ip` or `tc` commands in one process. The first that fails stops it."""
    if script := "".join(f"{line}\n" for line in lines):
        run(tool, "-batch", "-", text=script)


@contextlib.contextmanager
def inside(pid: int) -> Iterator[None]:
    """Move this thread, and what it starts meanwhile, into a process's network namespace."""
    libc = ctypes.CDLL(None, use_errno=True)

    def enter(descriptor: int) -> None:
        if libc.setns(descriptor, _CLONE_NEWNET):
            raise LabError(f"cannot enter a namespace: {os.strerror(ctypes.get_errno())}")

    with (
        Path("/proc/thread-self/ns/net").open() as home,
        Path(f"/proc/{pid}/ns/net").open() as away,
    ):
        enter(away.fileno())
        try:
            yield
        finally:
            enter(home.fileno())


def silence_ipv6() -> None:
    """Keep new interfaces of the current namespace from announcing themselves."""
    setting = Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")
    if setting.exists():
        setting.write_text("1")
