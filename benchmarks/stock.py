"""Stock Mininet on the permutation, with TCLink and Open vSwitch in userspace.

Each flow keeps a window of UDP packets under way, so no work is wasted on packets that are dropped.
It runs in a sandbox, and prints two rates in packets a second as JSON: with links so fast that only
the CPU limits it, and the highest at which the links still set the result, as in a valid run.
"""

import itertools
import json
import select
import socket
import time

import setuptools  # noqa: F401  # supplies the distutils that Mininet imports

# isort: split
from fabric import FRAME_BYTES, LINKS, PATHS, SECONDS
from mininet.link import TCLink
from mininet.net import Mininet
from mininet.node import OVSSwitch

from emulab.engine.mininet import sandbox
from emulab.engine.mininet.system import inside
from emulab.engine.mininet.verdict import TOLERANCE
from emulab.engine.openflow.ovs import OpenVSwitch
from emulab.engine.processes import run

_SATURATING_WINDOW = 32
# Queued frames stay charged to the one socket that Open vSwitch sends on, which holds about 90.
_QUEUEING_WINDOW = 5
_FASTEST_MBPS = 1000  # that TCLink takes
_BISECTIONS = 4
_WARM_UP_SECONDS = 0.3
_PORTS = itertools.count(5001)
_SO_NO_CHECK = 11  # the userspace datapath does not finish an offloaded checksum
_UDP_HEADERS = 42


def _build() -> Mininet:
    Mininet.inited = True  # or it would raise sysctls of the whole machine
    net = Mininet(switch=OVSSwitch, link=TCLink, controller=None, autoStaticArp=True)
    for number, node in enumerate(dict.fromkeys(node for link in LINKS for node in link), 1):
        if node.startswith("h"):
            net.addHost(node)
        else:
            net.addSwitch(node, dpid=f"{number:x}", datapath="user")
    for ends in LINKS:
        net.addLink(*ends, bw=_FASTEST_MBPS)
    net.start()
    for path in PATHS:
        for switch, onward in itertools.pairwise(path[1:]):
            port = net[switch].ports[net[switch].connectionsTo(net[onward])[0][0]]
            run("ovs-ofctl", "add-flow", switch, f"ip,nw_dst={net[path[-1]].IP()},actions={port}")
    return net


def _socket(net: Mininet, host: str) -> socket.socket:
    with inside(net[host].pid):
        made = socket.socket(type=socket.SOCK_DGRAM)
    made.setsockopt(socket.SOL_SOCKET, _SO_NO_CHECK, True)
    return made


def _packets_per_second(net: Mininet, mbps: float, window: int) -> float:
    for link in net.links:
        link.intf1.config(bw=mbps)
        link.intf2.config(bw=mbps)
    port = next(_PORTS)
    payload, poll, flows = bytes(FRAME_BYTES - _UDP_HEADERS), select.epoll(), {}
    for src, *_, dst in PATHS:
        sender, receiver = _socket(net, src), _socket(net, dst)
        receiver.bind(("", port))
        sender.connect((net[dst].IP(), port))
        poll.register(receiver, select.EPOLLIN)
        flows[receiver.fileno()] = sender, receiver
    delivered, began = 0, time.monotonic() + _WARM_UP_SECONDS
    for sender, _ in [*flows.values()] * window:
        sender.send(payload)
    while (now := time.monotonic()) < began + SECONDS:
        for descriptor, _events in poll.poll(0.01):
            sender, receiver = flows[descriptor]
            receiver.recv(FRAME_BYTES)
            sender.send(payload)
            delivered += now > began
    return delivered / (time.monotonic() - began)


def main() -> None:
    sandbox.furnish()
    OpenVSwitch(sandbox.SCRATCH / "ovs")
    net = _build()
    saturated = _packets_per_second(net, _FASTEST_MBPS, _SATURATING_WINDOW)
    uplinks = len({path[1:3] for path in PATHS})  # they are the bottlenecks
    kept, missed = 0.0, saturated / (1 - TOLERANCE)
    for _ in range(_BISECTIONS):
        allowed = (kept + missed) / 2
        carried = _packets_per_second(
            net, allowed / uplinks * FRAME_BYTES * 8 / 1e6, _QUEUEING_WINDOW
        )
        kept, missed = (
            (allowed, missed) if carried >= allowed * (1 - TOLERANCE) else (kept, allowed)
        )
    print(json.dumps({"stock Mininet, saturated": saturated, "stock Mininet, within 4%": kept}))


if __name__ == "__main__":
    main()
