"""A whole scenario: one variant, with every default filled in."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from emulab import shipped, wire
from emulab.errors import suggest
from emulab.quantities import (
    ANY_CASE,
    AUTO,
    Section,
    Size,
    count,
)
from emulab.scenario.fabric import (
    Automatic,
    Capture,
    LeafSpine,
    Network,
    Nic,
    Switch,
    Tcp,
    TrafficClass,
    as_flag,
    merge_classes,
)
from emulab.scenario.fields import MAIN_NETWORK
from emulab.scenario.jobs import CommandJob, Job, TrafficJob
from emulab.scenario.laws import LawChoice
from emulab.units import show_size

FORMAT = 1
LONGEST_TRAIN_BYTES = 2**16
MOST_NETWORKS = 15
MOST_SEED = 2**32 - 1


def _train(size: int) -> int:
    if size > LONGEST_TRAIN_BYTES:
        raise ValueError(f"must be at most 64KiB, not {show_size(size)}")
    return size


def _off_is_zero(value: object) -> object:
    return 0 if as_flag(value) is False else value


class Clock(Automatic):
    dilation: Annotated[Annotated[int, count(1, 1_000_000)] | None, AUTO] = None
    train: Annotated[Size, BeforeValidator(_off_is_zero), AfterValidator(_train)] = 0


def _known_app(app: str) -> str:
    if app.endswith(".py"):
        if not Path(app).is_file():
            raise ValueError(f"there is no file {app}")
    elif app not in shipped.controllers():
        raise ValueError(f"there is no shipped app {app}; {suggest(app, shipped.controllers())}")
    return app


class Controller(Section):
    apps: list[Annotated[str, AfterValidator(_known_app)]] = Field(default=["routing", "qos"])
    load_balancing: Annotated[Literal["ecmp", "pinned"], ANY_CASE] = "ecmp"

    @property
    def is_shipped(self) -> bool:
        return all(app in shipped.controllers() for app in self.apps)

    def app_files(self) -> list[Path]:
        return [shipped.controllers().get(app, Path(app)) for app in self.apps]


def _network_name(name: str) -> str:
    if name == MAIN_NETWORK:
        raise ValueError(f"{name} is the network that `topology` describes; choose another name")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise ValueError("a network's name holds small letters, digits and _, and a letter first")
    return name


def _known_format(number: int) -> int:
    if number != FORMAT:
        raise ValueError(f"this release reads format {FORMAT}, not {number}; upgrade emulab")
    return number


class Scenario(Section):
    format: Annotated[int, AfterValidator(_known_format)] = FORMAT
    name: str
    description: str = ""
    seed: Annotated[int, count(0, MOST_SEED)] = 1
    seeds: Annotated[int, count(1, 100)] = 1
    topology: LeafSpine
    networks: dict[Annotated[str, AfterValidator(_network_name)], Network] = Field(
        default={}, max_length=MOST_NETWORKS
    )
    switch: Switch = Switch()
    classes: Annotated[dict[str, TrafficClass], BeforeValidator(merge_classes)] = Field(
        default={}, validate_default=True
    )
    nic: Nic = Nic()
    tcp: Tcp = Tcp()
    capture: list[Capture] = []
    controller: Controller = Controller()
    datapath: Annotated[Literal["cache", "ovs"], ANY_CASE] = "cache"
    clock: Clock = Clock()
    jobs: dict[str, Job] = {}

    @property
    def topologies(self) -> dict[str, LeafSpine]:
        """Every network's topology, the main one first."""
        return {MAIN_NETWORK: self.topology} | {n: v.topology for n, v in self.networks.items()}

    @property
    def traffic_jobs(self) -> dict[str, TrafficJob]:
        return {name: job for name, job in self.jobs.items() if not isinstance(job, CommandJob)}

    @property
    def has_commands(self) -> bool:
        return len(self.traffic_jobs) < len(self.jobs)

    @property
    def largest_frame(self) -> int:
        return max(wire.largest_frame(self.nic.payload), self.tcp.mtu + wire.ETHERNET_HEADER)

    @property
    def train_packets(self) -> int:
        """The most RoCE packets that travel as one frame."""
        return max(wire.train_packets(self.clock.train, self.nic.payload), 1)

    @property
    def largest_train(self) -> int:
        """The largest frame that the lab carries, which may stand for several."""
        return max(self.largest_frame, wire.train_frame(self.train_packets, self.nic.payload))

    def payload(self, transport: str) -> int:
        """Return the data bytes in a full packet."""
        return self.nic.payload if transport == "roce" else self.tcp.mtu - wire.TCP_HEADERS

    def congestion_control(self, traffic_class: str) -> LawChoice:
        return self.classes[traffic_class].congestion_control or self.nic.congestion_control

    def settings(self) -> dict[str, Any]:
        """Return every effective setting, in a form that loads as the same scenario."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)
