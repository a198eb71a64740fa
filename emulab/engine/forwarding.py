"""What the switches' rules do with each stream."""

from dataclasses import dataclass

from emulab.model.topology.fabric import Port


@dataclass(frozen=True)
class Balancing:
    mode: str
    flowlet_gap: float


@dataclass(frozen=True)
class Decision:
    """What a switch does with a stream. With neither `ports` nor `slow`, it drops it."""

    ports: tuple[Port, ...] = ()  # with `balancing` it picks one for each frame, or else floods
    queue: int = 0
    slow: bool = False  # each packet goes through Open vSwitch
    balancing: Balancing | None = None
    dscp: int | None = None  # if it is rewritten
