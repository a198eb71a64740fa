"""Says whether the machine kept up with the emulated clock."""

import bisect
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from emulab.engine.observation import Counts, JobRecord, RoundRecord, Span, Verdict
from emulab.model.workload.graph import Job
from emulab.units import show_time

TOLERANCE = 0.04  # of a reported time, that the lab may have lost
SMALLEST_JUDGED = 10**6  # bytes; a job's smaller transfers are judged together


class Losses:
    """When the lab fell behind. Losses that overlap count once."""

    def __init__(self) -> None:
        self._starts: list[float] = []
        self._ends: list[float] = []
        self._before: list[float] = []  # the total up to each start

    def add(self, end: float, seconds: float) -> None:
        start = max([end - seconds, *self._ends[-1:]])
        if start < end:
            self._before.append(self._until(start))
            self._starts.append(start)
            self._ends.append(end)

    def _until(self, time: float) -> float:
        last = bisect.bisect_right(self._starts, time) - 1
        if last < 0:
            return 0.0
        return self._before[last] + min(time, self._ends[last]) - self._starts[last]

    def within(self, span: Span) -> float:
        return self._until(span.end) - self._until(span.start)


class Timed(NamedTuple):
    """Something whose time the result reports."""

    name: str
    size: int
    seconds: float
    lost: float

    @property
    def share(self) -> float:
        return self.lost / self.seconds if self.seconds > 0 else 0.0


def _timed(job: Job, index: int, record: RoundRecord, losses: Losses) -> Iterator[Timed]:
    graph = job.all_graphs[record.graph]
    name = job.name
    if job.traits.times_rounds:
        name = f"{job.traits.round_name} {index} of {job.name}"
        if record.end is not None:
            span = Span(record.start, record.end)
            yield Timed(name, graph.bytes, span.seconds, losses.within(span))
    for place, span in record.measures.items():
        measure = graph.measures[place]
        number = index if job.trigger else place
        label = f"{measure.kind} {number} of {name}"
        yield Timed(label, measure.size, span.seconds, losses.within(span))


def round_is_spoilt(job: Job, index: int, record: RoundRecord, losses: Losses) -> bool:
    """Whether this round alone makes the run invalid, whatever follows."""
    timed = _timed(job, index, record, losses)
    return any(each.size >= SMALLEST_JUDGED and each.share > TOLERANCE for each in timed)


def _judged(job: Job, record: JobRecord, losses: Losses, until: float) -> Iterator[Timed]:
    small: list[Timed] = []
    for index, each_round in enumerate(record.rounds):
        for timed in _timed(job, index, each_round, losses):
            if timed.size >= SMALLEST_JUDGED:
                yield timed
            else:
                small.append(timed)
    seconds, lost = sum(each.seconds for each in small), sum(each.lost for each in small)
    yield Timed(f"the small transfers of {job.name}", 0, seconds, lost)
    if record.rounds:
        whole = Span(record.rounds[0].start, until if record.end is None else record.end)
        yield Timed(f"job {job.name}", 0, whole.seconds, losses.within(whole))


def judge(
    jobs: Sequence[Job],
    records: Mapping[str, JobRecord],
    losses: Losses,
    lost_by: Mapping[str, float],
    counts: Counts,
    until: float,
) -> Verdict:
    judged = [timed for job in jobs for timed in _judged(job, records[job.name], losses, until)]
    worst = max(judged, key=lambda timed: timed.share, default=Timed("nothing", 0, 0, 0))
    reasons = []
    if worst.share > TOLERANCE:
        reasons.append(
            f"the lab did not keep up with the clock: in {worst.name} it lost "
            f"{show_time(worst.lost)} of {show_time(worst.seconds)} ({worst.share:.1%}; the limit "
            f"is {TOLERANCE:.0%}), mostly because {max(lost_by, key=lost_by.__getitem__)} were late"
        )
    faults = {
        "packets vanished with no modelled cause": counts.unaccounted,
        "packets overtook others of their connection": counts.reordered,
        "events were lost between the switch and the pump": counts.lost_events,
    }
    reasons += [f"{count:,} {fault}" for fault, count in faults.items() if count]
    return Verdict(reasons, worst.share, was_late=worst.share > TOLERANCE)
