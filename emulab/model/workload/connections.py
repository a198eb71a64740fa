"""Opens the connections that jobs ask for, and picks the network and the NICs of each."""

import random
from collections import Counter

from emulab import wire
from emulab.errors import BadInput
from emulab.model.topology.fabric import Fabric
from emulab.model.topology.paths import Paths
from emulab.model.workload.graph import Connection
from emulab.scenario.fields import MAIN_NETWORK, NVLINK
from emulab.scenario.jobs import TrafficJob
from emulab.scenario.schema import Scenario

MAX_WITH_SOCKETS = 20_000  # connections; each has two sockets and a port of its own
_SOURCE_PORTS = range(0xC000, 0x10000)


class Connector:
    def __init__(self, scenario: Scenario, fabric: Fabric) -> None:
        self._scenario, self._fabric, self._paths = scenario, fabric, Paths(fabric)
        self.connections: list[Connection] = []
        self._ports_taken: dict[tuple[str, str], set[int]] = {}
        self._opened: Counter[tuple[str, str]] = Counter()
        self._kept: dict[tuple[str, str, str, int], int] = {}
        self._jobs = scenario.traffic_jobs

    def send_like(self, name: str, other: str) -> None:
        """Give a job the class, network and transport of another."""
        self._jobs[name] = self._jobs[other]

    def keep(self, name: str, src: str, dst: str, channel: int = 0) -> int:
        """Like `connect`, but only once for each channel."""
        if (key := (name, src, dst, channel)) not in self._kept:
            self._kept[key] = self.connect(name, src, dst)
        return self._kept[key]

    def server(self, host: str) -> str:
        """Return the first host of the server that holds this one."""
        if not (nics := self._fabric.nics_of(host, NVLINK)):
            return host
        inside = map(self._fabric.peer, self._fabric.ports_of[self._fabric.peer(nics[0]).node])
        return next(port.node for port in inside if port.is_nic)

    def connect(
        self,
        name: str,
        src: str,
        dst: str,
        via: str | None = None,
        traffic_class: str = "",
        most_rate: float | None = None,
    ) -> int:
        """Return the first of the queue pairs that carry what `src` sends to `dst`."""
        scenario, first = self._scenario, len(self.connections)
        job = self._jobs[name]
        transport = wire.TRANSPORTS[scenario.transport(job)]
        if transport.needs_kernel and first >= MAX_WITH_SOCKETS:
            raise BadInput(
                f"a scenario with {transport.title} holds at most {MAX_WITH_SOCKETS:,} connections"
            )
        network = job.network
        if not via and self.is_inside_server(job, src, dst):
            network = NVLINK
        is_bulk = transport.is_rdma and network != NVLINK and job.traits.is_bulk
        stripes = scenario.nic.queue_pairs if is_bulk else 1
        for stripe in range(stripes):
            self.connections.append(
                Connection(
                    id=len(self.connections),
                    job=name,
                    src=src,
                    dst=dst,
                    network=network,
                    traffic_class=traffic_class or job.traffic_class,
                    src_port=self._source_port(name, src, dst),
                    payload=scenario.payload(transport.name, network),
                    via=via,
                    transport=transport.name,
                    most_rate=most_rate,
                    lane=self._lane(src, dst, network, transport.is_rdma),
                    stripes=0 if stripe else stripes,
                )
            )
        return first

    def is_inside_server(self, job: TrafficJob, src: str, dst: str) -> bool:
        """Whether the job's traffic between the two takes NVLink."""
        may = job.network == MAIN_NETWORK and self._scenario.is_rdma(job)
        return may and self._reaches(src, dst, NVLINK, 0)

    def _reaches(self, src: str, dst: str, network: str, lane: int) -> bool:
        fabric = self._fabric
        if not (fabric.nics_of(src, network) and fabric.nics_of(dst, network)):
            return False
        start, end = fabric.nic(src, network, lane), fabric.nic(dst, network, lane)
        return start != end and self._paths.connects(start, end)

    def _lane(self, src: str, dst: str, network: str, takes_turns: bool) -> int:
        """A host with several NICs in a network uses them in turn. Its kernel uses the first."""
        for host in (src, dst):
            if not self._fabric.nics_of(host, network):
                raise BadInput(f"{host} is not on the network {network}")
        if self._fabric.nic(src, network) == self._fabric.nic(dst, network):
            raise BadInput(
                f"{src} and {dst} share their NIC on {network}, so no packet would leave"
            )
        lane = self._opened[src, network] * takes_turns
        self._opened[src, network] += 1
        if not self._reaches(src, dst, network, lane):
            raise BadInput(f"no path leads from {src} to {dst} on the network {network}")
        return lane

    def _source_port(self, name: str, src: str, dst: str) -> int:
        taken = self._ports_taken.setdefault((src, dst), set())
        if len(taken) >= len(_SOURCE_PORTS) // 2:
            raise BadInput(f"more than {len(taken)} connections from {src} to {dst}")
        # Seeded by name, so that a job hashes alike in variants that differ in their other jobs.
        draws = random.Random(f"{self._scenario.seed} {name} {src} {dst} {len(taken)}")
        while (port := draws.choice(_SOURCE_PORTS)) in taken:
            pass
        taken.add(port)
        return port
