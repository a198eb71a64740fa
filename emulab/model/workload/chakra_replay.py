"""Joins the ranks of a Chakra trace into the graph of one step."""

import graphlib
import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterator

from emulab.errors import BadInput
from emulab.formats.chakra import COLLECTIVE, COMPUTE, RECEIVE, SEND, Node, Rank
from emulab.model.workload.communicators import Communicator
from emulab.model.workload.connections import Connector
from emulab.model.workload.graph import Graph, Resource, check_size
from emulab.model.workload.scaling import shrunk
from emulab.scenario.training_jobs import ReplayJob

Place = tuple[int, int]  # a rank, and a node's id there
_OPS = {op: op for op in ("allreduce", "allgather", "reducescatter", "alltoall", "broadcast")}
_OPS |= {"reducescatterblock": "reducescatter", "barrier": "allreduce"}


def _needs(rank: Rank, own: int) -> set[int]:
    node = rank.nodes[own]
    return {other for other in (*node.control, *node.data) if other in rank.nodes} - {own}


def _in_order(rank: Rank) -> Iterator[int]:
    """Yield the nodes by their ids, but none before what it needs."""
    sorter = graphlib.TopologicalSorter({own: _needs(rank, own) for own in rank.nodes})
    sorter.prepare()
    ready: list[int] = []
    while sorter.is_active():
        for own in sorter.get_ready():
            heapq.heappush(ready, own)
        yield (own := heapq.heappop(ready))
        sorter.done(own)


class ChakraReplay:
    def __init__(self, ranks: list[Rank], connector: Connector, name: str, job: ReplayJob) -> None:
        if len(ranks) != len(job.hosts):
            raise BadInput(
                f"it has {len(ranks)} ranks, so it needs as many hosts, not {len(job.hosts)}"
            )
        check_size(sum(len(rank.nodes) for rank in ranks))
        self._ranks, self._connector, self._name, self._job = ranks, connector, name, job
        self._graph = Graph()
        self._sends: dict[Place, Place] = {}  # by the receive
        self._members: dict[Place, tuple[Place, ...]] = {}  # of each node's collective
        self._before: dict[Place, Place] = {}  # the group's last collective
        self._match()

    def _node(self, place: Place) -> Node:
        return self._ranks[place[0]].nodes[place[1]]

    def _match(self) -> None:
        """The nth send meets the nth receive with its tag, and so do a group's collectives."""
        messages: dict[Hashable, dict[int, list[Place]]] = defaultdict(
            lambda: {SEND: [], RECEIVE: []}
        )
        groups: dict[str, dict[int, list[Place]]] = defaultdict(lambda: defaultdict(list))
        for number, rank in enumerate(self._ranks):
            for own in _in_order(rank):
                node = rank.nodes[own]
                if node.kind == COLLECTIVE:
                    groups[node.group][number].append((number, own))
                elif node.kind in (SEND, RECEIVE):
                    if node.peer in (None, number):
                        raise BadInput(f"node {own} of rank {number} names no other rank")
                    way = (number, node.peer) if node.kind == SEND else (node.peer, number)
                    messages[way, node.tag][node.kind].append((number, own))
        for ends in messages.values():
            if len(ends[SEND]) != len(ends[RECEIVE]):
                number, own = max(ends.values(), key=len)[-1]
                raise BadInput(
                    f"node {own} of rank {number} has no send or receive that matches it"
                )
            self._sends.update(zip(ends[RECEIVE], ends[SEND], strict=True))
        for group, by_rank in groups.items():
            orders = {tuple(self._node(place).op for place in own) for own in by_rank.values()}
            if len(orders) > 1 or (not group and len(by_rank) < len(self._ranks)):
                where = f" of the group {group}" if group else ""
                raise BadInput(
                    f"the ranks{where} do not run the same collectives in the same order"
                )
            firsts = next(iter(by_rank.values()))
            self._before.update(zip(firsts[1:], firsts, strict=False))
            for members in zip(*by_rank.values(), strict=True):
                self._members |= dict.fromkeys(members, members)

    def _leader(self, place: Place) -> Place:
        """A collective is one operation, which its first rank's node stands for."""
        return self._members.get(place, (place,))[0]

    def build(self) -> Graph:
        needs: dict[Place, set[Place]] = defaultdict(set)
        for number, rank in enumerate(self._ranks):
            for own in rank.nodes:
                earlier = [(number, other) for other in _needs(rank, own)]
                earlier += [
                    each[number, own]
                    for each in (self._sends, self._before)
                    if (number, own) in each
                ]
                needs[self._leader((number, own))].update(map(self._leader, earlier))
        try:
            order = list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError as error:
            cycle = " > ".join(f"node {own} of rank {n}" for n, own in error.args[1][:8])
            raise BadInput(f"its ranks wait for each other in a cycle: {cycle}") from None
        for lane in range(len(self._ranks)):
            self._graph.lanes[lane] = []
        ops: dict[Place, int] = {}
        for place in order:
            ops[place] = self._add(place, sorted(ops[each] for each in needs[place]))
        return self._graph

    def _add(self, place: Place, after: list[int]) -> int:
        graph, node, hosts, scale = self._graph, self._node(place), self._job.hosts, self._job.scale
        host, seconds = hosts[place[0]], node.duration_us * 1e-6 * scale
        if node.kind == COMPUTE and node.on_cpu:
            return graph.wait(seconds, after, "cpu", Resource("CPU", host))
        if node.kind == COMPUTE:
            return graph.compute(seconds, after, place[0], Resource("GPU", host))
        if node.kind == SEND:
            connection = self._connector.keep(self._name, host, hosts[node.peer or 0])
            return graph.send(connection, shrunk(node.size, scale), after)
        if node.kind != COLLECTIVE:
            return graph.join(after)
        if node.op not in _OPS:
            raise BadInput(f"it holds {node.op}; replay takes {', '.join(_OPS)}")
        members = self._members[place]
        size = sum(self._node(member).size for member in members)
        size //= 1 if node.op == "allgather" else len(members)  # a node gives its own input
        communicator = Communicator(
            self._connector, self._name, self._job, [hosts[n] for n, _ in members]
        )
        return communicator.run(graph, _OPS[node.op], shrunk(size, scale), after)
