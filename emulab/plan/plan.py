"""A plan: all that the lab needs to run one variant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from emulab.errors import BadInput, suggest
from emulab.plan import clock
from emulab.plan.bounds import Bound, bounds
from emulab.scenario.jobs import CheckpointJob, FlowsJob, ReplayJob, SteppedJob
from emulab.scenario.load import Variant, load
from emulab.scenario.messages import Problem
from emulab.scenario.schema import Scenario
from emulab.topology.buffers import shared_pool
from emulab.topology.fabric import Fabric
from emulab.topology.leaf_spine import build_fabric
from emulab.topology.paths import Path, Paths
from emulab.units import show_size, show_time
from emulab.wire import largest_frame
from emulab.workload.build import JobBuilder
from emulab.workload.graph import Connection, Job

LONGEST_RUN = 1e6  # emulated seconds; the data path counts picoseconds in 63 bits


@dataclass(frozen=True)
class Plan:
    variant: str
    scenario: Scenario
    fabric: Fabric
    jobs: tuple[Job, ...]
    connections: tuple[Connection, ...]
    paths: tuple[Path, ...]  # one shortest path for each connection; the controller picks the real
    bounds: dict[str, Bound]
    dilation: int
    burst_seconds: float

    @property
    def least_seconds(self) -> float:
        return max(job.start + self.bounds[job.name].seconds for job in self.jobs)

    @property
    def wall_seconds(self) -> float:
        """Estimate the wall time of the traffic. Congestion adds to it."""
        busy = sum(bound.busy_seconds for bound in self.bounds.values())
        return min(busy, self.least_seconds) * self.dilation


def make_plans(source: str, settings: Sequence[str] = (), chosen: Sequence[str] = ()) -> list[Plan]:
    """Plan the chosen variants, or all. Raises BadInput with every fault of every variant."""
    variants, faults = load(source, settings, chosen)
    plans = [plan for variant in variants if (plan := _plan(variant))]
    where: dict[str, list[str]] = {}
    for variant in variants:
        for fault in dict.fromkeys(variant.faults):
            where.setdefault(fault, []).append(variant.name)
    faults += [
        fault if len(names) == len(variants) else f"{fault} (in {', '.join(names)})"
        for fault, names in where.items()
    ]
    if faults:
        raise BadInput(*sorted(faults, key=_place))
    return plans


def _place(fault: str) -> tuple[str, int]:
    source, _, line = fault.partition(": ")[0].rpartition(":")
    return (source, int(line)) if line.isdecimal() else ("", 0)


def _plan(variant: Variant) -> Plan | None:
    scenario = variant.scenario
    if scenario is None:
        return None
    fabric = build_fabric(scenario)
    routes = Paths(fabric)
    builder = JobBuilder(scenario)
    jobs = []
    for name, job in scenario.jobs.items():
        if isinstance(job, CheckpointJob) and not isinstance(scenario.jobs.get(job.of), SteppedJob):
            continue  # the loader has said why
        try:
            jobs.append(builder.build(name))
        except BadInput as error:
            key = ("jobs", name, "trace") if isinstance(job, ReplayJob) else ("jobs", name)
            variant.complain(Problem(key, str(error)))
    for problem in (*_check_fabric(scenario, fabric), *_check_via(scenario, fabric, routes)):
        variant.complain(problem)
    for problem in _check_triggers(jobs):
        variant.complain(problem)
    if variant.faults:
        return None

    paths = tuple(
        next(routes.between(fabric.nic(c.src, c.network), fabric.nic(c.dst, c.network), c.via))
        for c in builder.connections
    )
    plan = Plan(
        variant=variant.name,
        scenario=scenario,
        fabric=fabric,
        jobs=tuple(jobs),
        connections=tuple(builder.connections),
        paths=paths,
        bounds=bounds(jobs, paths, scenario),
        dilation=scenario.clock.dilation
        or clock.automatic_dilation(scenario, fabric, builder.connections, paths),
        burst_seconds=clock.burst_seconds(scenario, fabric),
    )
    if plan.least_seconds > LONGEST_RUN:
        cause = f"take {show_time(plan.least_seconds)}; the limit is {show_time(LONGEST_RUN)}"
        variant.complain(Problem(("jobs",), cause))
    return plan


def _check_fabric(scenario: Scenario, fabric: Fabric) -> Iterator[Problem]:
    tightest = min(fabric.switches, key=lambda switch: shared_pool(scenario, fabric, switch))
    pool = shared_pool(scenario, fabric, tightest)
    if pool < largest_frame(scenario.nic.payload):
        yield Problem(
            ("switch", "buffer"),
            f"{show_size(scenario.switch.buffer)} leaves {tightest} nothing to share: its ports' "
            f"reserves and PFC headroom take {show_size(scenario.switch.buffer - pool)}",
        )
    if (scenario.clock.dilation or 0) > (most := clock.slowest_dilation(fabric)):
        yield Problem(("clock", "dilation"), f"tc cannot shape so slow a link; use {most} or less")


def _check_via(scenario: Scenario, fabric: Fabric, routes: Paths) -> Iterator[Problem]:
    for name, job in scenario.jobs.items():
        for index, flow in enumerate(job.flows) if isinstance(job, FlowsJob) else ():
            if flow.via is None or flow.src not in fabric.hosts or flow.dst not in fabric.hosts:
                continue
            ends = fabric.nic(flow.src, job.network), fabric.nic(flow.dst, job.network)
            crossed = dict.fromkeys(
                port.node for path in routes.between(*ends) for port in path[1:]
            )
            if flow.via not in crossed:
                yield Problem(
                    ("jobs", name, "flows", index, "via"),
                    f"no shortest path from {flow.src} to {flow.dst} crosses {flow.via}; "
                    f"{suggest('', crossed)}",
                )


def _check_triggers(jobs: Sequence[Job]) -> Iterator[Problem]:
    steps = {job.name: job.rounds for job in jobs}
    for job in jobs:
        if not (trigger := job.trigger) or trigger.of not in steps:
            continue
        key, first = (
            ("every", trigger.every.steps) if trigger.every else ("at_step", trigger.at_step)
        )
        if first and first > steps[trigger.of]:
            yield Problem(
                ("jobs", job.name, key),
                f"{trigger.of} ends after {steps[trigger.of]} steps, before step {first}",
            )
