"""Shortest paths through the switches."""

import functools
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator

from emulab.model.topology.fabric import Fabric, Port

# The egress ports that a packet takes, from the sender's NIC on.
Path = tuple[Port, ...]


class SwitchGraph:
    """The working links between switches. A switch goes by its place in `Fabric.switches`."""

    def __init__(self, fabric: Fabric, down: Collection[int]) -> None:
        self.places = {switch: place for place, switch in enumerate(fabric.switches)}
        self.trunks = [  # each port with the switch that it leads to
            [
                (port, self.places[peer.node])
                for port in fabric.ports_of[switch]
                if port.id not in down and not (peer := fabric.peer(port)).is_nic
            ]
            for switch in fabric.switches
        ]
        # In a Clos many switches have the same neighbours, and a search takes each set once.
        alike: dict[frozenset[int], frozenset[int]] = {}
        sets = (frozenset(peer for _, peer in own) for own in self.trunks)
        self._neighbours = [alike.setdefault(each, each) for each in sets]
        self._distances: dict[int, array[int]] = {}
        self._hops: dict[tuple[str, str], list[Port]] = {}

    def distances(self, to: int) -> "array[int]":
        """Return the hops from each switch to this one, or -1 where no path leads."""
        if to not in self._distances:
            found = self._distances[to] = array("i", [-1]) * len(self.trunks)
            front, distance = [to], 0
            while front:
                for switch in front:
                    found[switch] = distance
                reached = set[int]().union(*{self._neighbours[switch] for switch in front})
                front, distance = [switch for switch in reached if found[switch] < 0], distance + 1
        return self._distances[to]

    def next_hops(self, switch: str, to: str) -> list[Port]:
        if (switch, to) not in self._hops:
            distances, here = self.distances(self.places[to]), self.places[switch]
            own = distances[here]
            self._hops[switch, to] = [
                port for port, peer in self.trunks[here] if distances[peer] < own
            ]
        return self._hops[switch, to]


@functools.lru_cache(maxsize=1)
def intact_graph(fabric: Fabric) -> SwitchGraph:
    """The steps of planning share one, and so each other's searches."""
    return SwitchGraph(fabric, ())


class Paths:
    def __init__(self, fabric: Fabric, down: Collection[int] = ()) -> None:
        """`down` holds port ids. A link is unusable if either of its ends is."""
        self._fabric = fabric
        self._down = {*down, *(fabric.ports[port].peer for port in down)}
        self._graph = SwitchGraph(fabric, self._down) if down else intact_graph(fabric)

    def next_hops(self, switch: str, to: Port) -> list[Port]:
        """Return the ports of the switch that lie on a shortest path to the NIC."""
        if to.id in self._down:
            return []
        edge = self._fabric.peer(to)
        return [edge] if edge.node == switch else self._graph.next_hops(switch, edge.node)

    def connects(self, start: Port, to: Port) -> bool:
        return start.id not in self._down and bool(
            self.next_hops(self._fabric.peer(start).node, to)
        )

    def shares(self, start: Port, to: Port) -> dict[Port, float]:
        """Return the share of the traffic on each port, if every switch splits it evenly."""
        shares = front = {start: 1.0}
        while front:
            arriving: dict[str, float] = defaultdict(float)
            for port, share in front.items():
                if not (peer := self._fabric.peer(port)).is_nic:
                    arriving[peer.node] += share
            front = {}
            for switch, share in arriving.items():
                hops = self.next_hops(switch, to)
                front |= {hop: share / len(hops) for hop in hops}
            shares = shares | front
        return shares

    def between(self, start: Port, to: Port, via: str | None = None) -> Iterator[Path]:
        """Yield every shortest path from a port to a NIC, or those that cross the switch `via`."""
        if start.id in self._down:
            return
        if start.peer == to.id:
            if via is None:
                yield (start,)
            return
        switch = self._fabric.peer(start).node
        for hop in self.next_hops(switch, to):
            for rest in self.between(hop, to, None if switch == via else via):
                yield (start, *rest)
