"""Fetches batches ahead of the steps that use them."""

from collections import deque

from emulab.engine.rounds import Player, Round, Signal
from emulab.model.workload.graph import Job, Loading


class Loader:
    def __init__(self, player: Player, job: Job, first_graph: int, now: float) -> None:
        assert isinstance(job.trigger, Loading)
        self._player, self._job, self._loading = player, job, job.trigger
        self._first_graph = first_graph
        self._batches: deque[Signal] = deque()  # asked for, and not yet used
        self._unfetched: deque[Signal] = deque()
        self._fetching: Round | None = None
        self._fetched = 0
        self._refill(now)

    @property
    def next_batch(self) -> Signal:
        return self._batches[0]

    def take(self, now: float) -> None:
        self._batches.popleft()
        self._refill(now)

    def stop(self) -> None:
        self._unfetched.clear()
        if self._fetching:
            self._fetching.cancel()

    def _refill(self, now: float) -> None:
        room = self._loading.prefetch - len(self._batches)
        for _ in range(room - room % self._loading.burst):
            self._batches.append(Signal(self._player.timeline))
            self._unfetched.append(self._batches[-1])
        self._fetch(now)

    def _fetch(self, now: float) -> None:
        if self._fetching or not self._unfetched:
            return
        batch, epoch = self._unfetched.popleft(), self._loading.stage_after
        is_local = epoch is not None and self._fetched >= epoch

        def arrived(time: float) -> None:
            self._fetching, self._fetched = None, self._fetched + 1
            batch.fire(time)
            self._fetch(time)

        self._fetching = self._player.start(self._job, self._first_graph + is_local, now)
        self._fetching.done.then(arrived)
