"""Shortest paths through the switches."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import networkx as nx

from emulab.model.topology.fabric import Fabric, Port

# The egress ports that a packet takes, from the sender's NIC on.
Path = tuple[Port, ...]


class Paths:
    def __init__(self, fabric: Fabric, down: Collection[int] = ()) -> None:
        """`down` holds port ids. A link is unusable if either of its ends is."""
        self._fabric = fabric
        self._up = {p.id for p in fabric.ports if p.id not in down and p.peer not in down}
        self._trunks = {
            switch: [p for p in fabric.ports_of[switch] if self._is_trunk(p)]
            for switch in fabric.switches
        }
        self._graph = nx.Graph()
        self._graph.add_nodes_from(fabric.switches)
        for switch, ports in self._trunks.items():
            self._graph.add_edges_from((switch, fabric.peer(port).node) for port in ports)
        self._distances: dict[str, dict[str, int]] = {}
        self._hops: dict[tuple[str, str], list[Port]] = {}

    def _is_trunk(self, port: Port) -> bool:
        return port.id in self._up and not self._fabric.peer(port).is_nic

    def next_hops(self, switch: str, to: Port) -> list[Port]:
        """Return the ports of the switch that lie on a shortest path to the NIC."""
        edge = self._fabric.peer(to)
        if to.id not in self._up:
            return []
        if edge.node == switch:
            return [edge]
        if edge.node not in self._distances:
            self._distances[edge.node] = nx.shortest_path_length(self._graph, edge.node)
        if (switch, edge.node) not in self._hops:
            distance = self._distances[edge.node]
            self._hops[switch, edge.node] = [
                port
                for port in self._trunks[switch]
                if switch in distance and distance[self._fabric.peer(port).node] < distance[switch]
            ]
        return self._hops[switch, edge.node]

    def connects(self, start: Port, to: Port) -> bool:
        return start.id in self._up and bool(self.next_hops(self._fabric.peer(start).node, to))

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
        if start.id not in self._up:
            return
        if start.peer == to.id:
            if via is None:
                yield (start,)
            return
        switch = self._fabric.peer(start).node
        for hop in self.next_hops(switch, to):
            for rest in self.between(hop, to, None if switch == via else via):
                yield (start, *rest)
