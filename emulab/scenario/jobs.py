"""The kinds of job that a scenario can hold."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from emulab import units
from emulab.quantities import (
    ANY_CASE,
    AUTO,
    Bytes,
    Period,
    Rate,
    Section,
    Time,
    count,
    share,
)
from emulab.scenario.fields import (
    MAIN_NETWORK,
    ClassName,
    Host,
    Hosts,
    JobName,
    NetworkName,
    kind_in_any_case,
)

MOST_ROUNDS = 1_000_000
Ranks = Annotated[Hosts, Field(min_length=2)]
Rounds = Annotated[int, count(1, MOST_ROUNDS)]


class JobBase(Section):
    traffic_class: ClassName = Field("rdma", alias="class")
    network: NetworkName = MAIN_NETWORK
    transport: Annotated[Literal["roce", "tcp"], ANY_CASE] = "roce"


class Pair(Section):
    src: Host
    dst: Host
    start: Time = 0.0

    @model_validator(mode="after")
    def _leaves_its_host(self) -> "Pair":
        if self.src == self.dst:
            raise ValueError(f"src and dst are both {self.src}")
        return self


class Flow(Pair):
    size: Bytes
    via: Annotated[str, ANY_CASE] | None = None


class FlowsJob(JobBase):
    kind: Literal["flows"]
    flows: Annotated[list[Flow], Field(min_length=1)] | None = None
    file: str | None = None
    dialect: Annotated[Literal["hpcc", "conweave", "ns3-rdma"], ANY_CASE] | None = None
    sizes: str | None = None
    load: Annotated[float, share(1e-6, 1)] | None = None
    duration: Period | None = None
    hosts: Ranks | None = None

    @model_validator(mode="after")
    def _one_source(self) -> "FlowsJob":
        if [self.flows, self.file, self.sizes].count(None) != 2:
            raise ValueError("give one of flows, file and sizes")
        if self.dialect and not self.file:
            raise ValueError("dialect goes with file")
        if self.sizes and not (self.load and self.duration):
            raise ValueError("sizes needs a load and a duration")
        if not self.sizes and (self.load or self.duration or self.hosts):
            raise ValueError("load, duration and hosts go with sizes")
        return self


class Communicating(JobBase):
    """A job whose ranks run collectives."""

    algorithm: Annotated[Literal["ring", "tree", "halving-doubling", "hierarchical"], ANY_CASE] = (
        "ring"
    )
    channels: Annotated[int, count(1, 64)] = 1
    chunk: Annotated[Bytes | None, AUTO] = None


def _listed(sizes: object) -> object:
    """Read {from, to, factor} as the list that it stands for."""
    if not isinstance(sizes, dict):
        return sizes
    if not {"from", "to"} <= sizes.keys() <= {"from", "to", "factor"}:
        raise ValueError("must be a list, or have the keys from, to and factor")
    least, most = (units.parse_size(sizes[key]) for key in ("from", "to"))
    if (factor := units.parse_count(sizes.get("factor", 2))) < 2 or not 0 < least <= most:
        raise ValueError("from must not be above to or 0, and factor must be at least 2")
    return [size for step in range(64) if (size := least * factor**step) <= most]


class CollectiveJob(Communicating):
    kind: Literal["collective"]
    op: Annotated[
        Literal["allreduce", "allgather", "reducescatter", "broadcast", "alltoall", "sendrecv"],
        ANY_CASE,
    ] = "allreduce"
    hosts: Ranks
    size: Bytes | None = None
    sizes: (
        Annotated[list[Bytes], Field(min_length=1, max_length=64), BeforeValidator(_listed)] | None
    ) = None
    repeat: Rounds = 1
    start: Time = 0.0

    @model_validator(mode="after")
    def _one_size(self) -> "CollectiveJob":
        if (self.size is None) == (self.sizes is None):
            raise ValueError("give either size or sizes")
        if self.op != "allreduce" and self.algorithm != "ring":
            raise ValueError("only allreduce has a choice of algorithm")
        return self


class TrainingJob(Communicating):
    kind: Literal["training"]
    hosts: Ranks
    steps: Rounds
    compute: Time
    gradients: Bytes
    bucket: Bytes = 25 * 2**20  # PyTorch DDP's default
    backward: Annotated[float, share()] = 2 / 3
    start: Time = 0.0


class ReplayJob(Communicating):
    kind: Literal["replay"]
    trace: str
    hosts: Ranks
    steps: Rounds | None = None
    start: Time = 0.0


@dataclass(frozen=True)
class Interval:
    """A count of steps or a time; the other is 0."""

    steps: int = 0
    seconds: float = 0.0


def _read_interval(value: object) -> Interval:
    if str(value).strip()[-1:].isalpha():
        interval = Interval(seconds=units.parse_time(value))
    else:
        interval = Interval(steps=units.parse_count(value))
    if interval == Interval():
        raise ValueError("must be more than 0")
    return interval


Every = Annotated[
    Interval,
    PlainValidator(_read_interval),
    PlainSerializer(lambda every: every.steps or units.write_time(every.seconds)),
]


class CheckpointJob(JobBase):
    kind: Literal["checkpoint"]
    traffic_class: ClassName = Field("storage", alias="class")
    of: JobName
    targets: Annotated[Hosts, Field(min_length=1)]
    size_per_rank: Bytes
    at_step: Annotated[int, count(0, MOST_ROUNDS)] | None = None
    every: Every | None = None
    delay: Time = 0.0
    mode: Annotated[Literal["background", "blocking"], ANY_CASE] = "background"

    @model_validator(mode="after")
    def _one_schedule(self) -> "CheckpointJob":
        if (self.at_step is None) == (self.every is None):
            raise ValueError("give either at_step or every")
        return self


class IncastJob(JobBase):
    kind: Literal["incast"]
    sources: Annotated[Hosts, Field(min_length=1)]
    target: Host
    size: Bytes
    repeat: Rounds = 1
    warm_up: Annotated[int, count(0, MOST_ROUNDS)] = 0
    start: Time = 0.0

    @model_validator(mode="after")
    def _apart(self) -> "IncastJob":
        if self.target in self.sources:
            raise ValueError(f"{self.target} is both the target and a source")
        return self


class ProbeJob(JobBase, Pair):
    kind: Literal["probe"]
    size: Bytes = 64
    every: Time = 10e-6
    count: Rounds = 100


class BackgroundJob(JobBase, Pair):
    kind: Literal["background"]
    traffic_class: ClassName = Field("default", alias="class")
    rate: Rate
    duration: Period | None = None  # or until the other jobs have ended


class CommandJob(Section):
    kind: Literal["command"]
    host: Host
    run: Annotated[str, Field(min_length=1)]
    start: Time = 0.0
    daemon: bool = False
    wall_timeout: Period = 600.0


SteppedJob = CollectiveJob | TrainingJob | ReplayJob
TrafficJob = FlowsJob | SteppedJob | CheckpointJob | IncastJob | ProbeJob | BackgroundJob
Job = Annotated[
    Annotated[TrafficJob | CommandJob, Field(discriminator="kind")],
    BeforeValidator(kind_in_any_case),
]
