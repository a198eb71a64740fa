"""Hands each send to its connection's transport, and keeps count."""

from collections.abc import Iterator
from typing import Any

from emulab.datapath.bindings import PS, c
from emulab.lab.lab import Lab
from emulab.plan.plan import Plan
from emulab.runner.observation import ConnectionRecord
from emulab.runner.queue_pairs import QueuePairs
from emulab.runner.tcp import TcpCounts, TcpTransfers
from emulab.runner.timeline import Callback, Timeline


class Transfers:
    def __init__(self, plan: Plan, lab: Lab, dilation: int, timeline: Timeline) -> None:
        self._plan, self._lab = plan, lab
        self.roce = QueuePairs(plan, lab, timeline)
        self.tcp = TcpTransfers(plan, lab, dilation, timeline)
        self._posted = [0] * len(plan.connections)
        self.take_paths()

    def take_paths(self) -> None:
        self.roce.take_paths(self._lab.cache.paths)

    def send(self, connection: int, size: int, now: float, delivered: Callback) -> None:
        self._posted[connection] += size
        is_tcp = self._plan.connections[connection].transport == "tcp"
        (self.tcp if is_tcp else self.roce).send(connection, size, now, delivered)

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
        for index, received in enumerate(self._lab.switch.received_bytes().tolist()):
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
