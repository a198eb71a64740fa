"""Gives each lab on the machine a CPU of its own for its data path."""

import contextlib
import os
import socket
from dataclasses import dataclass


@dataclass(frozen=True)
class CpuClaim:
    cpu: int
    lock: socket.socket  # a name in the abstract namespace, which ends with its process


def claim_cpu() -> CpuClaim | None:
    """Take the last free CPU, since the first usually serves most interrupts."""
    for cpu in sorted(os.sched_getaffinity(0), reverse=True):
        lock = socket.socket(socket.AF_UNIX)
        try:
            lock.bind(f"\0emulab-cpu-{cpu}")
        except OSError:
            lock.close()
        else:
            return CpuClaim(cpu, lock)
    return None


def take_cpu(cpu: int, urgently: bool) -> None:
    """Pin the calling thread. On two CPUs, the packets of one link would overtake each other."""
    os.sched_setaffinity(0, {cpu})
    with contextlib.suppress(PermissionError):  # then the verdict will tell
        os.setpriority(os.PRIO_PROCESS, 0, -20 if urgently else 0)


def keep_off(cpu: int, thread: int) -> None:
    """Move a thread to the other CPUs, if there are any."""
    with contextlib.suppress(ProcessLookupError):
        if others := os.sched_getaffinity(thread) - {cpu}:
            os.sched_setaffinity(thread, others)
