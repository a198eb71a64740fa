"""What a job is to the lab: rounds, each a graph of waits and sends."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from emulab import wire
from emulab.scenario.jobs import Interval
from emulab.topology.fabric import Fabric, Port


@dataclass(frozen=True)
class Connection:
    """One queue pair or TCP connection. Its messages arrive in the order of their posting."""

    id: int
    job: str
    src: str
    dst: str
    network: str
    traffic_class: str
    src_port: int  # all that ECMP can tell two queue pairs of the same hosts apart by
    payload: int  # the data bytes in a full packet
    via: str | None = None
    transport: str = "roce"
    most_rate: float | None = None  # of payload
    lane: int = 0  # picks the NIC, where a host has several in the network
    stripes: int = 1  # it shares each send with the connections after it, which have 0 here

    def ends(self, fabric: Fabric) -> tuple[Port, Port]:
        src, dst = (fabric.nic(host, self.network, self.lane) for host in (self.src, self.dst))
        return src, dst

    def split(self, size: int) -> Iterator[tuple[int, int]]:
        """Yield each stripe that takes part in a send, and its bytes. They take whole packets."""
        packets = wire.packets_in(size, self.payload)
        parts = min(self.stripes, packets)
        for part in range(parts):
            first, end = (packets * n // parts * self.payload for n in (part, part + 1))
            yield self.id + part, min(end, size) - first


class Flow(NamedTuple):
    src: str
    dst: str
    size: int
    start: float
    traffic_class: str
    via: str | None = None


class Op(NamedTuple):
    """A wait, or with a connection a send, which ends when the receiver has the last byte."""

    after: tuple[int, ...]
    seconds: float = 0.0
    connection: int | None = None
    size: int = 0
    program: str | None = None  # the command job whose program this runs, in place of either


@dataclass(frozen=True)
class Measure:
    """A time to report: from the end of one operation to the end of another."""

    kind: str  # "flow", or a collective's name
    start: int
    end: int
    size: int


@dataclass
class Graph:
    """Operations are numbered as they are added, and wait only for earlier ones."""

    ops: list[Op] = field(default_factory=list)
    measures: list[Measure] = field(default_factory=list)
    compute_seconds: float = 0.0
    bytes: int = 0

    def wait(self, seconds: float, after: Iterable[int] = ()) -> int:
        self.ops.append(Op(tuple(after), seconds))
        return len(self.ops) - 1

    def compute(self, seconds: float, after: Iterable[int] = ()) -> int:
        self.compute_seconds += seconds
        return self.wait(seconds, after)

    def join(self, after: Iterable[int]) -> int:
        return self.wait(0.0, after)

    def run(self, job: str) -> int:
        self.ops.append(Op((), program=job))
        return len(self.ops) - 1

    def send(self, connection: int, size: int, after: Iterable[int]) -> int:
        self.bytes += size
        self.ops.append(Op(tuple(after), 0.0, connection, size))
        return len(self.ops) - 1


@dataclass(frozen=True)
class Trigger:
    """Starts a round of a job between two steps of the job `of`."""

    of: str
    at_step: int | None
    every: Interval | None
    blocking: bool

    def is_due(self, steps_done: int, seconds_since_last: float) -> bool:
        if self.every is None:
            return steps_done == self.at_step
        if self.every.steps:
            return steps_done > 0 and steps_done % self.every.steps == 0
        return seconds_since_last >= self.every.seconds


@dataclass(frozen=True)
class Job:
    name: str
    kind: str
    hosts: tuple[str, ...]
    graphs: tuple[Graph, ...]  # taken in turn; a round starts when the one before has ended
    rounds: int = 0  # unused with a trigger
    start: float = 0.0
    trigger: Trigger | None = None
    warm_up: int = 0  # of the rounds, those whose times are not reported
    endless: bool = False  # it ends with the run, which does not wait for it
    flows: tuple[tuple[Flow, int], ...] = ()  # each with its connection

    def graph(self, round_index: int) -> Graph:
        return self.graphs[round_index % len(self.graphs)]
