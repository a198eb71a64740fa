"""What a Dask scheduler and its workers run for a sweep."""

import asyncio
from typing import Any

from emulab.engine.session import ENGINES, Session
from emulab.engine.sim.engine import missing_ovs
from emulab.model.needs import EngineName
from emulab.tools.sweep import digests
from emulab.tools.sweep.point import Order, Outcome, execute
from emulab.tools.sweep.tls import WHY

_LOADED_CODE = digests.of_code()  # an upgrade changes the files, and not this process


def _open_doors(server: Any) -> list[str]:
    addresses = [listener.listen_address for listener in server.listeners]
    return [f"it listens on {each}; {WHY}" for each in addresses if not each.startswith("tls://")]


def _other_code(code: str) -> list[str]:
    if (own := digests.of_code()) != code:
        return [f"it has emulab {own}, and the sweep {code}; install the same"]
    return [] if own == _LOADED_CODE else ["emulab has changed since it started; start it again"]


def examine_scheduler(code: str, dask_scheduler: Any) -> list[str]:
    """Return its faults. It unpacks each task, so it needs emulab too."""
    return _open_doors(dask_scheduler) + _other_code(code)


def _machine_faults(
    code: str, files: dict[str, str], engine: EngineName, needs_ovs: bool
) -> list[str]:
    faults = _other_code(code) + [
        f"{change}; a worker needs the scenario's files at the same paths"
        for change in digests.differences(files, digests.of_files(files))
    ]
    if engine == "sim" and needs_ovs and (missing := missing_ovs()):
        faults.append(f"this scenario needs Open vSwitch: {missing}")
    return faults + ENGINES[engine].faults(thorough=not faults)


async def examine_worker(
    code: str, files: dict[str, str], engine: EngineName, needs_ovs: bool, dask_worker: Any
) -> tuple[list[str], int]:
    """Return its faults, and how many points it has room for."""
    # In a thread, or the worker would miss its heartbeats while it reads a large trace.
    faults = await asyncio.to_thread(_machine_faults, code, files, engine, needs_ovs)
    room = min(ENGINES[engine].capacity(side_by_side=True), dask_worker.state.nthreads)
    return _open_doors(dask_worker) + faults, room


def run_point(order: Order) -> Outcome | None:
    """Dask cannot end a running task, so this one looks whether its sweep still wants it."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def is_cancelled() -> bool:
        return task.state == "cancelled" or worker.status.name in ("closing", "closed")

    with Session(order.point.settings["engine"], side_by_side=True) as session:
        return execute(order, session, is_cancelled)
