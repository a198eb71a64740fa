"""The kinds of value that a scenario holds."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated

from pydantic import (
    AfterValidator,
    ValidationInfo,
)

from emulab.errors import spelled_as, suggest
from emulab.quantities import Also, lower

MAIN_NETWORK = "compute"
NVLINK = "nvlink"  # the network inside servers


@dataclass(frozen=True)
class Names:
    """What a scenario defines. Read ahead of validation, so that one fault hides no other."""

    hosts: int | None  # None if the topology itself is wrong
    classes: Collection[str]
    networks: Collection[str]
    jobs: Collection[str]


def known_host(name: str, info: ValidationInfo) -> str:
    name = name.lower()
    hosts = info.context.hosts if info.context else None
    match = re.fullmatch(r"h(0|[1-9][0-9]{0,8})", name)
    if not match or (hosts is not None and int(match[1]) >= hosts):
        known = f"this topology has h0 to h{hosts - 1}" if hosts else "hosts are h0, h1, ..."
        raise ValueError(f"there is no host {name}; {known}")
    return name


def _distinct(hosts: list[str]) -> list[str]:
    for host, times in Counter(hosts).items():
        if times > 1:
            raise ValueError(f"{host} is listed twice")
    return hosts


def _defined(noun: str, plural: str) -> AfterValidator:
    def check(name: str, info: ValidationInfo) -> str:
        known = getattr(info.context, plural) if info.context else [name]
        if (found := spelled_as(name, known)) is None:
            raise ValueError(f"there is no {noun} {name}; {suggest(name, known)}")
        return found

    return AfterValidator(check)


def kind_in_any_case(entry: object) -> object:
    if isinstance(entry, dict) and "kind" in entry:
        return {**entry, "kind": lower(entry["kind"])}
    return entry


Host = Annotated[str, AfterValidator(known_host), Also("host")]
Hosts = Annotated[list[Host], AfterValidator(_distinct)]
ClassName = Annotated[str, _defined("class", "classes"), Also("class")]
NetworkName = Annotated[str, _defined("network", "networks"), Also("network")]
JobName = Annotated[str, _defined("job", "jobs"), Also("job")]
