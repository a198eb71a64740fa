"""Hands each send to its connection's transport, and keeps count."""

from collections.abc import Iterator
from typing import Any

from emulab.engine.bottlenecks import Holdups
from emulab.engine.core.bindings import PS, c
from emulab.engine.mininet.lab import Lab
from emulab.engine.mininet.tcp import TcpCounts, TcpTransfers
from emulab.engine.observation import ConnectionRecord
from emulab.engine.queue_pairs import QueuePairs
from emulab.engine.timeline import Callback, Timeline
from emulab.model.plan import Plan


def _after(count: int, callback: Callback) -> Callback:
    """Return what calls `callback` with the latest of `count` times."""
    times: list[float] = []

    def one_more(now: float) -> None:
        times.append(now)
        if len(times) == count:
            callback(max(times))

    return one_more


class Transfers:
    def __init__(self, plan: Plan, lab: Lab, dilation: int, timeline: Timeline) -> None:
        self._plan, self._lab = plan, lab
        self.roce = QueuePairs(plan, lab, timeline)
        self.tcp = TcpTransfers(plan, lab, dilation, timeline)
        self._posted = [0] * len(plan.connections)
        self._received = lab.switch.received_bytes()
        self.holdups = Holdups(plan, lab, timeline, self._is_busy)
        self.take_paths()

    def _is_busy(self, connection: int) -> bool:
        return bool(self._received[connection] < self._posted[connection])

    def take_paths(self) -> None:
        self.roce.take_paths(self._lab.cache.paths)

    def send(self, connection: int, size: int, now: float, delivered: Callback) -> None:
        own = self._plan.connections[connection]
        carrier = self.tcp if own.transport == "tcp" else self.roce
        parts = [(connection, size)] if own.stripes == 1 else list(own.split(size))
        ended = delivered if len(parts) == 1 else _after(len(parts), delivered)
        for stripe, part in parts:
            self.holdups.note(stripe, part, now)
            self._posted[stripe] += part
            carrier.send(stripe, part, now, ended)

    def watch(self, connection: int, now: float, arrived: Callback) -> None:
        is_tcp = self._plan.connections[connection].transport == "tcp"
        (self.tcp if is_tcp else self.roce).watch(connection, now, arrived)

    def handle(self, event: Any) -> None:
        if event.kind == c.EVENT_HELD:
            self.tcp.serve(event.at / PS)
        else:
            self.roce.handle(event)

    @property
    def failed(self) -> list[tuple[int, str]]:
        """The connections that have given up, and how."""
        return self.roce.failed + self.tcp.failed

    def outstanding(self) -> Iterator[tuple[int, int]]:
        """Yield each connection that has bytes left to deliver, and how many."""
        for index, received in enumerate(self._received.tolist()):
            if received < self._posted[index]:
                yield index, self._posted[index] - received

    def records(self, tcp: TcpCounts) -> Iterator[ConnectionRecord]:
        for connection, (path, _) in zip(
            self._plan.connections, self._lab.cache.paths, strict=True
        ):
            switches = tuple(port.node for port in (path or ())[1:])
            if connection.transport == "tcp":
                yield ConnectionRecord(switches, *tcp.segments[connection.id])
            else:
                sender = self._lab.pump.senders[connection.id]
                counts = sender.packets, sender.retransmitted, sender.naks, sender.timeouts
                yield ConnectionRecord(switches, *counts, sender.cnps)
