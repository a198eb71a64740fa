"""Joins the pump's queue pairs to their congestion control and to the jobs."""

import functools
import math
from collections import deque
from collections.abc import Sequence
from typing import Any

from emulab.datapath.bindings import PS, c, ps_per_kib
from emulab.datapath.pump import Pump
from emulab.datapath.switch import BpfSwitch
from emulab.plan.plan import Plan
from emulab.runner.timeline import Callback, Timeline
from emulab.topology.paths import Path
from emulab.transport import delay
from emulab.transport.addressing import streams
from emulab.transport.congestion import make_law

LARGEST_MESSAGE = 2**30  # an RDMA WRITE holds at most 2 GiB, so a longer send is several


class QueuePairs:
    def __init__(self, plan: Plan, switch: BpfSwitch, pump: Pump, timeline: Timeline) -> None:
        self._plan, self._pump, self._timeline = plan, pump, timeline
        scenario = plan.scenario
        self._payload = scenario.nic.payload
        self._paths = list(plan.paths)
        self._laws = []
        for connection in plan.connections:
            data, _ = streams(scenario, plan.fabric, connection)
            law = make_law(scenario.congestion_control(connection.traffic_class), data.src.rate)
            self._laws.append(law)
            switch.responders[connection.id].cnp_gap = round(law.cnp_gap * PS)
            sender = pump.senders[connection.id]
            sender.nic = data.src.id
            sender.queue = scenario.classes[connection.traffic_class].pfc_priority
            sender.header = data.headers()
            sender.payload = self._payload
            sender.ack_every = scenario.nic.ack_every
            sender.retry_limit = scenario.nic.retries
            sender.timeout = round(scenario.nic.timeout * PS)
            sender.ps_per_kib = ps_per_kib(law.rate)
        self._timers = [math.inf] * len(self._laws)
        self._undelivered: list[deque[tuple[int, Callback | None]]] = [deque() for _ in self._laws]
        self.posted_bytes = [0] * len(self._laws)
        self.failed: list[int] = []

    def take_paths(self, traced: Sequence[tuple[Path | None, Path | None]]) -> None:
        """Set the delays from the paths that the rules give, or else from a shortest one."""
        for index, (there, back) in enumerate(traced):
            path = self._paths[index] = there or self._plan.paths[index]
            round_trip = delay.round_trip(path, back or path, self._payload)
            self._pump.senders[index].round_trip = round(round_trip * PS)

    def send(self, connection: int, size: int, now: float, delivered: Callback) -> None:
        self.posted_bytes[connection] += size
        while size > LARGEST_MESSAGE:
            self._post(connection, LARGEST_MESSAGE, now, None)
            size -= LARGEST_MESSAGE
        self._post(connection, size, now, delivered)

    def _post(self, connection: int, size: int, now: float, delivered: Callback | None) -> None:
        self._undelivered[connection].append((size, delivered))
        self._pump.post(connection, size, now)

    def handle(self, event: Any) -> None:
        connection, now = event.id, event.at / PS
        if event.kind == c.EVENT_CNP:
            self._laws[connection].on_cnp(now)
            self._obey(connection, now)
        elif event.kind == c.EVENT_DELIVERED:
            size, delivered = self._undelivered[connection].popleft()
            if delivered:
                lump = delay.one_way(self._paths[connection], size, self._payload)
                self._timeline.at(now + lump, delivered)
        else:
            self.failed.append(connection)

    def _obey(self, connection: int, now: float) -> None:
        """Carry the law's rate to the pump, and its timer to the timeline."""
        law, sender = self._laws[connection], self._pump.senders[connection]
        if (pace := ps_per_kib(law.rate)) != sender.ps_per_kib:
            sender.ps_per_kib = pace
            self._pump.repace(connection, now)
        if law.timer_at != self._timers[connection]:
            self._timers[connection] = law.timer_at
            if law.timer_at < math.inf:
                self._timeline.at(law.timer_at, functools.partial(self._on_timer, connection))

    def _on_timer(self, connection: int, now: float) -> None:
        if now == self._timers[connection]:  # or the law has moved it since
            self._timers[connection] = math.inf
            self._laws[connection].on_timer(now)
            self._obey(connection, now)

    def waiting(self) -> list[int]:
        """Return the connections that have a message under way."""
        return [index for index, messages in enumerate(self._undelivered) if messages]
