"""The tc tree of a port, as lines for `tc -batch`.

    [TBF 2:] - HTB 1: - class 1:1, the only one that is shaped - class 1:1q for queue q - TBF 1q:

The TBF below a queue's class is what PFC stops. The one on top is a switch port's shaper, which
acts in HTB's place while the clock is elastic. native/tc.c sets the classes' priorities and quanta.
"""

from pathlib import Path

from emulab.wire import WIRE_OVERHEAD

_UNSHAPED = "rate 1000gbit burst 16m"
_OPEN_TBF = f"tbf {_UNSHAPED} limit 1g"


def root(
    device: str, wall_rate: float, burst_bytes: int, frame: int, has_shaper: bool = False
) -> list[str]:
    htb = [
        f"qdisc add dev {device} {'parent 2:1' if has_shaper else 'root'} handle 1: htb default 10",
        f"class add dev {device} parent 1: classid 1:1 htb rate {round(wall_rate)}bit "
        f"overhead {WIRE_OVERHEAD} burst {burst_bytes} cburst {burst_bytes} quantum {frame}",
    ]
    if not has_shaper:
        return htb
    return [
        f"qdisc add dev {device} root handle 2: {_OPEN_TBF}",
        *htb,
        f"class add dev {device} parent 1: classid 1:2 htb {_UNSHAPED} quantum {frame}",
        f"qdisc add dev {device} parent 1:2 pfifo limit 0",  # drops the pump's kicks
    ]


def leaf(device: str, queue: int, frame: int) -> list[str]:
    return [
        f"class add dev {device} parent 1:1 classid 1:1{queue} htb {_UNSHAPED} quantum {frame}",
        f"qdisc add dev {device} parent 1:1{queue} handle 1{queue}: {_OPEN_TBF}",
    ]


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
