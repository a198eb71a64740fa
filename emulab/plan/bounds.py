"""Each job's traffic, and the least time that it can take on an otherwise idle fabric."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from emulab import wire
from emulab.scenario.schema import Scenario
from emulab.topology.paths import Path
from emulab.workload.graph import Connection, Graph, Job


@dataclass(frozen=True)
class Bound:
    rounds: int
    bytes: int
    packets: int
    round_seconds: float  # the least for the mean round
    seconds: float  # the least for all rounds
    busy_seconds: float  # the part of that in which packets move, which alone costs wall time


@dataclass(frozen=True)
class _Traffic:
    scenario: Scenario
    connections: Sequence[Connection]
    paths: Sequence[Path]

    def payload(self, connection: int) -> int:
        return self.scenario.payload(self.connections[connection].transport)

    def wire_bytes(self, connection: int, size: int) -> int:
        return wire.wire_bytes(
            size, self.payload(connection), self.connections[connection].transport
        )


def _critical_path(graph: Graph, traffic: _Traffic, waits: bool) -> float:
    ends: list[float] = []
    for op in graph.ops:
        seconds = op.seconds * waits
        if op.connection is not None:
            path = traffic.paths[op.connection]
            seconds = traffic.wire_bytes(op.connection, op.size) * 8 / min(p.rate for p in path)
            if most_rate := traffic.connections[op.connection].most_rate:
                seconds = max(seconds, op.size * 8 / most_rate)
            seconds += sum(port.latency for port in path)
        ends.append(max((ends[before] for before in op.after), default=0.0) + seconds)
    return max(ends)


def _busiest_links(graph: Graph, traffic: _Traffic) -> float:
    """Return the longest time that a NIC, or the uplinks of a leaf together, need."""
    sent: Counter[int] = Counter()
    for op in graph.ops:
        if op.connection is not None:
            sent[op.connection] += traffic.wire_bytes(op.connection, op.size)
    seconds: dict[object, float] = {}
    for connection, size in sent.items():
        first, *trunks, last = traffic.paths[connection]
        rates: dict[object, float] = {first.id: first.rate, last.id: last.rate}
        if trunks:
            together = trunks[0].rate * traffic.scenario.topologies[first.network].spines
            rates |= {("up", trunks[0].node): together, ("down", last.node): together}
        for link, rate in rates.items():
            seconds[link] = seconds.get(link, 0.0) + size * 8 / rate
    return max(seconds.values(), default=0.0)


def _triggered_rounds(job: Job, parent: Bound) -> int:
    assert job.trigger
    every = job.trigger.every
    if every is None:
        return 1
    return parent.rounds // (every.steps or math.ceil(every.seconds / parent.round_seconds))


def bounds(
    jobs: Sequence[Job],
    connections: Sequence[Connection],
    paths: Sequence[Path],
    scenario: Scenario,
) -> dict[str, Bound]:
    """`paths` holds one shortest path for each connection."""
    traffic = _Traffic(scenario, connections, paths)
    found: dict[str, Bound] = {}
    for job in sorted(jobs, key=lambda job: job.trigger is not None):
        rounds = _triggered_rounds(job, found[job.trigger.of]) if job.trigger else job.rounds
        rounds *= not job.endless
        size = packets = 0
        seconds = busy = 0.0
        for index, graph in enumerate(job.graphs):
            times = len(range(index, rounds, len(job.graphs)))
            links = _busiest_links(graph, traffic)
            size += times * graph.bytes
            packets += times * sum(
                wire.packets_in(op.size, traffic.payload(op.connection))
                for op in graph.ops
                if op.connection is not None
            )
            seconds += times * max(links, _critical_path(graph, traffic, waits=True))
            busy += times * max(links, _critical_path(graph, traffic, waits=False))
        found[job.name] = Bound(rounds, size, packets, seconds / max(rounds, 1), seconds, busy)
    return {job.name: found[job.name] for job in jobs}
