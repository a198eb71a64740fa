"""What a scenario can break, and when."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from emulab.quantities import Period, Section, Share, Time, count
from emulab.scenario.fields import MAIN_NETWORK, ClassName, Host, NetworkName, kind_in_any_case
from emulab.scenario.topologies import Ends, LinkRate, Node


class OnLinks(Section):
    """It acts on the links between two nodes, on one of those, or on all links of a switch."""

    at: Time
    link: Ends | None = None
    member: Annotated[int, count(0, 1000)] | None = None
    switch: Node | None = None

    @model_validator(mode="after")
    def _one_place(self) -> "OnLinks":
        if (self.link is None) == (self.switch is None):
            raise ValueError("give either link or switch")
        if self.switch and self.member is not None:
            raise ValueError("member picks one of the parallel links that link names")
        return self


class Up(OnLinks):
    kind: Literal["up"]


class Down(OnLinks):
    kind: Literal["down"]
    duration: Period | None = None


class Flap(OnLinks):
    kind: Literal["flap"]
    duration: Period
    every: Period
    count: Annotated[int, count(1, 1000)]

    @model_validator(mode="after")
    def _comes_up(self) -> "Flap":
        if self.duration >= self.every:
            raise ValueError("duration must be shorter than every, or the link never comes up")
        return self


class Slow(OnLinks):
    kind: Literal["slow"]
    rate: LinkRate
    duration: Period | None = None


class Loss(OnLinks):
    kind: Literal["loss"]
    loss: Share
    duration: Period | None = None


class PauseStorm(Section):
    kind: Literal["pause-storm"]
    at: Time
    host: Host
    network: NetworkName = MAIN_NETWORK
    traffic_class: ClassName = Field("rdma", alias="class")
    duration: Period | None = None


Event = Annotated[
    Annotated[Down | Up | Flap | Slow | Loss | PauseStorm, Field(discriminator="kind")],
    BeforeValidator(kind_in_any_case),
]
