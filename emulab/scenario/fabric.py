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

from emulab.scenario.fields import (
    ANY_CASE,
    AUTO,
    Bytes,
    Period,
    Rate,
    Section,
    Size,
    Time,
    count,
    share,
)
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


class LeafSpine(Section):
    kind: Annotated[Literal["leaf-spine"], ANY_CASE] = "leaf-spine"
    leaves: Annotated[int, count(1, 512)]
    spines: Annotated[int, count(0, 128)]
    hosts_per_leaf: Annotated[int, count(1, 1024)]
    link: Link = Link()
    given_uplink: Link = Field(Link(), alias="uplink")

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


class NoControl(Section):
    name: Literal["none"]


class Dcqcn(Automatic):
    """The parameters that the HPCC paper's simulator uses. Automatic rates scale with the NIC's."""

    name: Literal["dcqcn"] = "dcqcn"
    alpha_period: Period = 1e-6
    decrease_period: Period = 4e-6
    increase_period: Period = 300e-6
    g: Annotated[float, share(1e-6, 1)] = 1 / 256
    fast_recovery_steps: Annotated[int, count(0, 1000)] = 1
    additive_increase: Annotated[Rate | None, AUTO] = None
    hyper_increase: Annotated[Rate | None, AUTO] = None
    min_rate: Annotated[Rate | None, AUTO] = None
    cnp_gap: Time = 0.0


def _name_the_law(value: object) -> object:
    settings = {"name": value} if isinstance(value, str) else value
    if isinstance(settings, dict):
        return {**settings, "name": str(settings.get("name", "dcqcn")).lower()}
    return settings


CongestionControl = Annotated[
    Annotated[NoControl | Dcqcn, Field(discriminator="name")], BeforeValidator(_name_the_law)
]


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
    congestion_control: CongestionControl | None = None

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
    congestion_control: CongestionControl = Dcqcn()
