"""The sections of a scenario that describe switches, NICs and their settings."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    ValidationError,
    model_serializer,
    model_validator,
)

from emulab.quantities import (
    ANY_CASE,
    AUTO,
    Bytes,
    Period,
    Section,
    Size,
    Time,
    count,
    share,
)
from emulab.scenario.laws import LawChoice
from emulab.scenario.networks import Mtu
from emulab.scenario.topologies import Ends, LinkRate
from emulab.units import show_size


class Automatic(Section):
    """A section whose fields are None where the file says `auto`."""

    @model_serializer(mode="wrap")
    def _spell_auto(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        unset = {name: "auto" for name, value in self if value is None}
        return {**dump(self), **unset}


def _off_is_no_time(value: object) -> object:
    return "0us" if as_flag(value) is False else value


class Switch(Automatic):
    buffer: Bytes = 32 * 2**20
    lossy_alpha: Annotated[float, share(1 / 1024, 64)] = 1 / 8
    pfc_alpha: Annotated[float, share(1 / 1024, 64)] = 1 / 8
    headroom: Annotated[Size | None, AUTO] = None
    lossy_limit: Annotated[Bytes | None, AUTO] = None
    latency: Time = 0.0
    backplane: Annotated[LinkRate | None, AUTO] = None
    watchdog: Annotated[Time, BeforeValidator(_off_is_no_time)] = 0.0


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
    for name in given:
        if name not in DEFAULT_CLASSES and name.lower() in DEFAULT_CLASSES:
            raise ValueError(f"write {name} as {name.lower()}, or give a new class another name")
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
    queue_pairs: Annotated[int, count(1, 128)] = 1
    recovery: Annotated[
        Literal["auto", "go-back-n", "selective-repeat", "out-of-order"], ANY_CASE
    ] = "auto"
    congestion_control: LawChoice = LawChoice()


class Tcp(Section):
    """The hosts' own network stacks."""

    mtu: Mtu = 1500
    min_timeout: Period = 5e-3
    congestion_control: Annotated[Literal["reno", "cubic", "dctcp", "bbr"], ANY_CASE] = "reno"


class Capture(Section):
    link: Ends
    packets: Annotated[int, count(1, 200_000)] = 20_000
