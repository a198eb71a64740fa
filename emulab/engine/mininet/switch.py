"""Loads the eBPF switch, and gives access to its memory and its flow cache."""

import mmap
import os
import socket
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emulab.engine.core.datapath import flow_entry
from emulab.engine.forwarding import Decision
from emulab.engine.mininet.bindings import SWITCH_OBJECT, c, ffi, libbpf
from emulab.errors import LabError
from emulab.model.addressing import Stream
from emulab.model.topology.fabric import Fabric, Port

PROGRAMS = ("port_ingress", "nic_egress", "representor_ingress")
_MAX_CACHE_BUCKETS = 2**22 - 2**14
LEARNED_ENTRIES = 16384  # for flows of real programs; further ones stay on the slow path
_METADATA = 2**18  # packets under way at once
_UPCALLS = 2**16  # packets that Open vSwitch has at once
_SYNS = 2**14  # handshakes of real programs under way at once


@dataclass(frozen=True)
class Miss:
    """A flow that the cache does not know."""

    ingress: int
    src: str
    dst: str
    protocol: int
    src_port: int
    dst_port: int
    dscp: int
    vlan: int


def _checked(status: int, doing: str) -> None:
    if status:
        raise LabError(f"cannot {doing}: {os.strerror(ffi.errno or -status)}")


def _packed(address: str | None) -> int:
    return int.from_bytes(socket.inet_aton(address or ""), sys.byteorder)


class BpfSwitch:
    """One program serves every switch and NIC of a lab."""

    def __init__(
        self, fabric: Fabric, connections: int, pin_folder: Path, metadata: bool = False
    ) -> None:
        """Without `metadata` there is no room for jitter, telemetry or the kernel's traffic."""
        self._bpf = libbpf()
        self._object = self._bpf.bpf_object__open_file(os.fsencode(SWITCH_OBJECT), ffi.NULL)
        _checked(self._bpf.libbpf_get_error(self._object), "open the eBPF switch")
        entries = {
            "ports": len(fabric.ports),
            "representors": len(fabric.ports),
            "buffers": len(fabric.switches),
            "responders": connections + 1,
            # A stream enters by a port once at most. Only the buckets are allocated ahead.
            "cache": min(2 * connections * len(fabric.ports), _MAX_CACHE_BUCKETS) + LEARNED_ENTRIES,
            "metadata": _METADATA if metadata else 1,
            "reports": c.REPORTS if metadata else 1,
            "report_owners": c.REPORTS if metadata else 1,
            "syns": 2 * connections + _SYNS if metadata else 1,
            "upcalls": _UPCALLS,
        }
        for name, count in entries.items():
            _checked(self._bpf.bpf_map__set_max_entries(self._map(name), count), f"size {name}")
        _checked(self._bpf.bpf_object__load(self._object), "load the eBPF switch")
        self.pins = {name: pin_folder / name for name in PROGRAMS}
        for name, path in self.pins.items():
            program = self._bpf.bpf_object__find_program_by_name(self._object, name.encode())
            _checked(self._bpf.bpf_program__pin(program, os.fsencode(path)), f"pin {name}")

        self._labs = self._array("labs", "struct lab")  # an item does not keep its memory mapped
        self.lab = self._labs[0]
        self.ports = self._array("ports", "struct lab_port")
        self.buffers = self._array("buffers", "struct buffer")
        self.responders = self._array("responders", "struct lab_responder")
        self.reports = self._array("reports", "struct ack_report")
        self.lab.dilation = 1
        self.lab.vlan = [segment.vlan for segment in fabric.segments.values()]
        self.lab.track_roce = metadata
        self.lab.metadata_room = _METADATA // 2  # dropped packets leave theirs behind

    def unload(self) -> None:
        """The kernel frees it all once no port and no view of its memory holds it."""
        for path in self.pins.values():
            path.unlink()
        self._bpf.bpf_object__close(self._object)

    def _map(self, name: str) -> Any:
        return self._bpf.bpf_object__find_map_by_name(self._object, name.encode())

    def _array(self, name: str, struct: str) -> Any:
        size = ffi.sizeof(struct) * self._bpf.bpf_map__max_entries(self._map(name))
        memory = mmap.mmap(self._bpf.bpf_map__fd(self._map(name)), size)
        return ffi.from_buffer(f"{struct}[]", memory)

    def _update(self, name: str, key: Any, value: Any) -> None:
        descriptor = self._bpf.bpf_map__fd(self._map(name))
        _checked(self._bpf.bpf_map_update_elem(descriptor, key, value, 0), f"add to the {name} map")

    def set_representor(self, port: Port, ifindex: int) -> None:
        self.ports[port.id].representor = ifindex
        self._update("representors", ffi.new("uint32_t *", ifindex), ffi.new("uint32_t *", port.id))

    def cache(self, ingress: Port, stream: Stream, decision: Decision) -> None:
        """Add or replace an entry in one step, so that no packet misses and overtakes."""
        key = {
            "port": ingress.id,
            "src": _packed(stream.src.ip),
            "dst": _packed(stream.dst.ip),
            "src_port": socket.htons(stream.src_port),
            "dst_port": socket.htons(stream.dst_port),
            "protocol": stream.protocol,
            "dscp": stream.dscp,
            "detail": stream.vlan,
        }
        self._update("cache", ffi.new("struct flow_key *", key), flow_entry(decision))

    def take_misses(self, most: int) -> Iterator[Miss]:
        descriptor, key = self._bpf.bpf_map__fd(self._map("misses")), ffi.new("struct flow_key *")
        for _ in range(most):
            if self._bpf.bpf_map_get_next_key(descriptor, ffi.NULL, key):
                return
            self._bpf.bpf_map_delete_elem(descriptor, key)
            src, dst = (
                socket.inet_ntoa(ip.to_bytes(4, sys.byteorder)) for ip in (key.src, key.dst)
            )
            ports = socket.ntohs(key.src_port), socket.ntohs(key.dst_port)
            yield Miss(key.port, src, dst, key.protocol, *ports, key.dscp, key.detail)

    def event_ring(self) -> tuple[mmap.mmap, mmap.mmap, int]:
        """Return the consumer's page, the producer's page with the data after it, and the size."""
        ring = self._map("events")
        descriptor, size = self._bpf.bpf_map__fd(ring), self._bpf.bpf_map__max_entries(ring)
        page = mmap.PAGESIZE
        # The kernel maps the data twice in a row, so a record never wraps.
        producer = mmap.mmap(descriptor, page + 2 * size, prot=mmap.PROT_READ, offset=page)
        return mmap.mmap(descriptor, page), producer, size
