"""The kernel's own limit: the permutation's frames over the same veths, with nothing modelled.

Each frame names the ports that it is to leave by, and an eBPF program of nine instructions
redirects it. It runs in a sandbox, and prints the packets a second of each set-up as JSON.
"""

import ctypes
import ctypes.util
import json
import os
import socket
import struct
import time
from pathlib import Path

from fabric import FRAME_BYTES, LINKS, PATHS, SECONDS

from emulab.engine.mininet import sandbox
from emulab.engine.mininet.system import batch

_ROUTE_OFFSET = 64  # in the frame
_AT_ONCE = 256
_SCHED_CLS, _REDIRECT, _SHOT = 3, 23, 2


def _device(node: str, toward: str) -> str:
    return f"{node}-{toward}"


def _pin_program(hop: int | None) -> Path:
    """Load the program for the switch at this hop of a path, or for a host, which drops."""
    drop = [(0xB7, 0, 0, 0, _SHOT), (0x95, 0, 0, 0, 0)]
    forward = [
        (0x61, 2, 1, 76, 0),  # r2 = skb->data
        (0x61, 3, 1, 80, 0),  # r3 = skb->data_end
        (0xBF, 4, 2, 0, 0),  # r4 = r2
        (0x07, 4, 0, 0, 2 * _ROUTE_OFFSET),  # r4 += the headers and the route
        (0x2D, 4, 3, 4, 0),  # if r4 > r3: drop
        (0x61, 1, 2, _ROUTE_OFFSET + 4 * (hop or 0), 0),  # r1 = this hop's port
        (0xB7, 2, 0, 0, 0),  # r2 = no flags
        (0x85, 0, 0, 0, _REDIRECT),
        (0x95, 0, 0, 0, 0),
    ]
    program = drop if hop is None else forward + drop
    code = b"".join(
        struct.pack("<BBhi", op, src << 4 | dst, *rest) for op, dst, src, *rest in program
    )
    libbpf, path = ctypes.CDLL(ctypes.util.find_library("bpf")), sandbox.PINS / f"hop{hop}"
    loaded = libbpf.bpf_prog_load(
        _SCHED_CLS, None, b"GPL", code, ctypes.c_size_t(len(program)), None
    )
    if loaded < 0 or libbpf.bpf_obj_pin(loaded, os.fsencode(path)):
        raise OSError("cannot load the forwarding program")
    return path


def _build() -> list[str]:
    pairs = [(_device(a, b), _device(b, a)) for a, b in LINKS]
    batch("ip", (f"link add name {a} type veth peer name {b}" for a, b in pairs))
    devices = [device for pair in pairs for device in pair]
    batch("ip", (f"link set {device} up" for device in devices))
    pins = [_pin_program(hop) for hop in (0, 1, 2, None)]
    programs = {_device(p[hop + 1], p[hop]): pin for p in PATHS for hop, pin in enumerate(pins)}
    for device, pin in programs.items():
        hook = f"filter add dev {device} ingress bpf direct-action object-pinned {pin}"
        batch("tc", [f"qdisc add dev {device} clsact", hook])
    return devices


def _delivered() -> int:
    counters = (sandbox.SYSFS / "class/net").glob("h*/statistics/rx_packets")
    return sum(int(counter.read_text()) for counter in counters)


def _packets_per_second() -> float:
    """Send with `sendmmsg`, so that Python costs nothing."""
    kept: list[ctypes.Array[ctypes.c_char]] = []

    def pointer(data: bytes) -> int:
        kept.append(ctypes.create_string_buffer(data))
        return ctypes.addressof(kept[-1])

    messages = b""
    for path in PATHS:
        first, *route = (socket.if_nametoindex(_device(*path[n : n + 2])) for n in range(4))
        frame = (bytes(_ROUTE_OFFSET) + struct.pack("3I", *route)).ljust(FRAME_BYTES, b"\0")
        address = struct.pack("HHi12x", socket.AF_PACKET, socket.htons(0x88B5), first)
        vector = struct.pack("PN", pointer(frame), len(frame))
        messages += struct.pack("PIPN32x", pointer(address), len(address), pointer(vector), 1)
    vector_of_messages = ctypes.create_string_buffer(messages * (_AT_ONCE // len(PATHS)))
    libc = ctypes.CDLL(None)
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as sender:
        before, began = _delivered(), time.monotonic()
        while time.monotonic() < began + SECONDS:
            libc.sendmmsg(sender.fileno(), vector_of_messages, _AT_ONCE, 0)
        return (_delivered() - before) / (time.monotonic() - began)


def main() -> None:
    sandbox.furnish()
    *others, cpu = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cpu})
    devices = _build()
    rates = {"no queues": _packets_per_second()}
    for device in devices:
        leaf = f"class add dev {device} parent 1: classid 1:1 htb rate 32gbit burst 16m cburst 16m"
        root = f"qdisc add dev {device} root handle 1: htb default 1"
        batch("tc", [root, f"{leaf} quantum {FRAME_BYTES}"])
    rates["HTB"] = _packets_per_second()
    if others:
        for steering in (sandbox.SYSFS / "class/net").glob("spine*/queues/rx-0/rps_cpus"):
            steering.write_text(f"{1 << others[0]:x}")
        rates["HTB, two cores"] = _packets_per_second()
    print(json.dumps({f"bare forwarding, {name}": rate for name, rate in rates.items()}))


if __name__ == "__main__":
    main()
