"""The event loop of one attempt. The pump and Python take turns on one CPU, in emulated order."""

import copy
import gc
import sys
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing.connection import Connection as Channel
from typing import TypeVar

from emulab.engine import counters, stall_report
from emulab.engine.captures import Captures
from emulab.engine.core.bindings import PS, c
from emulab.engine.executor import Executor
from emulab.engine.faults import Faults
from emulab.engine.mininet import cpus, verdict
from emulab.engine.mininet.control_thread import Housekeeper
from emulab.engine.mininet.lab import Lab
from emulab.engine.mininet.programs import Programs
from emulab.engine.mininet.tcp import TcpCounts
from emulab.engine.observation import Attempt, Observation, Progress, Status
from emulab.engine.pauses import Pauses
from emulab.engine.readings import Reader
from emulab.engine.sampler import Sampler
from emulab.engine.stall import Stillness
from emulab.engine.timeline import Callback, Timeline
from emulab.engine.transfers import Transfers
from emulab.errors import LabError
from emulab.model.workload.graph import Job, Op

_Answer = TypeVar("_Answer")
_TURN_WALL_SECONDS = 0.02  # the longest that the pump runs before Python looks around
_NOTABLE_SHARE = 0.2  # of the wall time, above which a slow plug-in is named
_LAGGARDS = {"senders": c.LAG_SENDER, "ports": c.LAG_PORT, "PFC gates": c.LAG_GATE}


class Loop:
    def __init__(self, attempt: Attempt, lab: Lab, parent: Channel) -> None:
        self._attempt, self._lab = attempt, lab
        plan = self._plan = attempt.plan
        self._shared = lab.switch.lab
        self._timeline = Timeline()
        self._transfers = Transfers(plan, lab, attempt.dilation, self._timeline)
        self._programs = Programs(plan, lab, attempt.dilation, self._timeline)
        self._captures = Captures(plan, lab)
        self._executor = Executor(plan.jobs, self._timeline, self._perform, self._ended)
        self.records = self._executor.records
        self._sampler = Sampler(plan, lab.switch, self._timeline)
        self._housekeeper = Housekeeper(
            lab, parent, self._timeline, self._transfers.take_paths, self._progress
        )
        self._faults = Faults(plan, lab, self._timeline, self._transfers, self._housekeeper)
        self._pauses = Pauses(plan, lab, self._timeline, self._faults.note)
        self._stillness = Stillness(attempt, lab, self._faults, self._pauses)
        self._errands: deque[Callable[[], object]] = deque()
        self._losses = verdict.Losses()
        self._lost_ps = 0
        self._overdue_seconds = 0.0
        self._spoilt = False
        self._received = lab.switch.received_bytes()
        self._planned = [each.id for each in plan.connections if plan.bounds[each.job].bytes]
        self._planned_bytes = sum(bound.bytes for bound in plan.bounds.values())
        self._began_wall = self._checked_wall = 0.0
        self._reader = None
        if attempt.is_watched:
            tcp = self._transfers.tcp
            self._reader = Reader(plan, lab, self._sampler, tcp, self.records, self._losses)

    def run(self) -> Observation:
        """Play every job to its end."""
        for job in self._plan.jobs:
            if job.trigger is None:
                self._executor.start(job)
        status, messages = self.play(lambda: self._executor.finished)
        now = self._lab.now()
        if status == "complete":
            now = max(record.end or 0.0 for record in self._executor.records.values())
        wall_seconds = time.monotonic() - self._began_wall
        samples = self._sampler.samples(now)
        # Before the halt: it cuts the last ACKs off, and the kernel then resends for nothing.
        tcp = self._transfers.tcp.count()
        drained = status == "complete" and self._drain()
        self._programs.stop()
        self._housekeeper.stop()
        if uncaptured := self._lab.pump.uncaptured:
            messages.append(
                f"{uncaptured:,} packets were not captured; raise the capture's packets"
            )
        seen = self._observe(status, now, drained, tcp)
        seen.messages, seen.samples, seen.wall_seconds = messages, samples, wall_seconds
        seen.captures = list(self._captures.pcap_files())
        return seen

    def play(self, is_over: Callable[[], bool]) -> tuple[Status, list[str]]:
        """Start the clock, and keep the lab going in the calling thread."""
        plan, attempt, housekeeper = self._plan, self._attempt, self._housekeeper
        housekeeper.start(attempt.cpu)
        gc.unfreeze()
        gc.collect()  # the lab before this one, with its sockets and maps
        gc.freeze()  # a full collection of all the imports would stop the pump for long
        sys.setswitchinterval(2e-4)
        cpus.take_cpu(attempt.cpu, urgently=plan.keeps_pace)
        shortest_delay = min(port.delay for port in plan.fabric.ports)
        # A real program would see a held clock as a gap in its own.
        may_hold = not plan.has_programs
        self._lab.pump.start(attempt.dilation, plan.burst_seconds, shortest_delay, may_hold)
        self._began_wall = time.monotonic()
        try:
            while not is_over():
                self._take_turn()
                if housekeeper.failure:
                    return "failed", [housekeeper.failure]
                if housekeeper.interrupted or (self._spoilt and not is_over()):
                    return "interrupted", []
                if self._transfers.failed or self._stillness.is_stalled():
                    causes = self._stillness.causes()
                    return "stalled", stall_report.describe(
                        plan, self._lab, self._transfers, causes
                    )
        except LabError as error:
            return "failed", [str(error)]
        return "complete", []

    def _in_turn(self, errand: Callable[[], _Answer]) -> _Answer:
        """Have the lab's own thread do something for another, and wait for it."""
        done: Future[_Answer] = Future()
        self._errands.append(lambda: done.set_result(errand()))
        return done.result()

    def start_job(self, job: Job) -> None:
        self._in_turn(lambda: self._executor.start(job, self._lab.now()))

    def snapshot(self) -> Observation:
        """Return what has been seen so far. For another thread, like `start_job`."""

        def take() -> Observation:
            seen = self._observe("complete", self._lab.now(), False, self._transfers.tcp.count())
            seen.samples = self._sampler.samples(seen.seconds)
            return copy.deepcopy(seen)

        return self._in_turn(take)

    def _observe(self, status: Status, now: float, drained: bool, tcp: TcpCounts) -> Observation:
        plan, lab, records = self._plan, self._lab, self._executor.records
        lost_by = {name: self._shared.lost_by[who] / PS for name, who in _LAGGARDS.items()}
        lost_by["controller apps"] = self._overdue_seconds
        counts = counters.counts(lab, drained, tcp.timeouts)
        judged = verdict.judge(plan.jobs, records, self._losses, lost_by, counts, now)
        law_share = self._transfers.roce.law_wall_seconds / (time.monotonic() - self._began_wall)
        if judged.reasons and law_share > _NOTABLE_SHARE:
            judged.reasons.append(f"congestion control took {law_share:.0%} of the wall time")
        return Observation(
            status=status,
            dilation=self._attempt.dilation,
            seconds=now,
            wall_seconds=time.monotonic() - self._began_wall,
            began_wall=self._began_wall,
            skipped_seconds=lab.pump.skipped_seconds,
            held_wall_seconds=self._held_wall_seconds(),
            lost_seconds=lost_by,
            verdict=judged,
            jobs=records,
            queues=counters.queue_records(plan, lab),
            connections=list(self._transfers.records(tcp)),
            programs=self._programs.records,
            incidents=self._faults.incidents,
            holdups=self._transfers.holdups.seconds,
            counts=counts,
        )

    def _perform(self, op: Op, now: float, ended: Callback) -> None:
        if op.program is not None:
            self._programs.start(op.program, ended)
        elif op.connection is not None:
            self._transfers.send(op.connection, op.size, now, ended)

    def _take_turn(self) -> None:
        pump = self._lab.pump
        result = pump.run(self._timeline.next_time, _TURN_WALL_SECONDS)
        self._note_losses()
        if result == c.PUMP_DUE:
            self._timeline.fire()
        for event in pump.events():
            self._transfers.handle(event)
        if (wall := time.monotonic()) > self._checked_wall + _TURN_WALL_SECONDS:
            self._checked_wall = wall
            self._programs.check()
            self._transfers.tcp.serve(self._lab.now())  # a connection may have timed out
            if self._reader:
                self._reader.read_if_due(wall)
            while self._errands:
                self._errands.popleft()()

    def _held_wall_seconds(self) -> float:
        return float(self._shared.held / PS * self._attempt.dilation)

    def _drain(self) -> bool:
        """Let the last ACKs and duplicates arrive. Return whether all that can has."""
        pump, housekeeper = self._lab.pump, self._housekeeper
        self._shared.halted = True
        self._faults.end_storms(self._lab.now())
        while not (housekeeper.interrupted or housekeeper.failure):
            if pump.is_empty() or self._stillness.is_still():
                return not self._pauses.stopped(self._lab.now())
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
        if self._reader:
            self._reader.note_round(job, index)
        if self._attempt.may_abandon:
            record = self._executor.records[job.name].rounds[index]
            self._spoilt |= verdict.round_is_spoilt(job, index, record, self._losses)

    def _progress(self) -> Progress:
        done = int(self._received[self._planned].sum())
        reading = self._reader.unsent.popleft() if self._reader and self._reader.unsent else None
        return Progress(self._lab.now(), min(done / max(self._planned_bytes, 1), 1.0), reading)
