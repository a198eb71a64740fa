"""The tc tree of a port, as lines for `tc -batch`.

    [TBF 2:] - HTB 1: - class 1:1, the only one that is shaped - class 1:1q for queue q - TBF 1q:

Each queue borrows all that it sends. A class within a rate of its own would beat every borrower,
whatever their priorities. The TBF below it is what PFC stops. The one on top is a
switch port's shaper, which acts in HTB's place while the clock is elastic.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from emulab.wire import WIRE_OVERHEAD

_LOWEST_PRIORITY = 7
_UNSHAPED = "32gbit"
_OPEN_TBF = f"tbf rate {_UNSHAPED} burst 16m limit 1g"


@dataclass(frozen=True)
class Share:
    """How a queue competes for its port."""

    weight: int = 1
    strict: bool = False


def root(
    device: str, wall_rate: float, burst_bytes: int, frame: int, has_shaper: bool = False
) -> list[str]:
    return [
        *([f"qdisc add dev {device} root handle 2: {_OPEN_TBF}"] if has_shaper else []),
        f"qdisc add dev {device} {'parent 2:1' if has_shaper else 'root'} handle 1: htb default 10",
        f"class add dev {device} parent 1: classid 1:1 htb rate {round(wall_rate)}bit "
        f"overhead {WIRE_OVERHEAD} burst {burst_bytes} cburst {burst_bytes} quantum {frame}",
    ]


def leaves(
    device: str, shares: Mapping[int, Share], existing: Collection[int], frame: int
) -> list[str]:
    """Add or change every queue of a port. Strict ones go first, the highest number among them."""
    strict = sorted((queue for queue, share in shares.items() if share.strict), reverse=True)
    lightest = min((share.weight for share in shares.values() if not share.strict), default=1)
    lines = []
    for queue, share in shares.items():
        priority = strict.index(queue) if share.strict else _LOWEST_PRIORITY
        # The smallest quantum must hold the largest frame.
        quantum = frame if share.strict else round(frame * share.weight / lightest)
        lines.append(
            f"class replace dev {device} parent 1:1 classid 1:1{queue} htb prio {priority} "
            f"rate 8bit burst 1 ceil {_UNSHAPED} cburst 16m quantum {quantum}"
        )
        if queue not in existing:
            lines.append(f"qdisc add dev {device} parent 1:1{queue} handle 1{queue}: {_OPEN_TBF}")
    return lines


def hooks(device: str, ingress: Path, egress: Path | None = None) -> list[str]:
    programs = {"ingress": ingress, "egress": egress}
    return [f"qdisc add dev {device} clsact"] + [
        f"filter add dev {device} {hook} bpf direct-action object-pinned {program}"
        for hook, program in programs.items()
        if program
    ]


def removal(device: str, has_root: bool = True) -> list[str]:
    hooks = ["clsact", "root"] if has_root else ["clsact"]
    return [f"qdisc delete dev {device} {hook}" for hook in hooks]
