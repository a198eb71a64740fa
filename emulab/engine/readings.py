"""Reads a running lab's counters for whoever watches it."""

import time
from collections import deque
from collections.abc import Mapping

import numpy as np

from emulab.engine.core.bindings import PS
from emulab.engine.mininet import verdict
from emulab.engine.mininet.lab import Lab
from emulab.engine.mininet.tcp import TcpTransfers
from emulab.engine.observation import Counts, JobRecord, Reading, RoundRecord
from emulab.engine.sampler import Sampler
from emulab.model.plan import Plan
from emulab.model.workload.graph import Job

_GAP_WALL_SECONDS = 0.25
_MAX_SHARE = 0.01  # of the wall time
_FIELDS = (
    *("bytes", "peak", "sent_bytes", "marks", "pauses", "closed", "closed_at", "closed_for"),
    *("drops", "headroom_drops", "watchdog_drops"),
)
_SIGNS_OF_USE = ("sent_bytes", "drops", "headroom_drops", "pauses", "closed", "closed_for")


class Reader:
    """It reads between two turns of the pump, so the counters and the clock are of one moment."""

    def __init__(
        self,
        plan: Plan,
        lab: Lab,
        sampler: Sampler,
        tcp: TcpTransfers,
        records: Mapping[str, JobRecord],
        losses: verdict.Losses,
    ) -> None:
        self._plan, self._lab, self._sampler, self._tcp = plan, lab, sampler, tcp
        self._records, self._losses = records, losses
        self._fields = {name: lab.switch.queue_field(name) for name in _FIELDS}
        self._used = np.zeros_like(self._fields["bytes"], bool)
        self.unsent: deque[Reading] = deque()  # the housekeeper takes it to the parent
        self._rounds: list[tuple[str, float]] = []
        self._is_spoilt = False
        self._due_wall: float | None = None
        sampler.keep_peaks()

    def read_if_due(self, wall: float) -> None:
        """The first waits too: in a few bursts' time, the frames let out ahead would be a rate."""
        if self._due_wall is None:
            self._due_wall = wall + _GAP_WALL_SECONDS
        elif wall >= self._due_wall and not self.unsent:
            began = time.thread_time()
            self.unsent.append(self._take())
            cost = time.thread_time() - began
            self._due_wall = wall + max(_GAP_WALL_SECONDS, cost / _MAX_SHARE)

    def note_round(self, job: Job, index: int) -> None:
        record = self._records[job.name].rounds[index]
        self._is_spoilt |= verdict.round_is_spoilt(job, index, record, self._losses)
        self._rounds.append((job.name, record.seconds))

    def _take(self) -> Reading:
        switch, fields = self._lab.switch, self._fields
        now, peaks = switch.lab.seen, self._sampler.take_peaks()
        self._used |= peaks > 0
        for name in _SIGNS_OF_USE:
            self._used |= fields[name] > 0
        used = np.nonzero(self._used)
        queues = {name: view[used] for name, view in fields.items()}
        closed_now = np.maximum(now - queues.pop("closed_at"), 0) * queues.pop("closed")
        queues["paused_ps"] = queues.pop("closed_for") + closed_now
        queues |= {"port": used[0], "queue": used[1], "recent_peak": peaks[used]}
        packets, resent = (
            self._lab.pump.sender_field(name).tolist() for name in ("packets", "retransmitted")
        )
        for connection, segments in self._tcp.segments().items():
            packets[connection], resent[connection] = segments
        rounds, self._rounds = self._rounds, []
        return Reading(
            seconds=now / PS,
            is_valid=self._is_valid(now / PS),
            queues={name: values.tolist() for name, values in queues.items()},
            link_drops=int(switch.port_field("link_drops").sum()),
            rule_drops=int(switch.port_field("rule_drops").sum()),
            packets=packets,
            retransmitted=resent,
            delivered_bytes=switch.received_bytes().tolist(),
            new_rounds=rounds,
        )

    def _is_valid(self, now: float) -> bool:
        """Judge each job's time so far as a whole. Its rounds were judged as they ended."""
        shared = self._lab.switch.lab
        wholes = {
            name: JobRecord([RoundRecord(first.start) for first in record.rounds[:1]], record.end)
            for name, record in self._records.items()
        }
        counts = Counts(reordered=shared.reordered, lost_events=shared.lost_events)
        judged = verdict.judge(self._plan.jobs, wholes, self._losses, {"some": 0}, counts, now)
        return judged.is_valid and not self._is_spoilt
