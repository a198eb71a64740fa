"""The kinds of job that a scenario can hold."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from emulab import units
from emulab.scenario.fields import (
    ANY_CASE,
    MAIN_NETWORK,
    Bytes,
    ClassName,
    Host,
    Hosts,
    JobName,
    NetworkName,
    Section,
    Time,
    count,
    lower,
    share,
)

MOST_ROUNDS = 1_000_000
Ranks = Annotated[Hosts, Field(min_length=2)]
Rounds = Annotated[int, count(1, MOST_ROUNDS)]


class JobBase(Section):
    traffic_class: ClassName = Field("rdma", alias="class")
    network: NetworkName = MAIN_NETWORK


class Flow(Section):
    src: Host
    dst: Host
    size: Bytes
    start: Time = 0.0
    via: Annotated[str, ANY_CASE] | None = None

    @model_validator(mode="after")
    def _leaves_its_host(self) -> "Flow":
        if self.src == self.dst:
            raise ValueError(f"src and dst are both {self.src}")
        return self


class FlowsJob(JobBase):
    kind: Literal["flows"]
    flows: Annotated[list[Flow], Field(min_length=1)]


class CollectiveJob(JobBase):
    kind: Literal["collective"]
    op: Annotated[Literal["allreduce"], ANY_CASE] = "allreduce"
    algorithm: Annotated[Literal["ring"], ANY_CASE] = "ring"
    hosts: Ranks
    size: Bytes
    repeat: Rounds = 1
    start: Time = 0.0


class TrainingJob(JobBase):
    kind: Literal["training"]
    hosts: Ranks
    steps: Rounds
    compute: Time
    gradients: Bytes
    bucket: Bytes = 25 * 2**20  # PyTorch DDP's default
    backward: Annotated[float, share()] = 2 / 3
    start: Time = 0.0


class ReplayJob(JobBase):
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


def _kind_in_any_case(job: object) -> object:
    return {**job, "kind": lower(job["kind"])} if isinstance(job, dict) and "kind" in job else job


SteppedJob = CollectiveJob | TrainingJob | ReplayJob
Job = Annotated[
    Annotated[FlowsJob | SteppedJob | CheckpointJob, Field(discriminator="kind")],
    BeforeValidator(_kind_in_any_case),
]
