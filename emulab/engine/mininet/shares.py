"""Shares a machine among labs that run side by side.

Each takes two CPUs: one for its data path, and one for its controller and Open vSwitch.
"""

import contextlib
import os
import random
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from emulab.engine.mininet.cpus import claim_cpu
from emulab.errors import BadInput

CPUS_FOR_A_LAB = 2
_QUOTA = Path("/sys/fs/cgroup/cpu.max")  # a container's
_RETRY_WALL_SECONDS = 0.2
_TRIES = round(24 * 3600 / _RETRY_WALL_SECONDS)


def most_labs() -> int:
    cpus = len(os.sched_getaffinity(0))
    with contextlib.suppress(OSError, ValueError):  # without a quota it says "max"
        quota, period = map(int, _QUOTA.read_text().split())
        cpus = min(cpus, quota // period)
    return max(cpus // CPUS_FOR_A_LAB, 1)


@contextlib.contextmanager
def share(stop: threading.Event, on_wait: Callable[[], None]) -> Iterator[list[int]]:
    """Wait for a lab's CPUs, and hold them. The data path's is first. A stop yields none."""
    wanted = min(CPUS_FOR_A_LAB, len(os.sched_getaffinity(0)))
    for tries in range(_TRIES):
        with contextlib.ExitStack() as held:
            claims = [claim for _ in range(wanted) if (claim := claim_cpu())]
            for claim in claims:
                held.enter_context(claim.lock)
            if stop.is_set() or len(claims) == wanted:
                yield [] if stop.is_set() else [claim.cpu for claim in claims]
                return
        if not tries:
            on_wait()
        # At random, or two labs that each got one CPU would meet again and again.
        stop.wait(_RETRY_WALL_SECONDS * random.uniform(0.5, 1.5))
    raise BadInput("no CPUs came free within a day")
