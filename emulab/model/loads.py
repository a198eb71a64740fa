"""The bytes that a plan puts on each port, if the switches split all traffic evenly."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from emulab.model.plan import Plan
from emulab.model.topology.paths import SwitchGraph, intact_graph

# Bytes by the switch where they leave the fabric, and then by the switch where they enter it.
_Demands = dict[int, dict[int, float]]


def expected_loads(plan: Plan) -> dict[int, float]:
    """Return the wire bytes of each port that has any, by its id."""
    fabric, graph = plan.fabric, intact_graph(plan.fabric)
    loads = np.zeros(len(fabric.ports))
    demands: _Demands = defaultdict(lambda: defaultdict(float))
    for connection, sent in (each for bound in plan.bounds.values() for each in bound.sent.items()):
        first, *trunks, last = path = plan.paths[connection]
        is_pinned = bool(plan.connections[connection].via)
        for port in path if is_pinned else (first, last):
            loads[port.id] += sent.wire_bytes
        if trunks and not is_pinned:
            demands[graph.places[last.node]][graph.places[trunks[0].node]] += sent.wire_bytes
    if demands:
        _spread(graph, demands, loads)
    return {port: load for port, load in enumerate(loads.tolist()) if load}


def _spread(graph: SwitchGraph, demands: _Demands, loads: NDArray[np.float64]) -> None:
    """Move all bytes for one switch together, a hop at a time, from the farthest switches on."""
    ports, peers = np.array([(port.id, peer) for own in graph.trunks for port, peer in own]).T
    degrees = np.array([len(own) for own in graph.trunks])
    firsts = degrees.cumsum() - degrees
    for to, sizes in demands.items():
        distances = np.asarray(graph.distances(to))
        held = np.zeros(len(degrees))
        held[list(sizes)] = list(sizes.values())
        for distance in range(distances[list(sizes)].max(), 0, -1):
            switches = np.flatnonzero((distances == distance) & (held > 0))
            counts = degrees[switches]
            owners = switches.repeat(counts)
            # The places of all their trunks: each switch's count up from its first.
            offsets = firsts[switches] - (counts.cumsum() - counts)
            trunks = np.arange(len(owners)) + offsets.repeat(counts)
            leads_on = distances[peers[trunks]] < distance
            owners, trunks = owners[leads_on], trunks[leads_on]
            parts = held[owners] / np.bincount(owners)[owners]
            loads[ports[trunks]] += parts
            held += np.bincount(peers[trunks], parts, len(held))
