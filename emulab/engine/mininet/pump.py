"""The packet pump: sends RoCEv2 frames on time, and works the PFC gates."""

import mmap
import os
import socket
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emulab.engine.core.bindings import PS, c, ffi
from emulab.engine.mininet.switch import BpfSwitch, column
from emulab.errors import LabError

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

    def __init__(self, metered: bool = False) -> None:
        self.packet = self.pause = _packet_socket()
        if metered:  # a PFC frame must not wait in the meter
            self.pause = _packet_socket()
            self.pause.setsockopt(_SOL_PACKET, _PACKET_QDISC_BYPASS, True)
        self.netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)


class Pump:
    def __init__(self, switch: BpfSwitch, connections: int, is_elastic: bool) -> None:
        self._lab, self._is_elastic = switch.lab, is_elastic
        self.senders = ffi.new("struct sender[]", connections)
        self.outlets = ffi.new("struct outlet[]", len(switch.ports))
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
            "outlets": self.outlets,
            "senders": self.senders,
            "port_count": len(switch.ports),
            "sender_count": connections,
            "ring_consumer": self._ring[0],
            "ring_producer": self._ring[1],
            "ring_data": ffi.cast("uint8_t *", self._ring[1]) + mmap.PAGESIZE,
            "ring_bytes": ring_bytes,
            "random": switch.draws.randrange(1, 2**32),
            "may_skip": True,
            "may_stretch": is_elastic,
        }
        self._pump = ffi.gc(ffi.new("struct pump *", fields), c.pump_free)

    def attach(self, port: int, sockets: Sockets) -> None:
        self._sockets.add(sockets)
        outlet = self.outlets[port]
        outlet.packet_socket = sockets.packet.fileno()
        outlet.netlink_socket = sockets.netlink.fileno()
        outlet.pause_socket = sockets.pause.fileno()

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
        if c.pump_start(self._pump):
            raise LabError("the pump is out of memory")

    def keep_pace(self, holder: object, kept: bool) -> None:
        """While any holder reads the wall clock, the dilation is fixed and nothing is skipped."""
        with self._lock:
            (self._pacers.add if kept else self._pacers.discard)(holder)
            self._pump.may_stretch = self._is_elastic and not self._pacers
            self._pump.may_skip = not (self._pacers or self._pump.must_wait)
        if kept and self._is_elastic:
            c.pump_keep_pace(self._pump)

    def await_controller(self, awaited: bool) -> None:
        """Meanwhile an elastic clock stands still, and a fixed one skips nothing."""
        with self._lock:
            self._pump.must_wait = awaited
            self._pump.may_skip = not (self._pacers or awaited)

    @property
    def awaits_controller(self) -> bool:
        return bool(self._pump.must_wait)

    def sender_field(self, name: str) -> NDArray[np.int64]:
        return (
            column(self.senders, "struct sender", name) if len(self.senders) else np.zeros(0, int)
        )

    def time_small_messages(self) -> None:
        self._pump.times_small_messages = True

    def report_held_frames(self) -> None:
        self._pump.tell_held = True

    @property
    def uncaptured(self) -> int:
        return int(self._pump.uncaptured)

    @property
    def skipped_seconds(self) -> float:
        return float(self._pump.skipped / PS)

    def is_empty(self) -> bool:
        return bool(c.pump_is_empty(self._pump))

    def post(self, connection: int, size: int, at: float) -> None:
        c.pump_post(self._pump, connection, size, round(at * PS))

    def repace(self, connection: int, at: float) -> None:
        c.pump_repace(self._pump, connection, round(at * PS))

    def reshape(self, port: int) -> None:
        c.pump_reshape(self._pump, port)

    def pause(self, port: int, queue: int, paused: bool, at: float) -> None:
        c.pump_pause(self._pump, port, queue, paused, round(at * PS))

    def discard(self, port: int, queue: int, discards: bool, at: float) -> None:
        c.pump_discard(self._pump, port, queue, discards, round(at * PS))

    def run(self, until: float, wall_seconds: float) -> int:
        """Return one of the PUMP_ results."""
        result: int = c.pump_run(self._pump, round(until * PS), int(wall_seconds * 1e9))
        if result == c.PUMP_FAILED:
            raise LabError(f"the pump failed: {os.strerror(self._pump.error)}")
        return result

    def events(self) -> list[Any]:
        """Return what the latest `run` has for Python. The next one overwrites it."""
        return list(self._pump.outbox[0 : self._pump.outbox_count])
