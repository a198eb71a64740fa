"""The kinds of value that a scenario holds."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    ValidationInfo,
)

from emulab import units
from emulab.errors import suggest

MAIN_NETWORK = "compute"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


@dataclass(frozen=True)
class Names:
    """What a scenario defines. Read ahead of validation, so that one fault hides no other."""

    hosts: int | None  # None if the topology itself is wrong
    classes: Collection[str]
    networks: Collection[str]
    jobs: Collection[str]


def _within(
    parse: Callable[[object], float], write: Callable[[Any], object], least: float, most: float
) -> BeforeValidator:
    def read(value: object) -> float:
        number = parse(value)
        if number < least:
            raise ValueError(f"must be at least {write(least)}, not {value}")
        if number > most:
            raise ValueError(f"must be at most {write(most)}, not {value}")
        return number

    return BeforeValidator(read)


def count(least: int, most: int) -> BeforeValidator:
    return _within(units.parse_count, str, least, most)


def share(least: float = 0, most: float = 1) -> BeforeValidator:
    return _within(units.parse_share, str, least, most)


def lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def is_auto(value: object) -> bool:
    return lower(value) == "auto"


ANY_CASE = BeforeValidator(lower)
# In `Annotated[T | None, AUTO]`, None is spelled "auto".
AUTO = BeforeValidator(lambda value: None if is_auto(value) else value)

_LONGEST_TIME = 10**5
Size = Annotated[
    int, _within(units.parse_size, units.write_size, 0, 10**13), PlainSerializer(units.write_size)
]
Bytes = Annotated[
    int, _within(units.parse_size, units.write_size, 1, 10**13), PlainSerializer(units.write_size)
]
Rate = Annotated[
    float,
    _within(units.parse_rate, units.write_rate, 1e3, 3.2e12),
    PlainSerializer(units.write_rate),
]
Time = Annotated[
    float,
    _within(units.parse_time, units.write_time, 0, _LONGEST_TIME),
    PlainSerializer(units.write_time),
]
Period = Annotated[
    float,
    _within(units.parse_time, units.write_time, 1e-7, _LONGEST_TIME),
    PlainSerializer(units.write_time),
]


def _known_host(name: str, info: ValidationInfo) -> str:
    name = name.lower()
    hosts = info.context.hosts if info.context else None
    match = re.fullmatch(r"h(0|[1-9][0-9]{0,8})", name)
    if not match or (hosts is not None and int(match[1]) >= hosts):
        known = f"this topology has h0 to h{hosts - 1}" if hosts else "hosts are h0, h1, ..."
        raise ValueError(f"there is no host {name}; {known}")
    return name


def _distinct(hosts: list[str]) -> list[str]:
    if len(set(hosts)) < len(hosts):
        raise ValueError(f"{next(h for h in hosts if hosts.count(h) > 1)} is listed twice")
    return hosts


def _defined(noun: str, plural: str) -> AfterValidator:
    def check(name: str, info: ValidationInfo) -> str:
        if info.context and name not in (known := getattr(info.context, plural)):
            raise ValueError(f"there is no {noun} {name}; {suggest(name, known)}")
        return name

    return AfterValidator(check)


Host = Annotated[str, AfterValidator(_known_host)]
Hosts = Annotated[list[Host], AfterValidator(_distinct)]
ClassName = Annotated[str, _defined("class", "classes")]
NetworkName = Annotated[str, _defined("network", "networks")]
JobName = Annotated[str, _defined("job", "jobs")]
