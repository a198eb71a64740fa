"""Plays the jobs' graphs: starts each operation when those before it have ended."""

import functools
from collections.abc import Callable, Generator, Sequence

from emulab.runner.observation import JobRecord, RoundRecord, Span
from emulab.runner.timeline import Callback, Timeline
from emulab.workload.graph import Graph, Job, Op

# Starts a send or a program. Takes the time, and what to call when it has ended.
Perform = Callable[[Op, float, Callback], None]
# Is told a job and the index of a round that has just ended.
RoundEnded = Callable[[Job, int], None]


class _Wiring:
    """A graph's edges turned around, shared by all its rounds."""

    def __init__(self, graph: Graph) -> None:
        self.waits = [len(op.after) for op in graph.ops]
        self.first = [index for index, count in enumerate(self.waits) if not count]
        self.successors: list[list[int]] = [[] for _ in graph.ops]
        for index, op in enumerate(graph.ops):
            for before in op.after:
                self.successors[before].append(index)
        self.measure_ending_at = {each.end: place for place, each in enumerate(graph.measures)}


class _Round:
    def __init__(
        self,
        graph: Graph,
        wiring: _Wiring,
        record: RoundRecord,
        timeline: Timeline,
        perform: Perform,
    ) -> None:
        self._graph, self._wiring, self._record = graph, wiring, record
        self._timeline, self._perform = timeline, perform
        self._waits = wiring.waits.copy()
        self._ends = [0.0] * len(graph.ops)
        self._left = len(graph.ops)
        self._waiters: list[Callback] = []
        self._now = 0.0

    def start(self, now: float) -> None:
        for index in self._wiring.first:
            self._start_op(index, now)

    def when_done(self, callback: Callback) -> None:
        if self._record.end is None:
            self._waiters.append(callback)
        else:
            self._timeline.at(self._record.end, callback)

    def _start_op(self, index: int, now: float) -> None:
        op, ended = self._graph.ops[index], functools.partial(self._end_op, index)
        if op.connection is None and op.program is None:
            self._timeline.at(now + op.seconds, ended)
        else:
            self._perform(op, now, ended)

    def _end_op(self, index: int, now: float) -> None:
        # News of ends may come slightly out of order, so each start takes the latest of them.
        self._ends[index] = now
        self._now = max(self._now, now)
        if (place := self._wiring.measure_ending_at.get(index)) is not None:
            self._record.measures[place] = Span(self._ends[self._graph.measures[place].start], now)
        for successor in self._wiring.successors[index]:
            self._waits[successor] -= 1
            self._ends[successor] = max(self._ends[successor], now)
            if not self._waits[successor]:
                self._start_op(successor, self._ends[successor])
        self._left -= 1
        if not self._left:
            self._record.end = self._now
            for waiter in self._waiters:
                self._timeline.at(self._now, waiter)


class Executor:
    def __init__(
        self, jobs: Sequence[Job], timeline: Timeline, perform: Perform, round_ended: RoundEnded
    ) -> None:
        self._jobs, self._timeline, self._perform = jobs, timeline, perform
        self._round_ended = round_ended
        self._wirings = {id(graph): _Wiring(graph) for job in jobs for graph in job.graphs}
        self.records = {job.name: JobRecord() for job in jobs}
        self._unfinished = 0

    def start(self, job: Job, after: float = 0.0) -> None:
        """Play a job that has no trigger, and those that it triggers. `after` adds to its start."""
        for each in self._jobs:
            if each is job or (each.trigger and each.trigger.of == job.name):
                self.records[each.name] = JobRecord()
        self._unfinished += not job.endless
        self._timeline.at(after + job.start, functools.partial(self._begin, job))

    @property
    def finished(self) -> bool:
        return not self._unfinished

    def _begin(self, job: Job, start: float) -> None:
        play = self._play(job, start)

        def resume(now: float) -> None:
            try:
                play.send(now).when_done(resume)
            except StopIteration:
                self._unfinished -= not job.endless

        next(play).when_done(resume)

    def _play(self, job: Job, now: float) -> Generator[_Round, float, None]:
        """Yield each round that the job must wait for, and take the time at which it ended."""
        record = self.records[job.name]
        followers = [(f, f.trigger) for f in self._jobs if f.trigger and f.trigger.of == job.name]
        writing: dict[str, _Round] = {}
        written_at = {follower.name: now for follower, _ in followers}
        for steps_done in range(job.rounds + 1):
            step_start, blocking = now, []
            for follower, trigger in followers:
                if trigger.is_due(steps_done, step_start - written_at[follower.name]):
                    if follower.name in writing:  # only one checkpoint is under way at a time
                        now = max(now, (yield writing[follower.name]))
                    writing[follower.name] = self._start_round(follower, now, now)
                    written_at[follower.name] = now
                    blocking += [writing[follower.name]] * trigger.blocking
            for checkpoint in blocking:
                now = max(now, (yield checkpoint))
            if steps_done < job.rounds:
                now = yield self._start_round(job, step_start, now)
        record.end = now
        for follower, _ in followers:
            last = writing.get(follower.name)
            self.records[follower.name].end = (yield last) if last else now

    def _start_round(self, job: Job, since: float, now: float) -> _Round:
        rounds = self.records[job.name].rounds
        index = len(rounds)
        graph = job.graph(index)
        rounds.append(RoundRecord(since))
        started = _Round(graph, self._wirings[id(graph)], rounds[-1], self._timeline, self._perform)
        started.when_done(lambda _: self._round_ended(job, index))
        started.start(now)
        return started
