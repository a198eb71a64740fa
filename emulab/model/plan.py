"""A plan: all that the lab needs to run one variant."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from emulab.errors import BadInput
from emulab.model import checks, clock, cost
from emulab.model.bounds import Bound, bounds
from emulab.model.changes import Change, changes
from emulab.model.distortions import distortions
from emulab.model.topology.build import build_fabric
from emulab.model.topology.fabric import Fabric
from emulab.model.topology.paths import Path, Paths
from emulab.model.workload.build import JobBuilder
from emulab.model.workload.graph import Connection, Job, TooLarge
from emulab.scenario.checks import check_plug_ins
from emulab.scenario.job_checks import check_job
from emulab.scenario.load import Variant, load
from emulab.scenario.messages import Problem
from emulab.scenario.schema import Scenario
from emulab.scenario.training_jobs import Computing, ReplayJob
from emulab.units import show_time

Purpose = Literal["plan", "run", "shell"]
SMALL_MESSAGE = 10**6  # bytes; clumps of frames would show in its time
SHRINK = "set a smaller scale"
_SIMPLIFY = "use a larger bucket, chunk or block, or fewer hosts"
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
    changes: tuple[Change, ...]
    notes: tuple[str, ...]
    is_elastic: bool  # whether the clock may leave the dilation, while no TCP transfer runs
    dilation: int
    slowest_dilation: int
    burst_seconds: float
    uses_kernel: bool  # whether the hosts' own network stacks send anything
    has_programs: bool

    @property
    def keeps_pace(self) -> bool:
        """Whether it runs at its dilation at any time, and so can be late."""
        return self.uses_kernel or not self.is_elastic

    @property
    def train_packets(self) -> int:
        payloads = {each.payload for each in self.connections if each.transport == "roce"}
        return max(map(self.scenario.train_packets, payloads), default=1)

    @property
    def times_small_messages(self) -> bool:
        measures = (
            each for job in self.jobs for graph in job.all_graphs for each in graph.measures
        )
        return any(each.size < SMALL_MESSAGE for each in measures)

    @property
    def setup_wall_seconds(self) -> float:
        return cost.setup_wall_seconds(self.fabric, self.paths)

    @property
    def least_seconds(self) -> float:
        ending = [job for job in self.jobs if not job.endless]
        return max((job.start + self.bounds[job.name].seconds for job in ending), default=0.0)

    @property
    def wall_seconds(self) -> float:
        load = clock.Load(
            self.scenario, self.fabric, self.connections, self.paths, self.has_programs
        )
        return cost.wall_seconds(
            load, self.bounds.values(), self.least_seconds, self.dilation, self.times_small_messages
        )


def make_plans(
    source: str,
    settings: Sequence[str] = (),
    chosen: Sequence[str] = (),
    purpose: Purpose = "plan",
    scale: float | None = None,
) -> list[Plan]:
    """Plan the chosen variants, or all. Raises BadInput with every fault of every variant.

    The user's plug-ins are run only if the purpose is to start a lab. A `scale` replaces that of
    every job that has one.
    """
    variants, faults = load(source, settings, chosen)
    for variant in variants:
        if scale and (scenario := variant.scenario):
            jobs = {
                name: job.model_copy(update={"scale": scale}) if isinstance(job, Computing) else job
                for name, job in scenario.jobs.items()
            }
            variant.scenario = scenario.model_copy(update={"jobs": jobs})
    plans = [plan for variant in variants for plan in _plans(variant, purpose)]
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


def _plans(variant: Variant, purpose: Purpose) -> list[Plan]:
    """Return a plan for each seed."""
    scenario = variant.scenario
    if scenario is None:
        return []
    for problem in check_plug_ins(scenario) if purpose != "plan" else ():
        variant.complain(problem)
    seeds = range(scenario.seed, scenario.seed + scenario.seeds)
    singles = (scenario.model_copy(update={"seed": seed, "seeds": 1}) for seed in seeds)
    return [plan for single in singles if (plan := _plan(variant, single, purpose))]


def _build_jobs(
    variant: Variant, scenario: Scenario, fabric: Fabric
) -> tuple[list[Job], list[Connection]]:
    builder = JobBuilder(scenario, fabric)
    jobs = []
    faulty = {name for name in scenario.jobs if any(check_job(scenario, name))}
    # The loader has said why. A job is built together with those that belong to it.
    faulty |= {getattr(scenario.jobs[name], "of", name) for name in faulty}
    for name, job in sorted(scenario.jobs.items(), key=lambda each: hasattr(each[1], "of")):
        owner = getattr(job, "of", name)
        if {name, owner} & faulty or owner not in scenario.jobs:
            continue
        try:
            jobs.append(builder.build(name))
        except BadInput as error:
            faulty.add(name)
            is_large = isinstance(error, TooLarge)
            remedy = f"{SHRINK}, or " * isinstance(scenario.jobs[owner], Computing) + _SIMPLIFY
            is_trace = isinstance(job, ReplayJob) and not is_large
            key = ("jobs", name, "trace") if is_trace else ("jobs", name)
            variant.complain(Problem(key, str(error) + f"; {remedy}" * is_large))
    order = {name: place for place, name in enumerate(scenario.jobs)}
    jobs.sort(key=lambda job: order[job.name])
    return jobs, builder.connections


def _plan(variant: Variant, scenario: Scenario, purpose: Purpose) -> Plan | None:
    notes = []
    if scenario.datapath == "auto":
        if reason := scenario.controller.counter_reader():
            notes.append(f"every packet goes through Open vSwitch, which is slow, because {reason}")
        scenario = scenario.model_copy(update={"datapath": "ovs" if reason else "cache"})
    fabric = build_fabric(scenario)
    routes = Paths(fabric)
    jobs, connections = _build_jobs(variant, scenario, fabric)
    events, problems = changes(scenario, fabric)
    for problem in (
        *checks.check_fabric(scenario, fabric),
        *checks.check_connections(jobs, connections, fabric, routes),
        *problems,
        *checks.check_triggers(jobs),
    ):
        variant.complain(problem)
    if not variant.faults and purpose != "shell" and all(job.endless for job in jobs):
        variant.complain(Problem(("jobs",), "needs at least one job that ends by itself"))
    if variant.faults:
        return None

    paths = tuple(next(routes.between(*c.ends(fabric), c.via)) for c in connections)
    has_programs = purpose == "shell" or scenario.has_commands
    load = clock.Load(scenario, fabric, connections, paths, has_programs)
    dilation = scenario.clock.dilation or clock.automatic_dilation(load)
    for problem in (*checks.check_clock(load, dilation), *checks.check_train(load)):
        variant.complain(problem)
    found = bounds(jobs, connections, paths, scenario, fabric)
    notes += [f"{job.name} {note}" for job in jobs for note in job.notes]
    notes += distortions(load, jobs, found)
    plan = Plan(
        variant=variant.name,
        scenario=scenario,
        fabric=fabric,
        jobs=tuple(jobs),
        connections=tuple(connections),
        paths=paths,
        bounds=found,
        changes=tuple(events),
        notes=tuple(notes),
        is_elastic=load.is_elastic,
        dilation=min(dilation, clock.slowest_dilation(load)),
        slowest_dilation=clock.slowest_dilation(load),
        burst_seconds=clock.burst_seconds(load),
        uses_kernel=load.uses_kernel,
        has_programs=has_programs,
    )
    if plan.least_seconds > LONGEST_RUN:
        cause = f"take {show_time(plan.least_seconds)}; the limit is {show_time(LONGEST_RUN)}"
        variant.complain(Problem(("jobs",), cause))
    return plan
