"""Checks that need the fabric or the built jobs."""

from collections.abc import Iterator, Sequence

from emulab.errors import suggest
from emulab.plan import clock
from emulab.scenario.document import Key
from emulab.scenario.fields import MAIN_NETWORK
from emulab.scenario.jobs import FlowsJob
from emulab.scenario.messages import Problem
from emulab.scenario.schema import Scenario
from emulab.topology.buffers import shared_pool
from emulab.topology.fabric import Fabric
from emulab.topology.paths import Paths
from emulab.units import show_size, show_time
from emulab.workload.graph import Job


def check_fabric(scenario: Scenario, fabric: Fabric) -> Iterator[Problem]:
    tightest = min(fabric.switches, key=lambda switch: shared_pool(scenario, fabric, switch))
    pool = shared_pool(scenario, fabric, tightest)
    if pool < scenario.largest_frame:
        yield Problem(
            ("switch", "buffer"),
            f"{show_size(scenario.switch.buffer)} leaves {tightest} nothing to share: its ports' "
            f"reserves and PFC headroom take {show_size(scenario.switch.buffer - pool)}",
        )
    for network, shape in scenario.topologies.items():
        key = ("topology",) if network == MAIN_NETWORK else ("networks", network, "topology")
        named = [change.between for change in shape.links]
        yield from _check_links(fabric, named, (*key, "links"), "between", network)
    named = [capture.link for capture in scenario.capture]
    yield from _check_links(fabric, named, ("capture",), "link", None)


def _check_links(
    fabric: Fabric, named: list[list[str]], key: Key, field: str, network: str | None
) -> Iterator[Problem]:
    for index, (node, neighbour) in enumerate(named):
        port = fabric.port_toward(node, neighbour)
        if node not in fabric.ports_of:
            cause = f"there is no node {node}"
        elif port is None or network not in (None, port.network):
            ports = [p for p in fabric.ports_of[node] if network in (None, p.network)]
            others = ", ".join(fabric.peer(p).node for p in ports) or "none in this network"
            cause = f"{node} has no link to {neighbour}; its neighbours are {others}"
        elif {node, neighbour} in map(set, named[:index]):
            cause = "this link is listed twice"
        else:
            continue
        yield Problem((*key, index, field), cause)


def check_clock(load: clock.Load, dilation: int) -> Iterator[Problem]:
    timeout = load.scenario.tcp.min_timeout
    least, most = clock.TCP_TIMEOUT_WALL_SECONDS
    if load.uses_kernel and not least <= timeout * dilation <= most:
        yield Problem(
            ("tcp", "min_timeout"),
            f"at a dilation of {dilation:,} the kernel can keep {show_time(least / dilation)} to "
            f"{show_time(most / dilation)}, not {show_time(timeout)}",
        )
    elif load.scenario.clock.dilation and dilation > (slowest := clock.slowest_dilation(load)):
        yield Problem(
            ("clock", "dilation"), f"tc cannot shape so slow a link; use {slowest} or less"
        )


def check_train(load: clock.Load) -> Iterator[Problem]:
    scenario, key = load.scenario, ("clock", "train")
    if not scenario.clock.train:
        return
    if scenario.train_packets == 1:
        yield Problem(key, f"must hold two packets, so at least {2 * scenario.nic.payload:,} bytes")
    elif scenario.capture:
        yield Problem(key, "a capture would show whole trains, which no wire carries; remove one")
    elif all(connection.transport != "roce" for connection in load.connections):
        yield Problem(key, "only RoCE packets form trains, and no job here sends any")


def check_via(scenario: Scenario, fabric: Fabric, routes: Paths) -> Iterator[Problem]:
    for name, job in scenario.traffic_jobs.items():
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


def check_triggers(jobs: Sequence[Job]) -> Iterator[Problem]:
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
