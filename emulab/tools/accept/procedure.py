"""The steps, in their order."""

from collections.abc import Sequence

from emulab.errors import BadInput
from emulab.model.plan import Plan
from emulab.scenario.jobs import CollectiveJob
from emulab.tools.accept.failover import Failover
from emulab.tools.accept.latency import LoadedLatency
from emulab.tools.accept.limits import Limits
from emulab.tools.accept.many_writers import ManyWriters
from emulab.tools.accept.one_stream import OneStream
from emulab.tools.accept.real_job import RealJob
from emulab.tools.accept.record import Design
from emulab.tools.accept.roles import find_roles
from emulab.tools.accept.step import Step

STEPS = (OneStream, ManyWriters, LoadedLatency, RealJob, Failover)


def _prepare(plan: Plan, numbers: Sequence[int], limits: Limits) -> tuple[Design, list[Step]]:
    roles = find_roles(plan, needs_storage=bool({2, 3} & {*numbers}))
    if limits.gpu_busy and isinstance(plan.scenario.jobs[roles.trainer], CollectiveJob):
        raise BadInput(f"--limit gpu_busy: {roles.trainer} is a collective, which has no compute")
    design = Design(
        variant=plan.variant,
        seed=plan.scenario.seed,
        engine=plan.scenario.engine,
        assumptions=list(roles.assumptions),
        scenario=plan.scenario.settings(),
    )
    return design, [step(plan, roles, limits) for step in STEPS if step.number in numbers]


def prepare(
    plans: Sequence[Plan], numbers: Sequence[int], limits: Limits
) -> list[tuple[Design, list[Step]]]:
    """Plan these steps for each design. Raises BadInput with the faults of all."""
    prepared, faults = [], []
    for plan in plans:
        try:
            prepared.append(_prepare(plan, numbers, limits))
        except BadInput as error:
            place = f"{plan.variant}: " if len(plans) > 1 else ""
            faults += [place + each for each in error.problems]
    if faults:
        raise BadInput(*dict.fromkeys(faults))
    return prepared
