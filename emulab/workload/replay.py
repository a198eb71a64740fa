"""Turns a trace into one graph for each of its steps."""

import functools
import itertools
from pathlib import Path

from emulab.errors import BadInput
from emulab.readers.files import read_input
from emulab.workload.collectives import Connect, Group, add_collective
from emulab.workload.graph import Graph
from emulab.workload.kineto import Trace, TracedCollective, parse_trace

# A trace does not say how an AllToAll splits its bytes, or whom a send is for.
REPLAYED = ("allreduce", "allgather", "reducescatter", "broadcast")


@functools.lru_cache(maxsize=4)
def _parsed(path: Path, _modified: float) -> Trace:
    """Variants share their traces, and a trace takes seconds to parse."""
    return parse_trace(read_input(path), str(path))


def load_replayable(path: Path) -> Trace:
    trace = _parsed(path, path.stat().st_mtime if path.exists() else 0)
    if reason := why_not_replayable(trace):
        raise BadInput(f"cannot replay {path}: {reason}")
    return trace


def why_not_replayable(trace: Trace) -> str | None:
    if not trace.collectives:
        return "it holds no NCCL collectives"
    if not trace.on_gpu or any(c.buffer_bytes is None for c in trace.collectives):
        return (
            "its NCCL kernels carry no sizes; record it with a newer PyTorch, and with both CPU "
            "and CUDA activities"
        )
    if unknown := sorted({c.op for c in trace.collectives} - set(REPLAYED)):
        return f"it holds {', '.join(unknown)}; replay takes {', '.join(REPLAYED)}"
    if len(sizes := {c.group_size for c in trace.collectives} | {trace.ranks}) > 1 + (
        None in sizes
    ):
        return "its collectives run in groups smaller than the whole job"
    return None


def steps_of(trace: Trace) -> list[tuple[float, float, list[TracedCollective]]]:
    """Return each step's start, end and collectives. No step ends inside a collective."""
    marked = trace.steps_us or [trace.extent_us]
    starts = [start for start, _ in marked]
    edges = [min([starts[0], *(c.start_us for c in trace.collectives)])]
    groups: list[list[TracedCollective]] = []
    for after, before in itertools.pairwise([-float("inf"), *starts[1:], float("inf")]):
        groups.append([c for c in trace.collectives if after <= c.start_us < before])
        planned = marked[-1][1] if before == float("inf") else before
        edges.append(max([edges[-1], planned, *(c.end_us for c in groups[-1])]))
    return list(zip(edges, edges[1:], groups, strict=False))


def replay_graphs(trace: Trace, connect: Connect, group: Group) -> tuple[Graph, ...]:
    """The GPU keeps the trace's pace, but waits for a collective that it waited for there."""
    graphs = []
    for start_us, end_us, collectives in steps_of(trace):
        graph = Graph()
        gpu = network = graph.join([])
        cursor_us = start_us
        for traced in collectives:
            gpu = graph.compute(max(traced.start_us - cursor_us, 0) / 1e6, [gpu])
            size = traced.buffer_bytes or 0
            network = add_collective(graph, traced.op, connect, group, size, [gpu, network])
            if not traced.overlapped:
                gpu = network
            cursor_us = max(cursor_us, traced.start_us if traced.overlapped else traced.end_us)
        graph.compute((end_us - cursor_us) / 1e6, [gpu])
        graphs.append(graph)
    return tuple(graphs)
