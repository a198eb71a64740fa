"""Taps the links that a scenario names, and turns what the core kept into pcap files."""

import struct
from collections.abc import Iterator

from emulab.engine.core.bindings import ffi
from emulab.engine.core.datapath import DataPath
from emulab.model.plan import Plan

# Nanosecond timestamps, version 2.4, Ethernet.
_FILE_HEADER = struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 65535, 1)
_ETHERTYPE_VLAN = 0x8100


def with_tag(frame: bytes, vlan: int) -> bytes:
    return frame[:12] + struct.pack("!HH", _ETHERTYPE_VLAN, vlan) + frame[12:] if vlan else frame


def _frames(records: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yield the port that sent each frame, its time in nanoseconds, and the frame."""
    header, offset = ffi.sizeof("struct event"), 0
    while offset < len(records):
        event = ffi.from_buffer("struct event *", records[offset : offset + header])
        offset += header + event.value
        frame = with_tag(records[offset - event.value : offset], event.detail)
        yield event.id, max(event.at, 0) // 1000, frame


class Captures:
    def __init__(self, plan: Plan, datapath: DataPath) -> None:
        self._core = datapath.core
        self._ports: list[set[int]] = []
        for capture in plan.scenario.capture:
            near = plan.fabric.links_between(*capture.link)
            self._ports.append({end for port in near for end in (port.id, port.peer)})
            for end in self._ports[-1]:
                datapath.ports[end].captured = True
                datapath.ports[end].capture_room = capture.packets

    def notes(self) -> list[str]:
        if not (count := self._core.uncaptured):
            return []
        return [f"{count:,} packets were not captured; raise the capture's packets"]

    def pcap_files(self) -> Iterator[bytes]:
        records = ffi.buffer(self._core.captured, self._core.captured_bytes)[:]
        frames = sorted(_frames(records), key=lambda each: each[1])
        for ports in self._ports:
            yield _FILE_HEADER + b"".join(
                struct.pack("<IIII", *divmod(ns, 10**9), len(frame), len(frame)) + frame
                for port, ns, frame in frames
                if port in ports
            )
