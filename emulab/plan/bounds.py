"""Each job's traffic, and the least time that it can take on an otherwise idle fabric."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from emulab import wire
from emulab.scenario.controller import SPREADING
from emulab.scenario.schema import Scenario
from emulab.topology.fabric import Fabric, Port
from emulab.topology.paths import Path, Paths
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
    fabric: Fabric
    routes: Paths
    connections: Sequence[Connection]
    paths: Sequence[Path]

    def wire_bytes(self, connection: int, size: int) -> int:
        own = self.connections[connection]
        return wire.wire_bytes(size, own.payload, own.transport)

    def send_seconds(self, connection: int, size: int) -> float:
        own, path = self.connections[connection], self.paths[connection]
        rate = min(port.rate for port in path)
        if own.stripes > 1 or self.scenario.load_balancing(own.network) in SPREADING:
            ways = self.paths[connection : connection + own.stripes]
            rate = min(sum(port.rate for port in {way[end] for way in ways}) for end in (0, -1))
        seconds = max(self.wire_bytes(connection, size) / rate, size / (own.most_rate or math.inf))
        return seconds * 8 + sum(port.latency for port in path)

    def cuts(self, connection: int) -> Iterator[tuple[Port, ...]]:
        """Yield sets of ports through each of which all of a connection's data must pass."""
        first, *trunks, last = self.paths[connection]
        yield from ((self.fabric.ports[first.id],), (last,))
        if trunks:
            yield tuple(self.routes.next_hops(trunks[0].node, self.fabric.peer(last)))
            yield tuple(map(self.fabric.peer, self.routes.next_hops(last.node, first)))


def _critical_path(graph: Graph, traffic: _Traffic, waits: bool) -> float:
    ends: list[float] = []
    send_seconds = functools.cache(traffic.send_seconds)
    for op in graph.ops:
        seconds = (
            op.seconds * waits if op.connection is None else send_seconds(op.connection, op.size)
        )
        ends.append(max((ends[before] for before in op.after), default=0.0) + seconds)
    return max(ends)


def _sent(graph: Graph, traffic: _Traffic) -> dict[int, Sent]:
    sent: dict[int, Sent] = defaultdict(Sent)
    alike = Counter((op.connection, op.size) for op in graph.ops)
    for (connection, size), times in alike.items():
        if connection is not None:
            own = traffic.connections[connection]
            for stripe, part in own.split(size):
                packets = wire.packets_in(part, own.payload)
                sent[stripe].add(times, 1, packets, traffic.wire_bytes(stripe, part))
    return sent


def _busiest_links(sent: dict[int, Sent], traffic: _Traffic) -> float:
    """Return the longest time that a NIC, or the uplinks of a leaf together, need."""
    sizes: dict[tuple[Port, ...], float] = defaultdict(float)
    for connection, own in sent.items():
        for cut in dict.fromkeys(traffic.cuts(connection)):
            sizes[cut] += own.wire_bytes
    return max((size * 8 / sum(p.rate for p in cut) for cut, size in sizes.items()), default=0.0)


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
    fabric: Fabric,
) -> dict[str, Bound]:
    """`paths` holds one shortest path for each connection."""
    traffic = _Traffic(scenario, fabric, Paths(fabric), connections, paths)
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
