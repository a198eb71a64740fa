"""Reads and writes of files, as operations of a graph."""

from collections.abc import Iterator, Sequence

from emulab.model.workload.connections import Connector
from emulab.model.workload.graph import Graph, Request, Resource, check_size
from emulab.scenario.jobs import StorageJob
from emulab.scenario.schema import Scenario
from emulab.scenario.storage import Storage
from emulab.scenario.storage_jobs import BenchJob

MESSAGE = 128  # bytes, of a request or a reply without data
LIMITS = "the CPU bounce", "the local NVMe", "the drives", "the metadata service"
CPU_BOUNCE, NVME, DRIVES, METADATA = LIMITS
_DATA, _METADATA = 0, 1  # channels, so that an open does not queue behind a write


class Clients:
    """The hosts of one job, as clients of its storage."""

    def __init__(
        self,
        scenario: Scenario,
        connector: Connector,
        name: str,
        job: StorageJob,
        hosts: Sequence[str],
        scale: float = 1.0,
    ) -> None:
        self._connector, self._name, self.hosts, self._scale = connector, name, hosts, scale
        self._limits, self._plain_targets = scenario.host, job.targets or []
        self._system = None if job.targets else scenario.storage[job.storage or ""]
        if self._system and isinstance(job, BenchJob):
            own = {"block": job.block, "depth": job.depth}
            self._system = self._system.model_copy(update={k: v for k, v in own.items() if v})

    @property
    def block(self) -> int | None:
        return self._system.block if self._system else None

    def local(self, graph: Graph, host: str, writes: bool, size: int, after: int) -> int:
        """Read or write the host's own drive."""
        rate = self._limits.nvme.write if writes else self._limits.nvme.read
        return graph.wait(size * 8 / rate, [after], resource=Resource(NVME, host))

    def file(
        self,
        graph: Graph,
        rank: int,
        writes: bool,
        size: int,
        after: int,
        number: int = 0,
        staged: bool = False,
    ) -> int:
        """Move a rank's nth file, and return the last operation. `staged` goes by its own drive."""
        host, system = self.hosts[rank], self._system
        graph.payload += size
        if system is None:
            target = self._plain_targets[rank * len(self._plain_targets) // len(self.hosts)]
            src, dst = (host, target) if writes else (target, host)
            ends = [self._send(graph, src, dst, size, after)]
            graph.requests.append(Request(False, host, after, ends[0]))
            return graph.join(
                [*ends, self.local(graph, host, not writes, size, after)] if staged else ends
            )

        check_size(len(graph.ops) + 5 * size / min(system.block, system.stripe))
        count = system.stripe_count or len(system.targets)
        place = number * len(self.hosts) + rank
        # Files start on different targets, or all clients would move from one to the next together.
        first = place * count + place * count // len(system.targets)
        targets = [system.targets[(first + n) % len(system.targets)] for n in range(count)]
        metadata = system.metadata
        if metadata:
            server = metadata.servers[place % len(metadata.servers)]
            after = self._ask(graph, host, server, metadata.open, 1, after)
            locks = min(count, -(-size // system.stripe))
            after = self._ask(graph, host, server, metadata.lock, locks, after)
        slots = [after] * system.depth
        for n, offset in enumerate(range(0, size, system.block)):
            start = slots[n % system.depth]
            slots[n % system.depth] = end = graph.join(
                self._request(
                    graph, system, host, targets[stripe % count], writes, part, start, staged
                )
                for stripe, part in _cut(offset, min(offset + system.block, size), system.stripe)
            )
            graph.requests.append(Request(False, host, start, end))
        end = graph.join(dict.fromkeys(slots))
        return self._ask(graph, host, server, metadata.close, 1, end) if metadata else end

    def _send(
        self, graph: Graph, src: str, dst: str, size: int, after: int, channel: int = _DATA
    ) -> int:
        return graph.send(self._connector.keep(self._name, src, dst, channel), size, [after])

    def _ask(
        self, graph: Graph, host: str, server: str, seconds: float, times: int, after: int
    ) -> int:
        """Make some requests of a metadata server at once."""
        replies = []
        for _ in range(times):
            asked = self._send(graph, host, server, MESSAGE, after, _METADATA)
            served = graph.wait(seconds * self._scale, [asked], resource=Resource(METADATA, server))
            replies.append(self._send(graph, server, host, MESSAGE, served, _METADATA))
        graph.requests.append(Request(True, host, after, end := graph.join(replies)))
        return end

    def _request(
        self,
        graph: Graph,
        system: Storage,
        host: str,
        target: str,
        writes: bool,
        size: int,
        op: int,
        staged: bool,
    ) -> int:
        if writes:
            op = self.local(graph, host, False, size, op) if staged else op
            op = self._bounce(graph, system, host, size, op)
        op = self._send(graph, host, target, size if writes else MESSAGE, op)
        if rate := system.device.write if writes else system.device.read:
            op = graph.wait(size * 8 / rate, [op], resource=Resource(DRIVES, target))
        if system.device.latency:
            op = graph.wait(system.device.latency, [op])
        op = self._send(graph, target, host, MESSAGE if writes else size, op)
        if not writes:
            op = self._bounce(graph, system, host, size, op)
            op = self.local(graph, host, True, size, op) if staged else op
        return op

    def _bounce(self, graph: Graph, system: Storage, host: str, size: int, after: int) -> int:
        if system.protocol == "gds" or not (bounce := self._limits.cpu_bounce):
            return after
        cpu = Resource(CPU_BOUNCE, self._connector.server(host), bounce.cores)
        return graph.wait(size * 8 / bounce.rate, [after], resource=cpu)


def _cut(start: int, end: int, stripe: int) -> Iterator[tuple[int, int]]:
    """Yield each stripe that a range of a file touches, and its bytes there."""
    for number in range(start // stripe, (end - 1) // stripe + 1):
        yield number, min(end, (number + 1) * stripe) - max(start, number * stripe)
