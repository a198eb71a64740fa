"""Collective operations as sends between ranks.

`size` is the whole buffer, as in nccl-tests. Each schedule returns the operations that end it.
"""

from collections.abc import Callable

from emulab.workload.graph import Graph, Measure

# Gives the connection from one rank to another.
Connect = Callable[[int, int], int]

BROADCAST_CHUNK = 512 * 2**10  # what travels down the chain at a time


def split(size: int, parts: int) -> list[int]:
    return [size // parts + (part < size % parts) for part in range(parts)]


def _ring(
    graph: Graph, connect: Connect, ranks: int, size: int, start: int, steps: int
) -> list[int]:
    """In step s, rank r passes chunk r - s on, as soon as that chunk has reached it."""
    chunks = split(size, ranks)
    to_next = [connect(rank, (rank + 1) % ranks) for rank in range(ranks)]
    sends = [start] * ranks
    for step in range(steps):
        sends = [
            graph.send(to_next[rank], chunks[(rank - step) % ranks], [sends[rank - 1]])
            for rank in range(ranks)
        ]
    return sends


def _ring_twice(graph: Graph, connect: Connect, ranks: int, size: int, start: int) -> list[int]:
    return _ring(graph, connect, ranks, size, start, 2 * (ranks - 1))


def _ring_once(graph: Graph, connect: Connect, ranks: int, size: int, start: int) -> list[int]:
    return _ring(graph, connect, ranks, size, start, ranks - 1)


def _chain(graph: Graph, connect: Connect, ranks: int, size: int, start: int) -> list[int]:
    ends = []
    for chunk in split(size, max(1, -(-size // BROADCAST_CHUNK))):
        arrived = start
        for rank in range(ranks - 1):
            arrived = graph.send(connect(rank, rank + 1), chunk, [arrived])
        ends.append(arrived)
    return ends


_SCHEDULES = {
    "allreduce": _ring_twice,
    "allgather": _ring_once,
    "reducescatter": _ring_once,
    "broadcast": _chain,
}
SUPPORTED = tuple(_SCHEDULES)


def add_collective(
    graph: Graph, op: str, connect: Connect, ranks: int, size: int, after: list[int]
) -> int:
    """Add and measure one collective, and return the operation that ends it on every rank."""
    start = graph.join(after)
    end = graph.join(_SCHEDULES[op](graph, connect, ranks, size, start))
    graph.measures.append(Measure(op, start, end, size))
    return end


def most_sends(op: str, ranks: int, size: int) -> int:
    """Return a bound on the sends of one collective, without building it."""
    return ranks * (size // BROADCAST_CHUNK + 1) if op == "broadcast" else 2 * ranks * ranks


def allreduce_bus_bandwidth(size: int, ranks: int, seconds: float) -> float:
    """Return bytes a second, as nccl-tests defines it."""
    return size / seconds * 2 * (ranks - 1) / ranks
