"""Runs a sweep's points on the workers of a Dask scheduler.

The sweep picks each point's worker itself. Dask would also pick one that has not been examined.
"""

import contextlib
import dataclasses
import logging
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from emulab.errors import BadInput, LabError
from emulab.tools.sweep import worker
from emulab.tools.sweep.grid import Grid
from emulab.tools.sweep.point import Order, Outcome, failure
from emulab.tools.sweep.tls import Access

MAX_LOSSES = 3  # of workers, before their point counts as the cause
_CONNECT_WALL_SECONDS = 10
_POLL_WALL_SECONDS = 0.1
_LOOK_WALL_SECONDS = 2  # for workers that have come or gone
_DESERTED_WALL_SECONDS = 600
_NO_ANSWER = "it cannot run this emulab's code; install the same emulab there"


def _connect(access: Access) -> Any:
    try:
        import distributed
    except ImportError:
        raise BadInput(
            "--scheduler needs Dask distributed, which is emulab's extra `dask`; "
            "in a checkout, run: .venv/bin/python -m pip install -e '.[dask]'"
        ) from None
    for name in ("distributed", "distributed.client"):  # it logs what it also raises
        logging.getLogger(name).setLevel(logging.CRITICAL)
    dask: Any = distributed  # its annotations are partial
    security = dask.Security(
        require_encryption=True,
        tls_ca_file=str(access.ca_file),
        tls_client_cert=str(access.cert),
        tls_client_key=str(access.key),
    )
    try:
        return dask.Client(
            access.address, security=security, timeout=_CONNECT_WALL_SECONDS, set_as_default=False
        )
    except Exception as error:
        raise BadInput(
            f"--scheduler {access.address}: {error.__cause__ or error}; check that it runs, "
            "and that one authority signed its certificate and yours"
        ) from None


@dataclass(frozen=True)
class _Task:
    order: Order
    address: str
    future: Any


class Cluster:
    """Raises BadInput unless the scheduler and every worker that it has now are fit."""

    def __init__(
        self, access: Access, grid: Grid, labs: int | None, say: Callable[[str], None]
    ) -> None:
        self._grid, self._most, self._say = grid, labs, say
        self._room: dict[str, int] = {}  # for labs, by worker; none on one that is unfit
        self._client = _connect(access)
        try:
            if faults := self._examine_scheduler() or self._examine_first_workers():
                raise BadInput(*faults)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with contextlib.suppress(Exception):  # the scheduler may be gone
            self._client.close(timeout=_CONNECT_WALL_SECONDS)

    @property
    def labs(self) -> int:
        room = sum(self._room.values())
        return min(room, self._most or room)

    def _examine_scheduler(self) -> list[str]:
        try:
            faults = self._client.run_on_scheduler(worker.examine_scheduler, self._grid.code)
        except Exception as error:
            faults = [f"{_NO_ANSWER} ({error!r})"]
        return [f"the scheduler: {fault}" for fault in faults]

    def _examine_first_workers(self) -> list[str]:
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_WALL_SECONDS)
        except Exception:
            who = " as root" if self._grid.choice.engine == "mininet" else ""
            return [f"the scheduler has no workers; start `dask worker`{who} on each machine"]
        try:
            return self._look_around()
        except LabError as error:
            return [str(error)]

    def _look_around(self) -> list[str]:
        """Forget the workers that have gone, and return the faults of those that have come."""
        try:
            present = self._client.nthreads()
            new = [address for address in present if address not in self._room]
            answers = new and self._client.run(
                worker.examine_worker,
                self._grid.code,
                self._grid.files,
                self._grid.choice.engine,
                self._grid.needs_ovs,
                workers=new,
                on_error="return",
            )
        except Exception as error:
            raise LabError(f"the scheduler is lost: {error}") from None
        self._room = {address: self._room.get(address, 0) for address in present}
        faults = []
        for address, answer in (answers or {}).items():
            is_error = isinstance(answer, BaseException)
            own, room = ([f"{_NO_ANSWER} ({answer!r})"], 0) if is_error else answer
            self._room[address] = 0 if own else room
            faults += [f"worker {address}: {fault}" for fault in own]
        return faults

    def _hand_out(self, waiting: deque[Order], running: list[_Task]) -> None:
        while waiting and len(running) < self.labs:
            busy = Counter(task.address for task in running)
            address = max(self._room, key=lambda each: self._room[each] - busy[each])
            order = waiting.popleft()
            # A key of its own, so that it never meets a task that a killed sweep left.
            key = f"point-{order.point.name}-{uuid.uuid4().hex}"
            try:
                future = self._client.submit(worker.run_point, order, key=key, workers=[address])
            except Exception as error:
                raise LabError(f"the scheduler is lost: {error}") from None
            running.append(_Task(order, address, future))

    def _outcome(self, task: _Task) -> Outcome | None:
        """Return None if the worker was lost first."""
        try:
            outcome: Outcome | None = task.future.result(timeout=_CONNECT_WALL_SECONDS * 6)
        except Exception as error:
            if task.future.status != "error" or type(error).__name__ == "KilledWorker":
                return None
            return failure(task.order.point, f"worker {task.address} raised {error!r}")
        return outcome and dataclasses.replace(outcome, worker=task.address)

    def _ended(self, running: list[_Task]) -> Iterator[tuple[_Task, Outcome | None]]:
        for task in list(running):
            if task.future.done() or task.address not in self._room:
                running.remove(task)
                outcome = self._outcome(task) if task.future.done() else None
                task.future.release()
                yield task, outcome

    def run(
        self, orders: Sequence[Order], stop: threading.Event
    ) -> Generator[tuple[Order, Outcome], None, None]:
        """Yield each outcome as it comes. Raises LabError if the cluster is lost."""
        waiting, running, losses = deque(orders), list[_Task](), Counter[str]()
        looked = staffed = time.monotonic()
        while (waiting or running) and not stop.is_set():
            self._hand_out(waiting, running)
            stop.wait(_POLL_WALL_SECONDS)
            if time.monotonic() > looked + _LOOK_WALL_SECONDS:
                had_labs = self.labs
                for fault in self._look_around():
                    self._say(f"Not using {fault}")
                if had_labs and not self.labs:
                    self._say("No worker is left. Waiting for one.")
                looked = time.monotonic()
                staffed = looked if self.labs else staffed
                if looked > staffed + _DESERTED_WALL_SECONDS:
                    raise LabError(f"no worker has come within {_DESERTED_WALL_SECONDS} s")
            for task, outcome in self._ended(running):
                point = task.order.point
                if not outcome:
                    if self._client.status != "running":
                        raise LabError("the scheduler is lost")
                    self._room.pop(task.address, None)  # until it has been examined again
                    losses[point.name] += 1
                    if losses[point.name] < MAX_LOSSES:
                        self._say(f"Lost worker {task.address}, and with it point {point.name}.")
                        waiting.appendleft(task.order)
                        continue
                yield task.order, outcome or failure(point, f"lost its worker {MAX_LOSSES} times")
