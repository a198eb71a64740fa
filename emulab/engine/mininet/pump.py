"""The packet pump: sends RoCEv2 frames on time, and pauses queues for PFC."""

import mmap
import os
import socket
import threading

from emulab.engine.core.bindings import PS
from emulab.engine.core.datapath import DataPath
from emulab.engine.mininet.bindings import c, ffi, libpump
from emulab.engine.mininet.delay_check import holds_frames
from emulab.engine.mininet.switch import BpfSwitch
from emulab.errors import LabError
from emulab.model.plan import Plan

_SO_SNDBUFFORCE = 32
_SOL_PACKET, _PACKET_QDISC_BYPASS = 263, 20
_SHORTEST_BEAT_WALL, _LONGEST_BEAT_WALL = 50e-6, 500e-6
_BEATS_IN_A_BURST = 8
_BEATS_IN_A_STALL = 4
_BURSTS_OF_SLACK = 2  # one for a stall, and one for the lateness before it


def slack_seconds(burst_seconds: float) -> float:
    """Return how late a frame may be and still be sent with the time at which it was due."""
    return _BURSTS_OF_SLACK * burst_seconds


def _packet_socket() -> socket.socket:
    made = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    # A frame stays charged to its socket for as long as any switch holds it.
    made.setsockopt(socket.SOL_SOCKET, _SO_SNDBUFFORCE, 2**30 - 1)
    # PFC frames pass HTB's queues by. A NIC's egress program gives the others their priority.
    made.setsockopt(socket.SOL_SOCKET, socket.SO_PRIORITY, c.HTB_ROOT)
    return made


class Sockets:
    """The pump's way into the network namespace that is current when this is made."""

    def __init__(self, has_shapers: bool = False) -> None:
        self.packet = self.pause = _packet_socket()
        if has_shapers:  # a PFC frame must not wait in one
            self.pause = _packet_socket()
            self.pause.setsockopt(_SOL_PACKET, _PACKET_QDISC_BYPASS, True)
            self.packet.setsockopt(socket.SOL_SOCKET, socket.SO_PRIORITY, c.HTB_SINK)  # for kicks
        self.netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)


class Pump(DataPath):
    def __init__(self, plan: Plan, switch: BpfSwitch) -> None:
        self._lab, self._is_elastic = switch.lab, plan.is_elastic
        self.io = ffi.new("struct port_io[]", len(switch.ports))
        self.delays = ffi.new("struct path_delay[]", len(plan.connections))
        self.holds_frames = holds_frames(plan)
        consumer, producer, ring_bytes = switch.event_ring()
        self._ring = (
            ffi.from_buffer("uint64_t[]", consumer),
            ffi.from_buffer("uint64_t[]", producer),
        )
        self._sockets: set[Sockets] = set()
        self._pacers: set[object] = set()
        self._lock = threading.Lock()
        fields = {
            "lab": ffi.addressof(switch.lab),
            "ports": switch.ports,
            "io": self.io,
            "reports": switch.reports,
            "delays": self.delays,
            "holds_frames": self.holds_frames,
            "ring_consumer": self._ring[0],
            "ring_producer": self._ring[1],
            "ring_data": ffi.cast("uint8_t *", self._ring[1]) + mmap.PAGESIZE,
            "ring_bytes": ring_bytes,
            "may_skip": True,
            "may_stretch": plan.is_elastic,
            "times_small_messages": plan.times_small_messages,
        }
        self._pump = ffi.gc(ffi.new("struct pump *", fields), libpump().pump_free)
        super().__init__(
            libpump(),
            ffi.addressof(self._pump, "core"),
            plan.fabric,
            plan.scenario.seed,
            totals=ffi.addressof(switch.lab, "fabric"),
            ports=switch.ports,
            buffers=switch.buffers,
            responders=switch.responders,
        )
        if self.library.pump_init(self._pump):
            raise LabError("the pump is out of memory")

    def attach(self, port: int, sockets: Sockets) -> None:
        self._sockets.add(sockets)
        io = self.io[port]
        io.packet_socket, io.pause_socket = sockets.packet.fileno(), sockets.pause.fileno()
        io.netlink_socket = sockets.netlink.fileno()

    def start(
        self, dilation: int, burst_seconds: float, shortest_delay: float, may_hold: bool
    ) -> None:
        """Set the clock to zero. The pump wakes often enough to see a pause before it is due."""
        beat_wall = min(burst_seconds / _BEATS_IN_A_BURST, shortest_delay) * dilation
        beat_wall = min(max(beat_wall, _SHORTEST_BEAT_WALL), _LONGEST_BEAT_WALL)
        self._pump.beat_wall_ns = round(beat_wall * 1e9)
        self._lab.dilation = dilation
        self._lab.burst = round(burst_seconds * PS)
        self._lab.slack = round(slack_seconds(burst_seconds) * PS)
        stall = max(burst_seconds, _BEATS_IN_A_STALL * beat_wall / dilation)
        self._lab.stall = round(stall * PS) if may_hold else c.NEVER
        self.library.pump_start(self._pump)

    def keep_pace(self, holder: object, kept: bool) -> None:
        """While any holder reads the wall clock, the dilation is fixed and nothing is skipped."""
        with self._lock:
            (self._pacers.add if kept else self._pacers.discard)(holder)
            self._pump.may_stretch = self._is_elastic and not self._pacers
            self._pump.may_skip = not (self._pacers or self._pump.must_wait)
        if kept and self._is_elastic:
            self.library.pump_keep_pace(self._pump)

    def await_controller(self, awaited: bool) -> None:
        """Meanwhile an elastic clock stands still, and a fixed one skips nothing."""
        with self._lock:
            self._pump.must_wait = awaited
            self._pump.may_skip = not (self._pacers or awaited)

    @property
    def awaits_controller(self) -> bool:
        return bool(self._pump.must_wait)

    def report_held_frames(self) -> None:
        self._pump.tell_held = True

    @property
    def skipped_seconds(self) -> float:
        return float(self._pump.skipped / PS)

    def is_empty(self) -> bool:
        return bool(self.library.pump_is_empty(self._pump))

    def reshape(self, port: int) -> None:
        self.library.pump_reshape(self._pump, port)

    def run(self, until: float, wall_seconds: float) -> int:
        """Return one of the RUN_ results."""
        result: int = self.library.pump_run(self._pump, round(until * PS), int(wall_seconds * 1e9))
        if result == c.RUN_FAILED:
            raise LabError(f"the pump failed: {os.strerror(self.core.error)}")
        return result
