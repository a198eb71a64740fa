"""What is known of one attempt: from the lab's readings while it runs, and then from its result."""

import datetime
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from emulab.engine.counters import DROP_COUNTERS, OTHER_COUNTERS
from emulab.engine.observation import Reading
from emulab.model.plan import Plan
from emulab.results.format import Run

RECENT_WALL_SECONDS = 5


class Place(NamedTuple):
    node: str
    port: int
    peer: str
    traffic_class: str


class QueueState(NamedTuple):
    depth: int | None  # None once the run has ended
    peak: int
    sent_bytes: int
    discards: int
    counts: dict[str, int]  # by the field of each of OTHER_COUNTERS
    paused_seconds: float


class Steps(NamedTuple):
    done: int = 0
    seconds: float = 0.0
    last: float = 0.0
    worst: float = 0.0

    def and_one(self, seconds: float) -> "Steps":
        return Steps(self.done + 1, self.seconds + seconds, seconds, max(self.worst, seconds))


@dataclass(frozen=True)
class State:
    """It is replaced whole, so a scrape never meets half of a reading."""

    plan: Plan
    started: str
    status: str = "starting"
    is_valid: bool | None = None
    seconds: float = 0.0
    share_done: float = 0.0
    queues: dict[Place, QueueState] = field(default_factory=dict)
    peaks: tuple[tuple[float, dict[Place, int]], ...] = ()  # each with its wall time
    discards: dict[str, int] = field(default_factory=dict)  # by cause
    # These by job.
    packets: dict[str, int] = field(default_factory=dict)
    retransmitted: dict[str, int] = field(default_factory=dict)
    delivered_bytes: dict[str, int] = field(default_factory=dict)
    steps: dict[str, Steps] = field(default_factory=dict)

    @classmethod
    def begin(cls, plan: Plan) -> "State":
        """Its counters are there from the start, so that a rate misses no first burst."""
        zeros = dict.fromkeys((job.name for job in plan.jobs), 0)
        now = datetime.datetime.now(datetime.timezone.utc)
        return cls(
            plan,
            started=now.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            discards=dict.fromkeys(
                [*(each.drop_cause for each in DROP_COUNTERS), "link", "rule"], 0
            ),
            packets=zeros,
            retransmitted=zeros,
            delivered_bytes=zeros,
            steps={job.name: Steps() for job in plan.jobs if job.traits.is_stepped},
        )

    def discarded(self) -> "State":
        """An attempt that is repeated at a slower clock leaves no figure."""
        return State(self.plan, self.started, "discarded", is_valid=False)

    def recent_peaks(self, wall: float) -> dict[Place, int]:
        """While it runs, the latest reading counts however old it is."""
        recent = [peaks for at, peaks in self.peaks if at > wall - RECENT_WALL_SECONDS]
        recent = recent or [peaks for _, peaks in self.peaks[-1:] if self.status == "running"]
        return {
            place: max(peaks.get(place, 0) for peaks in recent) for place in self.queues if recent
        }

    def _and_peaks(
        self, peaks: dict[Place, int], wall: float
    ) -> tuple[tuple[float, dict[Place, int]], ...]:
        kept = (each for each in self.peaks if each[0] > wall - RECENT_WALL_SECONDS)
        return (*kept, (wall, peaks))

    def _by_job(self, counts: list[int]) -> dict[str, int]:
        totals = Counter(dict.fromkeys(self.packets, 0))
        for connection, count in zip(self.plan.connections, counts, strict=True):
            totals[connection.job] += count
        return totals

    def after(self, reading: Reading, share_done: float, wall: float) -> "State":
        fabric = self.plan.fabric
        names = {each.pfc_priority: name for name, each in self.plan.scenario.classes.items()}
        queues, peaks = {}, {}
        for queue, recent_peak in zip(reading.queues, reading.recent_peaks, strict=True):
            port, name = fabric.ports[queue.port], names.get(queue.queue, f"queue {queue.queue}")
            place = Place(port.node, port.number, fabric.peer(port).node, name)
            peaks[place] = recent_peak
            queues[place] = QueueState(
                depth=min(queue.depth_bytes, queue.peak_bytes),  # tc may lag by a burst
                peak=queue.peak_bytes,
                sent_bytes=queue.sent_bytes,
                discards=queue.drops,
                counts=queue.counts,
                paused_seconds=queue.paused_seconds,
            )
        steps = dict(self.steps)
        for job, seconds in reading.new_rounds:
            if job in steps:
                steps[job] = steps[job].and_one(seconds)
        return replace(
            self,
            status="running",
            is_valid=reading.is_valid,
            seconds=reading.seconds,
            share_done=share_done,
            queues=queues,
            peaks=self._and_peaks(peaks, wall),
            discards={
                each.drop_cause: sum(queue.counts[each.field] for queue in reading.queues)
                for each in DROP_COUNTERS
            }
            | {"link": reading.link_drops, "rule": reading.rule_drops},
            packets=self._by_job(reading.packets),
            retransmitted=self._by_job(reading.retransmitted),
            delivered_bytes=self._by_job(reading.delivered_bytes),
            steps=steps,
        )

    def ended(self, run: Run, wall: float) -> "State":
        queues = {
            Place(q.node, q.port or 0, q.toward, q.traffic_class or f"queue {q.queue}"): QueueState(
                None,
                q.peak_bytes,
                q.sent_bytes,
                q.drops,
                {each.field: getattr(q, each.field) for each in OTHER_COUNTERS},
                q.paused_us / 1e6,
            )
            for q in run.queues
        }
        unseen = {  # the peaks that came after the last reading
            place: queue.peak
            for place, queue in queues.items()
            if place not in self.queues or queue.peak > self.queues[place].peak
        }
        steps = dict.fromkeys(self.steps, Steps())
        for name in steps:
            for time_us in run.jobs[name].rounds_us:
                steps[name] = steps[name].and_one(time_us / 1e6)
        links = {name: job.connections for name, job in run.jobs.items()}
        return replace(
            self,
            status=run.status,
            is_valid=run.fidelity.verdict == "valid",
            seconds=run.emulated_us / 1e6,
            share_done=1.0 if run.status == "complete" else self.share_done,
            queues=queues,
            peaks=self._and_peaks(unseen, wall),
            discards=run.totals.drops_by_cause,
            packets={name: sum(c.data_packets for c in own) for name, own in links.items()},
            retransmitted={
                name: sum(c.retransmitted_packets for c in own) for name, own in links.items()
            },
            delivered_bytes={name: sum(run.series.delivered_bytes.get(name, ())) for name in links},
            steps=steps,
        )
