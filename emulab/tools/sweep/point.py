"""Runs one point, here or on a worker. Whatever befalls it is its outcome, and no other's."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from emulab.engine.session import Session
from emulab.errors import BadInput
from emulab.model.plan import Plan, make_plans
from emulab.results import format as fmt
from emulab.results.summarise import new_result, summarise
from emulab.scenario.document import from_value
from emulab.tools.sweep import digests
from emulab.tools.sweep.grid import Point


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
    """Return the outcome of a point that was never run to a result."""
    fidelity = fmt.Fidelity(verdict="invalid", dilation=1, reasons=["nothing was measured"])
    return _outcome(
        fmt.Run(
            variant=point.variant,
            seed=point.seed,
            engine=point.settings["engine"],
            status="failed",
            messages=list(causes),
            wall_seconds=0,
            scenario=point.settings,
            fidelity=fidelity,
            jobs={},
            totals=fmt.Totals(**fmt.Totals().model_dump()),
        )
    )


def _check_inputs(order: Order) -> None:
    found = digests.of_files(names := digests.inputs(order.point.settings))
    expected = {name: order.files[name] for name in order.files if name in names or name in found}
    changes = digests.differences(expected, found)
    if (code := digests.of_code()) != order.code:
        changes.append(f"emulab is {code}, not {order.code}")
    if changes:
        raise BadInput(*(f"since the sweep began, {change}" for change in changes))


def plan_again(point: Point) -> Plan:
    (plan,) = make_plans(from_value(point.settings, f"point {point.name}"))
    if plan.scenario.settings() != point.settings:
        raise BadInput("the point's settings load as another scenario here")
    return dataclasses.replace(plan, variant=point.variant, notes=point.notes)


def execute(
    order: Order, session: Session, is_cancelled: Callable[[], bool] = lambda: False
) -> Outcome | None:
    """Return None if it was stopped or cancelled."""
    try:
        _check_inputs(order)
        ended = session.run(plan_again(order.point), lambda _: is_cancelled())
    except BadInput as error:
        return failure(order.point, *error.problems)
    except OSError as error:
        return failure(order.point, f"the point could not be started: {error}")
    if ended.seen.status == "interrupted" and (session.stop.is_set() or is_cancelled()):
        return None
    run = summarise(ended.plan, ended.seen)
    run.scenario = order.point.settings  # equal, and spelled as the sweep's record has it
    log = f"{ended.output}\n" if ended.output else ""
    return dataclasses.replace(_outcome(run), captures=tuple(ended.seen.captures), log=log)
