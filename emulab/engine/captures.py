"""Taps the links that a scenario names, and turns what the pump wrote into pcap files."""

import os
import struct
from collections.abc import Iterator

from emulab.engine.core.bindings import ffi
from emulab.engine.mininet.lab import Lab
from emulab.engine.mininet.system import memory_file
from emulab.model.plan import Plan

# Nanosecond timestamps, version 2.4, Ethernet.
_FILE_HEADER = struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 65535, 1)
_ETHERTYPE_VLAN = 0x8100


def _frames(records: bytes) -> Iterator[tuple[int, bytes]]:
    header, offset = ffi.sizeof("struct event"), 0
    while offset < len(records):
        event = ffi.from_buffer("struct event *", records[offset : offset + header])
        offset += header + event.value
        frame = records[offset - event.value : offset]
        tag = struct.pack("!HH", _ETHERTYPE_VLAN, event.detail) if event.detail else b""
        yield max(event.at, 0) // 1000, frame[:12] + tag + frame[12:]


class Captures:
    def __init__(self, plan: Plan, lab: Lab) -> None:
        self._files = [memory_file("capture") for _ in plan.scenario.capture]
        for capture, file in zip(plan.scenario.capture, self._files, strict=True):
            ports = plan.fabric.links_between(*capture.link)
            for end in (end for port in ports for end in (port.id, port.peer)):
                lab.switch.ports[end].tapped = True
                lab.pump.outlets[end].capture_file = file
                lab.pump.outlets[end].capture_room = capture.packets

    def pcap_files(self) -> Iterator[bytes]:
        for descriptor in self._files:
            with os.fdopen(descriptor, "rb") as file:
                file.seek(0)
                frames = sorted(_frames(file.read()), key=lambda timed: timed[0])
            yield _FILE_HEADER + b"".join(
                struct.pack("<IIII", *divmod(ns, 10**9), len(frame), len(frame)) + frame
                for ns, frame in frames
            )
