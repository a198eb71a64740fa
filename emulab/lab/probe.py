"""Tries each kernel feature by using it, in a sandbox, and prints what it found as JSON."""

import json
from collections.abc import Callable, Iterator

from emulab.datapath import shaping
from emulab.datapath.switch import BpfSwitch
from emulab.errors import LabError
from emulab.lab import sandbox
from emulab.lab.system import batch
from emulab.topology.fabric import Cable, Fabric


def _module(name: str) -> str:
    return f"run: sudo modprobe {name}; if there is no such module, use a distribution's kernel"


def _try_switch() -> None:
    fabric = Fabric(["h0"], ["leaf0"], [Cable("probe", "h0", "leaf0", 1e9, 0)])
    pins = BpfSwitch(fabric, 1, 0, sandbox.PINS).pins
    batch("tc", shaping.hooks("a", pins["port_ingress"], pins["nic_egress"]))


def _findings() -> Iterator[tuple[str, str | None, str]]:
    gate = "qdisc add dev b root tbf rate 1mbit burst 2k limit 2k"
    trials: list[tuple[str, Callable[[], None], str]] = [
        ("veth", lambda: batch("ip", ["link add name a type veth peer name b"]), _module("veth")),
        ("HTB", lambda: batch("tc", shaping.root("a", 1e6, 2000, 2000)), _module("sch_htb")),
        ("TBF", lambda: batch("tc", [gate]), _module("sch_tbf")),
        ("eBPF", _try_switch, "use Linux 5.15 or later, with cls_bpf and sch_ingress"),
    ]
    for subject, trial, mend in trials:
        try:
            trial()
        except LabError as error:
            yield subject, str(error), mend
            if subject == "veth":
                return  # the others need one
        else:
            yield subject, None, ""


if __name__ == "__main__":
    sandbox.furnish()
    print(json.dumps(list(_findings())))
