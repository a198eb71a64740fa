"""The least time in which a flow can cross an idle fabric: the baseline of its slowdown."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from emulab import wire
from emulab.model import delay
from emulab.model.plan import Plan
from emulab.model.topology.fabric import Port
from emulab.model.topology.paths import Path, Paths
from emulab.model.topology.symmetry import representatives
from emulab.model.workload.graph import Connection
from emulab.scenario.controller import SPREADING


class _Cut(NamedTuple):
    """Links of which every packet crosses one."""

    capacity: float
    slowest: float


_NO_CUT = _Cut(math.inf, math.inf)


class _Routes(NamedTuple):
    """All shortest paths from a switch to another."""

    fastest: dict[tuple[float, ...], Path]  # of those with the same rates, the one of least latency
    narrowest: _Cut


def _latency(path: Path) -> float:
    return sum(port.latency for port in path)


class IdealFct:
    """On one path it is that of the fastest. Over several, it is set by the narrowest cut."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._fabric, self._paths = plan, plan.fabric, Paths(plan.fabric)
        self._representative = representatives(plan.fabric)
        self._known: dict[tuple[str, str, str | None], _Routes] = {}
        # A pin holds only until its switch or a link of it fails, and only under our own routing.
        has_failures = any(change.kind == "down" for change in plan.changes)
        self._heeds_via = plan.scenario.controller.is_shipped and not has_failures

    def seconds(self, first: int, size: int, taken: Sequence[Sequence[str]] = ()) -> float:
        """`taken` has the switches of each of the flow's connections, which may be a detour."""
        connections, own = self._plan.connections, self._plan.connections[first]
        by_nics: dict[tuple[Port, Port], list[int]] = defaultdict(list)
        for stripe, part in own.split(size):
            by_nics[connections[stripe].ends(self._fabric)].append(part)
        return max(self._between(own, *ends, parts, taken) for ends, parts in by_nics.items())

    def _between(
        self,
        own: Connection,
        src: Port,
        dst: Port,
        parts: list[int],
        taken: Sequence[Sequence[str]],
    ) -> float:
        last = self._fabric.peer(dst)
        via = own.via if self._heeds_via else None
        routes = self._routes(self._fabric.peer(src).node, dst, via)
        paths = [(src, *middle, last) for middle in routes.fastest.values()]
        cuts = [_Cut(src.rate, src.rate), _Cut(last.rate, last.rate)]
        detours = [
            path
            for switches in taken
            if len(switches) >= len(paths[0])
            and (switches[0], switches[-1]) == (self._fabric.peer(src).node, last.node)
            for path in self._along(src, switches, last)
        ]
        if not detours and routes.narrowest.capacity < math.inf:
            cuts.append(routes.narrowest)
        paths += detours

        is_spread = self._plan.scenario.load_balancing(own.network) in SPREADING and not via
        bounds = []
        if not is_spread or len(paths[0]) == 2:
            largest = max(parts)
            bounds.append(min(delay.alone(p, largest, own.payload, own.transport) for p in paths))
        if is_spread or len(parts) > 1:
            bounds += [_through(cut, paths, sum(parts), own) for cut in cuts]
        return max(bounds)

    def _along(self, src: Port, switches: Sequence[str], last: Port) -> list[Path]:
        found: dict[tuple[float, ...], Path] = {(): ()}
        for here, there in itertools.pairwise(switches):
            ports = self._fabric.links_between(here, there)
            found = _fastest([(*path, port) for path in found.values() for port in ports])
        return [(src, *middle, last) for middle in found.values()]

    def _routes(self, switch: str, dst: Port, via: str | None) -> _Routes:
        """The ports in it may be those of switches that are cabled alike."""
        edge, via = self._fabric.peer(dst).node, None if switch == via else via
        if switch == edge:
            return _Routes({}, _Cut(0, math.inf)) if via else _Routes({(): ()}, _NO_CUT)
        alike = self._representative
        key = (switch, edge, via) if via else (alike[switch], alike[edge], None)
        if key not in self._known:
            paths, cuts = [], []
            for port in self._paths.next_hops(switch, dst):
                onward = self._routes(self._fabric.peer(port).node, dst, via)
                paths += [(port, *rest) for rest in onward.fastest.values()]
                cuts.append(min(_Cut(port.rate, port.rate), onward.narrowest))
            capacities, slowest = zip(*cuts, strict=True)
            self._known[key] = _Routes(_fastest(paths), _Cut(sum(capacities), min(slowest)))
        return self._known[key]


def _fastest(paths: list[Path]) -> dict[tuple[float, ...], Path]:
    slowest_first = sorted(paths, key=_latency, reverse=True)
    return {tuple(port.rate for port in path): path for path in slowest_first}


def _through(cut: _Cut, paths: list[Path], size: int, own: Connection) -> float:
    """Return the cut's time for the packets, and their time to reach it and to go on from it.

    A short last packet gets there sooner, so the full ones are also counted without it.
    """
    headers = wire.TRANSPORTS[own.transport].packet_headers + wire.WIRE_OVERHEAD
    full, rest = divmod(size, own.payload)
    full_bits, last_bits = 8 * (own.payload + headers), 8 * (rest + headers)

    def seconds(bits: int, smallest: int) -> float:
        trip = min(sum(port.latency + smallest / port.rate for port in path) for path in paths)
        return trip + max(bits / cut.capacity - smallest / cut.slowest, 0)

    return max(
        seconds(full * full_bits, full_bits) if full else 0,
        seconds(full * full_bits + last_bits, last_bits) if rest else 0,
    )
