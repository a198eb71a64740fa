"""For how long the calling thread was ready to run, and had no CPU."""

import contextlib
import os
from pathlib import Path

_STEAL_COLUMN = 8  # of a CPU's line in /proc/stat


def cpu_wait_wall_seconds() -> float:
    """Return a running total, of other threads' turns and the hypervisor's. 0 if it is not kept."""
    with contextlib.suppress(OSError, IndexError, ValueError):
        queued = int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
        own = {f"cpu{cpu}" for cpu in os.sched_getaffinity(0)}
        rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
        stolen = sum(int(row[_STEAL_COLUMN]) for row in rows if row[0] in own)
        return queued + stolen / len(own) / os.sysconf("SC_CLK_TCK")
    return 0.0
