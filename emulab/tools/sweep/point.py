"""Runs one point in a process of its own, here or on a worker, so that its end is no other's."""

import contextlib
import dataclasses
import json
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

from emulab.engine import processes
from emulab.engine.mininet import sandbox, shares
from emulab.engine.mininet.supervisor import Supervisor
from emulab.engine.mininet.system import memory_file
from emulab.errors import BadInput
from emulab.model.plan import Plan, make_plans
from emulab.results import format as fmt
from emulab.results.summarise import new_result, summarise
from emulab.tools.sweep import digests
from emulab.tools.sweep.grid import Point

_POLL_WALL_SECONDS = 0.1
_LOG_LINES = 10


@dataclass(frozen=True)
class Order:
    point: Point
    files: dict[str, str]  # the digests of the sweep's inputs
    code: str


@dataclass(frozen=True)
class Outcome:
    result: str  # as JSON, which any version of pydantic reads
    captures: tuple[bytes, ...] = ()
    log: str = ""
    worker: str = ""


def _outcome(run: fmt.Run) -> Outcome:
    return Outcome(new_result([run]).model_dump_json(exclude_unset=True))


def failure(point: Point, *causes: str) -> Outcome:
    """Return the outcome of a point whose lab handed nothing in."""
    fidelity = fmt.Fidelity(verdict="invalid", dilation=1, reasons=["nothing was measured"])
    return _outcome(
        fmt.Run(
            variant=point.variant,
            seed=point.seed,
            status="failed",
            messages=list(causes),
            wall_seconds=0,
            scenario=point.settings,
            fidelity=fidelity,
            jobs={},
            totals=fmt.Totals(**fmt.Totals().model_dump()),
        )
    )


def _scratch() -> IO[bytes]:
    """A kill leaves nothing of it behind."""
    return os.fdopen(memory_file("point"), "w+b")


def execute(order: Order, stop: threading.Event, on_wait: Callable[[], None]) -> Outcome | None:
    """Wait for CPUs, and run the point on them alone. Return None if `stop` came first."""
    try:
        with shares.share(stop, on_wait) as cpus:
            return _in_subprocess(order, cpus, stop) if cpus else None
    except (OSError, BadInput) as error:
        return failure(order.point, f"the point could not be started: {error}")


def _in_subprocess(order: Order, cpus: list[int], stop: threading.Event) -> Outcome | None:
    with _scratch() as given, _scratch() as answer, _scratch() as printed:
        pickle.dump((order, cpus[0], answer.fileno()), given)
        given.seek(0)
        command = [
            *("setpriv", "--pdeathsig", "KILL", "taskset", "-c", ",".join(map(str, cpus))),
            *sandbox.python("emulab.tools.sweep.main"),
        ]
        with subprocess.Popen(
            command,
            stdin=given,
            stdout=printed,
            stderr=printed,
            env=sandbox.environment(),
            pass_fds=[answer.fileno()],
            start_new_session=True,
        ) as process:
            while process.poll() is None and not stop.is_set():
                stop.wait(_POLL_WALL_SECONDS)
            process.kill()  # its lab dies with it
        answer.seek(0)
        printed.seek(0)
        log = printed.read().decode(errors="replace")
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            outcome: Outcome = pickle.load(answer)
            return dataclasses.replace(outcome, log=log)
    if stop.is_set():
        return None
    cause = processes.ending("the point's process", process.returncode)
    said = "\n".join(log.splitlines()[-_LOG_LINES:])
    return dataclasses.replace(failure(order.point, cause, *filter(None, [said])), log=log)


def _check_inputs(order: Order) -> None:
    found = digests.of_files(names := digests.inputs(order.point.settings))
    expected = {name: order.files[name] for name in order.files if name in names or name in found}
    changes = digests.differences(expected, found)
    if (code := digests.of_code()) != order.code:
        changes.append(f"emulab is {code}, not {order.code}")
    if changes:
        raise BadInput(*(f"since the sweep began, {change}" for change in changes))


def plan_again(point: Point) -> Plan:
    with _scratch() as scenario:
        scenario.write(json.dumps(point.settings).encode())
        scenario.flush()
        (plan,) = make_plans(f"/proc/self/fd/{scenario.fileno()}", purpose="run")
    if plan.scenario.settings() != point.settings:
        raise BadInput("the point's settings load as another scenario here")
    return dataclasses.replace(plan, variant=point.variant, notes=point.notes)


def _run(order: Order, cpu: int) -> Outcome:
    def ignore(*_: object) -> None:
        pass

    try:
        _check_inputs(order)
        plan = plan_again(order.point)
    except BadInput as error:
        return failure(order.point, *error.problems)
    with Supervisor(cpu, threading.Event(), ignore, ignore, print) as supervisor:
        seen = supervisor.run(plan)
    run = summarise(plan, seen)
    run.scenario = order.point.settings  # equal, and spelled as the sweep's record has it
    return dataclasses.replace(_outcome(run), captures=tuple(seen.captures))


def serve() -> None:
    """The subprocess's side."""
    order, cpu, descriptor = pickle.load(sys.stdin.buffer)
    with os.fdopen(descriptor, "wb") as answer:
        pickle.dump(_run(order, cpu), answer)
