"""The event loop of one attempt. The pump and Python take turns on one CPU, in emulated order."""

import gc
import sys
import time
from multiprocessing.connection import Connection as Channel

from emulab import wire
from emulab.datapath.bindings import PS, c
from emulab.errors import LabError
from emulab.lab import cpus
from emulab.lab.lab import Lab
from emulab.runner import counters, stuck, verdict
from emulab.runner.executor import Executor
from emulab.runner.housekeeper import Housekeeper
from emulab.runner.observation import Attempt, Observation, Progress, Status
from emulab.runner.queue_pairs import QueuePairs
from emulab.runner.sampler import Sampler
from emulab.runner.timeline import Timeline
from emulab.workload.graph import Job

_TURN_WALL_SECONDS = 0.02  # the longest that the pump runs before Python looks around
_STILL_WALL_SECONDS = 3.0  # with packets queued and none moving, after which a run has stalled
_LAGGARDS = {"senders": c.LAG_SENDER, "ports": c.LAG_PORT, "PFC gates": c.LAG_GATE}


class Loop:
    def __init__(self, attempt: Attempt, lab: Lab, parent: Channel) -> None:
        self._attempt, self._lab = attempt, lab
        plan = self._plan = attempt.plan
        self._shared = lab.switch.lab
        self._timeline = Timeline()
        self._queue_pairs = QueuePairs(plan, lab.switch, lab.pump, self._timeline)
        self._take_paths()
        self._executor = Executor(plan.jobs, self._timeline, self._queue_pairs.send, self._ended)
        self._sampler = Sampler(plan, lab.switch, self._timeline)
        self._housekeeper = Housekeeper(
            lab, parent, self._timeline, self._take_paths, self._progress
        )
        self._losses = verdict.Losses()
        self._lost_ps = 0
        self._overdue_seconds = 0.0
        self._spoilt = False
        self._received = lab.switch.received_bytes()
        self._planned_bytes = sum(bound.bytes for bound in plan.bounds.values())
        slowest = min(port.rate for port in plan.fabric.ports)
        frame = wire.frame_seconds(wire.largest_frame(plan.scenario.nic.payload), slowest)
        # A gate reopens two link delays after its queue has drained.
        longest_rest = 2 * (frame + max(port.delay for port in plan.fabric.ports))
        self._still_wall = _STILL_WALL_SECONDS + longest_rest * attempt.dilation
        self._moved, self._moved_wall = -1, 0.0

    def run(self) -> Observation:
        plan, attempt = self._plan, self._attempt
        self._housekeeper.start(attempt.cpu)
        gc.freeze()  # a full collection of all the imports would stop the pump for long
        sys.setswitchinterval(2e-4)
        cpus.take_cpu(attempt.cpu)
        shortest_delay = min(port.delay for port in plan.fabric.ports)
        self._lab.pump.start(attempt.dilation, plan.burst_seconds, shortest_delay)
        began = time.monotonic()
        try:
            status, messages = self._play()
        except LabError as error:
            status, messages = "failed", [str(error)]
        wall_seconds = time.monotonic() - began
        records = self._executor.records
        now = self._lab.now()
        if status == "complete":
            now = max(record.end or 0.0 for record in records.values())
        samples = self._sampler.finish(now)
        drained = status == "complete" and self._drain()
        self._housekeeper.stop()

        self._note_losses()
        lost_by = {name: self._shared.lost_by[who] / PS for name, who in _LAGGARDS.items()}
        lost_by["controller apps"] = self._overdue_seconds
        counts = counters.counts(self._lab, drained)
        return Observation(
            status=status,
            dilation=attempt.dilation,
            messages=messages,
            seconds=now,
            wall_seconds=wall_seconds,
            skipped_seconds=self._lab.pump.skipped_seconds,
            held_wall_seconds=self._held_wall_seconds(),
            lost_seconds=lost_by,
            verdict=verdict.judge(plan.jobs, records, self._losses, lost_by, counts, now),
            jobs=records,
            queues=counters.queue_records(plan, self._lab),
            connections=counters.connection_records(self._lab),
            counts=counts,
            samples=samples,
        )

    def _play(self) -> tuple[Status, list[str]]:
        housekeeper = self._housekeeper
        while not self._executor.finished:
            self._take_turn()
            if housekeeper.failure:
                return "failed", [housekeeper.failure]
            if housekeeper.interrupted or (self._spoilt and not self._executor.finished):
                return "interrupted", []
            if self._queue_pairs.failed or self._is_still():
                return "stalled", stuck.describe(self._plan, self._lab, self._queue_pairs)
        return "complete", []

    def _take_turn(self) -> None:
        pump = self._lab.pump
        result = pump.run(self._timeline.next_time, _TURN_WALL_SECONDS)
        self._note_losses()
        if result == c.PUMP_DUE:
            self._timeline.fire()
        for event in pump.events():
            self._queue_pairs.handle(event)

    def _is_still(self) -> bool:
        """Whether packets have been waiting for long, with none of them moving."""
        shared = self._shared
        wall = time.monotonic() - self._held_wall_seconds()
        if shared.moved != self._moved or not shared.queued:
            self._moved, self._moved_wall = shared.moved, wall
        return wall - self._moved_wall > self._still_wall

    def _held_wall_seconds(self) -> float:
        return float(self._shared.held / PS * self._attempt.dilation)

    def _drain(self) -> bool:
        """Let the last ACKs and duplicates arrive. Return whether all that can has."""
        pump, housekeeper = self._lab.pump, self._housekeeper
        while not (housekeeper.interrupted or housekeeper.failure):
            if pump.is_empty() or self._is_still():
                return True
            pump.run(self._lab.now() + self._plan.burst_seconds, _TURN_WALL_SECONDS)
        return False

    def _note_losses(self) -> None:
        if (lost_ps := self._shared.lost) != self._lost_ps:
            self._losses.add(self._shared.lost_until / PS, (lost_ps - self._lost_ps) / PS)
            self._lost_ps = lost_ps
        while self._housekeeper.overdue:
            overdue = self._housekeeper.overdue.pop(0)
            self._losses.add(overdue.end, overdue.seconds)
            self._overdue_seconds += overdue.seconds

    def _ended(self, job: Job, index: int) -> None:
        if self._attempt.may_abandon:
            record = self._executor.records[job.name].rounds[index]
            self._spoilt |= verdict.round_is_spoilt(job, index, record, self._losses)

    def _take_paths(self) -> None:
        self._queue_pairs.take_paths(self._lab.cache.paths)

    def _progress(self) -> Progress:
        return Progress(self._lab.now(), int(self._received.sum()) / max(self._planned_bytes, 1))
