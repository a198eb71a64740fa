"""Adds the work of one pipeline stage to a graph, for all its replicas at once."""

import functools
from collections.abc import Iterable, Mapping

from emulab.model.workload.communicators import Communicator
from emulab.model.workload.connections import Connector
from emulab.model.workload.graph import STRAGGLING, Graph
from emulab.model.workload.placement import Placement
from emulab.scenario.jobs import SteppedJob


class Stage:
    def __init__(
        self,
        graph: Graph,
        connector: Connector,
        name: str,
        job: SteppedJob,
        placement: Placement,
        n: int,
    ) -> None:
        self._graph, self._placement, self._number = graph, placement, n
        self._connect = functools.partial(connector.keep, name)
        self._communicator = functools.cache(functools.partial(Communicator, connector, name, job))
        self._lanes = [replica[n] for replica in placement.lanes]
        stragglers: Mapping[str, float] = getattr(job, "stragglers", {})
        self._slowdowns = [max(stragglers.get(host, 1) for host in lane) for lane in self._lanes]
        # For each replica, what its GPUs and its data-parallel collectives last had to do.
        self._gpus = [graph.join([])] * placement.data
        self._stream = self._gpus.copy()

    def compute(self, seconds: float) -> None:
        for replica, slowdown in enumerate(self._slowdowns):
            lane = replica * self._placement.pipeline + self._number
            done = self._graph.compute(seconds, [self._gpus[replica]], lane)
            if slowdown > 1:
                done = self._graph.wait(seconds * (slowdown - 1), [done], STRAGGLING)
            self._gpus[replica] = done

    def wait_for(self, ops: Iterable[int]) -> None:
        """Stop each replica's GPUs until its operation has ended."""
        self._gpus = [self._graph.join(both) for both in zip(self._gpus, ops, strict=True)]

    def in_lanes(self, op: str, size: int, as_told: bool = False) -> None:
        """Run a tensor-parallel collective, which the GPUs wait for."""
        with self._graph.sending("tensor"):
            self._gpus = [
                self._communicator(lane, as_told).run(self._graph, op, size, [gpu], measured=False)
                for lane, gpu in zip(self._lanes, self._gpus, strict=True)
            ]

    def across(self, across: str, op: str, size: int, blocking: bool = False) -> list[int]:
        """Run a collective among replicas, once for each place in a lane. Return its ends.

        Unless the GPUs wait for it, it runs beside them, after the last of its sort.
        """
        graph, ends = self._graph, self._gpus if blocking else self._stream
        is_expert = across == "expert"
        with graph.sending("expert" if is_expert else "data"):
            for replicas in self._placement.replicas(across):
                ready = graph.join({op for n in replicas for op in (self._gpus[n], ends[n])})
                groups = zip(*(self._lanes[n] for n in replicas), strict=True)
                end = graph.join(
                    self._communicator(hosts, not is_expert).run(
                        graph, op, size, [ready], measured=not (is_expert or place)
                    )
                    for place, hosts in enumerate(groups)
                )
                for n in replicas:
                    ends[n] = end
        return ends.copy()

    def hand_to(self, stage: int, size: int) -> list[int]:
        """Have each host send to its equal in another stage, and go on. Return the arrivals."""
        with self._graph.sending("pipeline"):
            return [
                self._graph.join(
                    self._graph.send(self._connect(src, dst), size, [gpu])
                    for src, dst in zip(lane, replica[stage], strict=True)
                )
                for lane, replica, gpu in zip(
                    self._lanes, self._placement.lanes, self._gpus, strict=True
                )
            ]
