"""Reads a running lab's counters for whoever watches it, in the housekeeper's thread."""

import time
from collections import deque
from collections.abc import Mapping

import numpy as np

from emulab.datapath.bindings import PS
from emulab.lab.lab import Lab
from emulab.plan.plan import Plan
from emulab.runner import verdict
from emulab.runner.observation import Counts, JobRecord, Reading, RoundRecord
from emulab.runner.sampler import Sampler
from emulab.runner.tcp import TcpTransfers
from emulab.workload.graph import Job

_GAP_WALL_SECONDS = 0.25
_MOST_SHARE = 0.01  # of the wall time: meanwhile the data path's turns of Python wait for the GIL
_FIELDS = (
    *("bytes", "peak", "sent_bytes", "marks", "pauses", "closed", "closed_at", "closed_for"),
    *("drops", "headroom_drops", "watchdog_drops"),
)


class Reader:
    """It changes nothing that the data path reads, and takes no lock."""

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
        self.ended: deque[tuple[Job, int]] = deque()  # rounds, since the last reading
        self._is_spoilt = False
        self._due_wall = 0.0
        sampler.keep_peaks()

    def read(self) -> Reading | None:
        """Return one if it is due. What drains after the last job is no part of the run's time."""
        if (began := time.monotonic()) < self._due_wall or self._lab.switch.lab.halted:
            return None
        cpu_began = time.thread_time()
        reading = self._take()
        cost = time.thread_time() - cpu_began
        self._due_wall = began + max(_GAP_WALL_SECONDS, cost / _MOST_SHARE)
        return reading

    def _take(self) -> Reading:
        switch = self._lab.switch
        now = switch.lab.seen
        queues = {name: view.copy() for name, view in self._fields.items()}
        delivered = switch.received_bytes().copy()
        packets, resent = (
            self._lab.pump.sender_field(name).copy() for name in ("packets", "retransmitted")
        )
        for connection, segments in self._tcp.segments().items():
            packets[connection], resent[connection] = segments
        closed_now = np.maximum(now - queues.pop("closed_at"), 0) * queues.pop("closed")
        queues["paused_ps"] = queues.pop("closed_for") + closed_now
        queues["recent_peak"] = self._sampler.take_peaks()
        used = np.nonzero(np.any(list(queues.values()), axis=0))
        rounds = self._new_rounds()
        return Reading(
            seconds=now / PS,
            is_valid=self._is_valid(now / PS),
            queues={"port": used[0].tolist(), "queue": used[1].tolist()}
            | {name: values[used].tolist() for name, values in queues.items()},
            link_drops=int(switch.port_field("link_drops").sum()),
            rule_drops=int(switch.port_field("rule_drops").sum()),
            packets=packets.tolist(),
            retransmitted=resent.tolist(),
            delivered_bytes=delivered.tolist(),
            new_rounds=rounds,
        )

    def _new_rounds(self) -> list[tuple[str, float]]:
        rounds = []
        for _ in range(len(self.ended)):
            job, index = self.ended.popleft()
            record = self._records[job.name].rounds[index]
            self._is_spoilt |= verdict.round_is_spoilt(job, index, record, self._losses)
            rounds.append((job.name, record.seconds))
        return rounds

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
