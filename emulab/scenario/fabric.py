"""The sections of a scenario that describe the hardware and its settings."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from emulab.quantities import (
    ANY_CASE,
    AUTO,
    Bytes,
    Period,
    Rate,
    Section,
    Share,
    Size,
    Time,
    count,
    share,
)
from emulab.scenario.laws import LawChoice
from emulab.units import show_size

MOST_HOSTS = 4000  # a network has a /20 of addresses
SLOWEST_LINK = 1e8


class Automatic(Section):
    """A section whose fields are None where the file says `auto`."""

    @model_serializer(mode="wrap")
    def _spell_auto(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        unset = {name: "auto" for name, value in self if value is None}
        return {**dump(self), **unset}


def _fast_enough(rate: float) -> float:
    if rate < SLOWEST_LINK:
        raise ValueError("must be at least 100Mbps")
    return rate


class Link(Section):
    rate: Annotated[Rate, AfterValidator(_fast_enough)] = 100e9
    delay: Time = 1e-6
    jitter: Time = 0.0
    loss: Share = 0.0
    extra_delay: Time = 0.0


# The eBPF switch has room for eight in all.
_Chosen = Annotated[list[Annotated[int, count(1, 10**12)]], Field(max_length=4)]


class LinkChange(Section):
    """What sets one link apart from the others of its tier."""

    between: Annotated[list[Annotated[str, ANY_CASE]], Field(min_length=2, max_length=2)]
    delay: Time | None = None
    jitter: Time | None = None
    loss: Share | None = None
    extra_delay: Time | None = None
    # Counted from 1, among those that the first end sends to the second.
    lose_data: _Chosen = []
    lose_acks: _Chosen = []


class LeafSpine(Section):
    kind: Annotated[Literal["leaf-spine"], ANY_CASE] = "leaf-spine"
    leaves: Annotated[int, count(1, 512)]
    spines: Annotated[int, count(0, 128)]
    hosts_per_leaf: Annotated[int, count(1, 1024)]
    link: Link = Link()
    given_uplink: Link = Field(Link(), alias="uplink")
    links: list[LinkChange] = []

    @model_validator(mode="after")
    def _connected(self) -> "LeafSpine":
        if self.leaves > 1 and not self.spines:
            raise ValueError(f"{self.leaves} leaves need at least one spine between them")
        if not 2 <= self.hosts <= MOST_HOSTS:
            raise ValueError(f"a topology has 2 to {MOST_HOSTS} hosts, not {self.hosts}")
        return self

    @model_serializer(mode="wrap")
    def _spell_uplink(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {**dump(self), "uplink": self.uplink.model_dump()}

    @property
    def hosts(self) -> int:
        return self.leaves * self.hosts_per_leaf

    @property
    def uplink(self) -> Link:
        given = self.given_uplink
        return self.link.model_copy(update={k: getattr(given, k) for k in given.model_fields_set})


def _seats_every_host(topology: LeafSpine, info: ValidationInfo) -> LeafSpine:
    if info.context and topology.hosts < (hosts := info.context.hosts or 0):
        raise ValueError(f"has ports for {topology.hosts} hosts, and each of the {hosts} needs one")
    return topology


class Network(Section):
    """A further fabric, with its own switches and its own NIC in every host."""

    topology: Annotated[LeafSpine, AfterValidator(_seats_every_host)]


class Switch(Automatic):
    buffer: Bytes = 32 * 2**20
    lossy_alpha: Annotated[float, share(1 / 1024, 64)] = 1 / 8
    pfc_alpha: Annotated[float, share(1 / 1024, 64)] = 1 / 8
    headroom: Annotated[Size | None, AUTO] = None
    lossy_limit: Annotated[Bytes | None, AUTO] = None
    latency: Time = 0.0


class Ecn(Automatic):
    kmin: Annotated[Size | None, AUTO] = None
    kmax: Annotated[Size | None, AUTO] = None
    pmax: Annotated[float, share()] = 0.2

    @model_validator(mode="after")
    def _ordered(self) -> "Ecn":
        if self.kmin is not None and self.kmax is not None and self.kmin >= self.kmax:
            raise ValueError(
                f"kmin ({show_size(self.kmin)}) must be below kmax ({show_size(self.kmax)})"
            )
        return self

    def thresholds(self, port_rate: float) -> tuple[int, int]:
        """Return kmin and kmax. The defaults are 100 and 400 kB for each 25 Gb/s."""
        scale = port_rate / 25e9
        return (
            round(100e3 * scale) if self.kmin is None else self.kmin,
            round(400e3 * scale) if self.kmax is None else self.kmax,
        )


def as_flag(value: object) -> bool | None:
    """Return what `value` means as true or false, or None if it is something else."""
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        return None


def _switch_ecn(value: object) -> object:
    flag = as_flag(value)
    if flag is None and not isinstance(value, dict):
        raise ValueError("must be false, true, or keys such as {kmin: 400kB, kmax: 1600kB}")
    return value if flag is None else {} if flag else None


class TrafficClass(Section):
    dscp: Annotated[int, count(0, 63)]
    pfc_priority: Annotated[int, count(0, 7)]
    weight: Annotated[int, count(1, 1000)] = 10
    strict: bool = False
    pfc: bool = False
    ecn: Annotated[Ecn | None, BeforeValidator(_switch_ecn)] = None
    congestion_control: LawChoice | None = None

    @model_validator(mode="after")
    def _one_discipline(self) -> "TrafficClass":
        if self.strict and "weight" in self.model_fields_set:
            raise ValueError("a strict class has no weight; remove one of the two")
        return self

    @model_serializer(mode="wrap")
    def _spell_out(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        settings = {"ecn": False, **dump(self)}
        if self.strict:
            del settings["weight"]
        return settings


DEFAULT_CLASSES: dict[str, dict[str, Any]] = {
    "rdma": {"dscp": 26, "pfc_priority": 3, "weight": 50, "pfc": True, "ecn": {}},
    "storage": {"dscp": 34, "pfc_priority": 4, "weight": 40, "pfc": True, "ecn": {}},
    "control": {"dscp": 48, "pfc_priority": 6, "strict": True},
    "default": {"dscp": 0, "pfc_priority": 0, "weight": 10},
}


def merge_classes(given: object) -> object:
    """Lay the user's classes over the default ones, key by key."""
    if not isinstance(given, dict):
        return given
    merged = {**DEFAULT_CLASSES, **given}
    for name, defaults in DEFAULT_CLASSES.items():
        own = given.get(name)
        if isinstance(own, dict):
            # The user's choice of weight or strict displaces the default's other one.
            displaced = "weight" if as_flag(own.get("strict")) else "strict" * ("weight" in own)
            merged[name] = {k: v for k, v in defaults.items() if k != displaced} | own
    return merged


def _payload(size: int) -> int:
    if not 256 <= size <= 4096 or size % 4:
        raise ValueError(f"must be a multiple of 4 from 256 to 4096 bytes, not {size}")
    return size


class Nic(Section):
    payload: Annotated[Size, AfterValidator(_payload)] = 4096
    timeout: Period = 67e-3
    retries: Annotated[int, count(0, 1000)] = 7
    ack_every: Annotated[int, count(1, 4096)] = 16
    recovery: Annotated[Literal["go-back-n", "selective-repeat"], ANY_CASE] = "go-back-n"
    congestion_control: LawChoice = LawChoice()


def _mtu(size: int) -> int:
    if not 576 <= size <= 9000:
        raise ValueError(f"must be from 576 to 9000 bytes, not {size}")
    return size


class Tcp(Section):
    """The hosts' own network stacks."""

    mtu: Annotated[Size, AfterValidator(_mtu)] = 1500
    min_timeout: Period = 5e-3
    congestion_control: Annotated[Literal["reno", "cubic", "dctcp", "bbr"], ANY_CASE] = "reno"


class Capture(Section):
    link: Annotated[list[Annotated[str, ANY_CASE]], Field(min_length=2, max_length=2)]
    packets: Annotated[int, count(1, 200_000)] = 20_000
