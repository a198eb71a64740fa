"""Reads the data path's counters: at the end of a run, and meanwhile for whoever watches it."""

import time
from collections import deque
from collections.abc import Callable

import numpy as np

from emulab.engine.core.datapath import DataPath
from emulab.engine.counters import QUEUE_COUNTERS
from emulab.engine.observation import QueueRecord, Reading
from emulab.engine.sampler import Sampler
from emulab.engine.transfers import Transfers

_GAP_WALL_SECONDS = 0.25
_MAX_SHARE = 0.01  # of the wall time


def queue_records(datapath: DataPath) -> list[QueueRecord]:
    """Return the queues that have seen any traffic."""
    counted = [each.field for each in QUEUE_COUNTERS]
    fields = ("sent_packets", "sent_bytes", "bytes", "peak", *counted)
    columns = [datapath.paused_seconds(), *map(datapath.queue_field, fields)]
    used = np.nonzero(np.logical_or.reduce([column != 0 for column in columns]))
    rows = zip(*(each.tolist() for each in (*used, *(c[used] for c in columns))), strict=True)
    return [
        QueueRecord(
            port, queue, paused, packets, size, depth, peak, dict(zip(counted, counts, strict=True))
        )
        for port, queue, paused, packets, size, depth, peak, *counts in rows
    ]


class Reader:
    """It reads between two turns of the data path, so the counters and the clock agree."""

    def __init__(
        self,
        datapath: DataPath,
        sampler: Sampler,
        transfers: Transfers,
        is_valid: Callable[[], bool],
    ) -> None:
        self._datapath, self._sampler, self._transfers = datapath, sampler, transfers
        self._is_valid = is_valid
        self.unsent: deque[Reading] = deque()  # it goes to the parent with the next progress
        self.rounds: list[tuple[str, float]] = []  # that have ended since the last reading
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

    def _take(self) -> Reading:
        datapath, peaks = self._datapath, self._sampler.take_peaks()
        queues, counts = queue_records(datapath), self._transfers.counts()
        rounds, self.rounds = self.rounds, []
        return Reading(
            seconds=datapath.now(),
            is_valid=self._is_valid(),
            queues=queues,
            recent_peaks=[int(peaks[each.port, each.queue]) for each in queues],
            link_drops=int(datapath.port_field("link_drops").sum()),
            rule_drops=int(datapath.port_field("rule_drops").sum()),
            packets=[each["packets"] for each in counts],
            retransmitted=[each["retransmitted"] for each in counts],
            delivered_bytes=datapath.responder_field("bytes").tolist(),
            new_rounds=rounds,
        )
