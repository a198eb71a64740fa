"""What a Dask scheduler and its workers run for a sweep."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from emulab.engine.mininet import shares
from emulab.engine.mininet.prerequisites import examine
from emulab.tools.sweep import digests
from emulab.tools.sweep.point import Order, Outcome, execute
from emulab.tools.sweep.tls import WHY

_POLL_WALL_SECONDS = 0.25


def _open_doors(server: Any) -> list[str]:
    addresses = [listener.listen_address for listener in server.listeners]
    return [f"it listens on {each}; {WHY}" for each in addresses if not each.startswith("tls://")]


def _other_code(code: str) -> list[str]:
    own = digests.of_code()
    return [f"it has emulab {own}, and the sweep {code}; install the same"] * (own != code)


def examine_scheduler(code: str, dask_scheduler: Any) -> list[str]:
    """Return its faults. It unpacks each task, so it needs emulab too."""
    return _open_doors(dask_scheduler) + _other_code(code)


def _machine_faults(code: str, files: dict[str, str]) -> list[str]:
    faults = _other_code(code) + [
        f"{change}; a worker needs the scenario's files at the same paths"
        for change in digests.differences(files, digests.of_files(files))
    ]
    return faults + [str(each) for each in examine(try_kernel=not faults) if each.fault]


async def examine_worker(
    code: str, files: dict[str, str], dask_worker: Any
) -> tuple[list[str], int]:
    """Return its faults, and how many labs it has room for."""
    # In a thread, or the worker would miss its heartbeats while it reads a large trace.
    faults = _open_doors(dask_worker) + await asyncio.to_thread(_machine_faults, code, files)
    return faults, min(shares.most_labs(), dask_worker.state.nthreads)


def run_point(order: Order) -> Outcome | None:
    """Dask cannot end a running task, so this one looks whether its sweep still wants it."""
    from distributed import get_worker

    worker, stop = get_worker(), threading.Event()
    task = worker.state.tasks[worker.get_current_task()]
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(execute, order, stop, lambda: None)
        while wait([running], _POLL_WALL_SECONDS).not_done:
            if task.state == "cancelled" or worker.status.name in ("closing", "closed"):
                stop.set()
        return running.result()
