"""Each job's traffic, and the least time that it can take on an otherwise idle fabric."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from emulab import wire
from emulab.scenario.schema import Scenario
from emulab.topology.paths import Path
from emulab.workload.graph import Connection, Graph, Job


@dataclass
class Sent:
    """What one connection carries."""

    messages: float = 0
    packets: float = 0
    wire_bytes: float = 0

    def add(self, times: float, messages: float, packets: float, wire_bytes: float) -> None:
        self.messages += times * messages
        self.packets += times * packets
        self.wire_bytes += times * wire_bytes


@dataclass(frozen=True)
class Bound:
    rounds: int
    bytes: int
    packets: int
    round_seconds: float  # the least for the mean round
    seconds: float  # the least for all rounds
    busy_seconds: float  # the part of that in which packets move, which alone costs wall time
    sent: dict[int, Sent]  # by connection; for an endless job, while the others run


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


def _sent(graph: Graph, traffic: _Traffic) -> dict[int, Sent]:
    sent: dict[int, Sent] = defaultdict(Sent)
    alike = Counter((op.connection, op.size) for op in graph.ops)
    for (connection, size), times in alike.items():
        if connection is not None:
            packets = wire.packets_in(size, traffic.payload(connection))
            sent[connection].add(times, 1, packets, traffic.wire_bytes(connection, size))
    return sent


def _busiest_links(sent: dict[int, Sent], traffic: _Traffic) -> float:
    """Return the longest time that a NIC, or the uplinks of a leaf together, need."""
    seconds: dict[object, float] = {}
    for connection, own in sent.items():
        first, *trunks, last = traffic.paths[connection]
        rates: dict[object, float] = {first.id: first.rate, last.id: last.rate}
        if trunks:
            together = trunks[0].rate * traffic.scenario.topologies[first.network].spines
            rates |= {("up", trunks[0].node): together, ("down", last.node): together}
        for link, rate in rates.items():
            seconds[link] = seconds.get(link, 0.0) + own.wire_bytes * 8 / rate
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
    least_seconds = 0.0
    for job in sorted(jobs, key=lambda job: (job.endless, job.trigger is not None)):
        rounds = _triggered_rounds(job, found[job.trigger.of]) if job.trigger else job.rounds
        rounds *= not job.endless
        size = packets = 0
        seconds = busy = 0.0
        in_all: dict[int, Sent] = defaultdict(Sent)
        for index, graph in enumerate(job.graphs):
            times = len(range(index, rounds, len(job.graphs)))
            sent = _sent(graph, traffic)
            links = _busiest_links(sent, traffic)
            once = max(links, _critical_path(graph, traffic, waits=True))
            size += times * graph.bytes
            packets += times * round(sum(each.packets for each in sent.values()))
            seconds += times * once
            busy += times * max(links, _critical_path(graph, traffic, waits=False))
            for connection, each in sent.items():
                expected = least_seconds / once if job.endless else times
                in_all[connection].add(expected, each.messages, each.packets, each.wire_bytes)
        mean = seconds / max(rounds, 1)
        found[job.name] = Bound(rounds, size, packets, mean, seconds, busy, dict(in_all))
        least_seconds = max(least_seconds, (job.start + seconds) * (not job.endless))
    return {job.name: found[job.name] for job in jobs}
