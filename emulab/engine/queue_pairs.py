"""Joins the pump's queue pairs to their congestion control and to the jobs."""

import functools
import math
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from emulab import wire
from emulab.congestion import Ack, CongestionControl, Hop
from emulab.engine.core.bindings import PS, c, ps_per_kib
from emulab.engine.mininet.lab import Lab
from emulab.engine.timeline import Callback, Timeline
from emulab.errors import LabError
from emulab.model import delay
from emulab.model.addressing import streams
from emulab.model.plan import Plan
from emulab.model.topology.paths import Path
from emulab.model.workload.graph import Connection

LARGEST_MESSAGE = 2**30  # an RDMA WRITE holds at most 2 GiB, so a longer send is several
SLOWEST_RATE = 1e3
_PSNS = 2**24
_RECOVERIES = {
    "go-back-n": c.GO_BACK_N,
    "selective-repeat": c.SELECTIVE_REPEAT,
    "out-of-order": c.OUT_OF_ORDER,
}


@dataclass
class _QueuePair:
    id: int
    sender: Any  # the pump's side of it
    law: CongestionControl
    path: Path
    payload: int
    most_rate: float
    most_packets: int  # unacknowledged
    timer_at: float = math.inf
    reported_bytes: int = 0
    reported_marks: int = 0
    # For each message: the PSN after its last, its size, and what to call.
    undelivered: deque[tuple[int, int, Callback | None]] = field(default_factory=deque)
    watchers: deque[tuple[int, Callback]] = field(default_factory=deque)


def _has_passed(next_psn: int, psn: int) -> bool:
    return (next_psn - psn) % _PSNS < _PSNS // 2


class QueuePairs:
    def __init__(self, plan: Plan, lab: Lab, timeline: Timeline) -> None:
        self._plan, self._timeline = plan, timeline
        self._pump, self._switch, self._cache = lab.pump, lab.switch, lab.cache
        self.law_wall_seconds = 0.0
        self.failed: list[tuple[int, str]] = []
        self._pairs = {c.id: self._open(c) for c in plan.connections if c.transport == "roce"}

    def _open(self, connection: Connection) -> _QueuePair:
        scenario, path = self._plan.scenario, self._plan.paths[connection.id]
        nic, line_rate, payload = scenario.nic, path[0].rate, connection.payload
        data, _ = streams(scenario, self._plan.fabric, connection)
        choice = scenario.congestion_control(connection.traffic_class, connection.network)
        try:
            law = choice.make(line_rate, delay.round_trip(path, path, payload), payload)
        except Exception:
            raise _broken_law() from None
        recovery = _RECOVERIES[scenario.recovery(connection.network)]
        responder, sender = (
            self._switch.responders[connection.id],
            self._pump.senders[connection.id],
        )
        responder.recovery, sender.selective = recovery, recovery == c.SELECTIVE_REPEAT
        responder.cnp_gap = round(law.cnp_gap * PS)
        responder.next_cnp_at = 0 if law.handles("on_cnp") else c.NEVER
        sender.nic = data.src.id
        sender.queue = scenario.classes[connection.traffic_class].pfc_priority
        sender.header = data.headers()
        sender.payload, sender.train = payload, scenario.train_packets(payload)
        sender.ack_every = law.ack_every or nic.ack_every
        sender.retry_limit = nic.retries
        sender.timeout = round(nic.timeout * PS)
        sender.tell_acks, sender.tell_losses = law.handles("on_ack"), law.handles("on_loss")
        on_wire = 1 + (wire.DATA_OVERHEAD + wire.WIRE_OVERHEAD) / payload
        most_rate = min((connection.most_rate or math.inf) * on_wire, line_rate)
        # The receiver's bitmap goes by whole words, and one frame may pass a closed window.
        most_packets = _PSNS // 4 if recovery == c.GO_BACK_N else c.REPEAT_WINDOW - 128
        pair = _QueuePair(connection.id, sender, law, path, payload, most_rate, most_packets)
        self._obey(pair)
        return pair

    def take_paths(self, traced: Sequence[tuple[Path | None, Path | None]]) -> None:
        """Set the delays from the paths that the rules give, or else from a shortest one."""
        for pair in self._pairs.values():
            there, back = traced[pair.id]
            before, pair.path = pair.path, there or self._plan.paths[pair.id]
            is_moved = pair.sender.packets and pair.path != before
            if is_moved or any(port.node in self._cache.balancing for port in pair.path):
                self._switch.responders[pair.id].may_reorder = True
            round_trip = delay.round_trip(pair.path, back or pair.path, pair.payload)
            pair.sender.round_trip = round(round_trip * PS)

    def send(self, connection: int, size: int, now: float, delivered: Callback) -> None:
        pair = self._pairs[connection]
        for offset in range(0, max(size, 1), LARGEST_MESSAGE):
            part = min(size - offset, LARGEST_MESSAGE)
            self._pump.post(connection, part, now)
            is_last = offset + part == size
            pair.undelivered.append((pair.sender.posted, part, delivered if is_last else None))

    def watch(self, connection: int, now: float, arrived: Callback) -> None:
        """Call when all that has been sent so far has arrived."""
        pair, responder = self._pairs[connection], self._switch.responders[connection]
        sent = pair.sender.highest
        if _has_passed(responder.expected_psn, sent):
            self._timeline.at(now, arrived)
        else:
            responder.tell_psn, responder.is_telling = (sent - 1) % _PSNS, True
            pair.watchers.append((sent, arrived))

    def handle(self, event: Any) -> None:
        pair, now = self._pairs[event.id], event.at / PS
        if event.kind == c.EVENT_DELIVERED:
            self._deliver(pair, event.value, now)
        elif event.kind == c.EVENT_CNP:
            self._consult(pair, pair.law.on_cnp, now)
        elif event.kind == c.EVENT_ACK:
            self._consult(pair, pair.law.on_ack, now, self._read_ack(pair, event))
        elif event.kind == c.EVENT_LOSS:
            self._consult(pair, pair.law.on_loss, now)
        else:
            self.failed.append((pair.id, f"after {pair.sender.retry_limit} retries"))

    def _deliver(self, pair: _QueuePair, next_psn: int, now: float) -> None:
        while pair.watchers and _has_passed(next_psn, pair.watchers[0][0]):
            self._timeline.at(now, pair.watchers.popleft()[1])
        while pair.undelivered and _has_passed(next_psn, pair.undelivered[0][0]):
            _, size, delivered = pair.undelivered.popleft()
            if delivered:
                self._timeline.at(now + delay.one_way(pair.path, size, pair.payload), delivered)

    def _read_ack(self, pair: _QueuePair, event: Any) -> Ack:
        report, ports = self._switch.reports[event.detail], self._plan.fabric.ports
        journey = report.journey
        ack = Ack(
            (event.at - journey.sent_at) / PS,
            max(report.bytes - pair.reported_bytes, 0),
            max(report.marked_bytes - pair.reported_marks, 0),
            pair.sender.acked,
            pair.sender.highest,
            tuple(
                Hop(hop.at / PS, ports[hop.port].rate, hop.sent_wire_bytes, hop.depth)
                for hop in journey.hops[0 : journey.hop_count]
            ),
        )
        pair.reported_bytes, pair.reported_marks = report.bytes, report.marked_bytes
        return ack

    def _consult(
        self, pair: _QueuePair, handler: Callable[..., None], now: float, *more: Ack
    ) -> None:
        began = time.perf_counter()
        try:
            handler(now, *more)
        except Exception:
            raise _broken_law() from None
        self.law_wall_seconds += time.perf_counter() - began
        if pair.law.timer_at <= now and pair.law.timer_at != pair.timer_at:
            raise LabError(f"{type(pair.law).__name__} set timer_at to a time that is not ahead")
        if self._obey(pair):
            self._pump.repace(pair.id, now)

    def _obey(self, pair: _QueuePair) -> bool:
        """Carry the law's wishes to the pump and the timeline. Return whether the pace changed."""
        law, sender = pair.law, pair.sender
        if not (law.rate >= SLOWEST_RATE and law.window > 0):
            raise LabError(
                f"{type(law).__name__} set a rate of {law.rate} and a window of {law.window}; the "
                f"rate must be at least {SLOWEST_RATE:.0f} b/s, and the window above 0"
            )
        if law.timer_at != pair.timer_at:
            pair.timer_at = law.timer_at
            if law.timer_at < math.inf:
                self._timeline.at(law.timer_at, functools.partial(self._on_timer, pair))
        pace = ps_per_kib(min(law.rate, pair.most_rate))
        window = math.ceil(min(law.window / pair.payload, pair.most_packets))
        changed = pace != sender.ps_per_kib or window != sender.window
        sender.ps_per_kib, sender.window = pace, window
        return bool(changed)

    def _on_timer(self, pair: _QueuePair, now: float) -> None:
        if now == pair.timer_at:  # or the law has moved it since
            pair.timer_at = pair.law.timer_at = math.inf
            self._consult(pair, pair.law.on_timer, now)


def _broken_law() -> LabError:
    return LabError(f"the congestion control raised an exception:\n{traceback.format_exc(-3)}")
