"""Commands and namespaces, with every failure reported."""

import contextlib
import ctypes
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from emulab.engine.processes import run
from emulab.errors import LabError

_CLONE_NEWNET = 0x40000000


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
