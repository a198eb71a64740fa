"""Turns one rank's PyTorch profiler trace into a graph for each of its steps."""

import functools
import itertools

from emulab.errors import BadInput
from emulab.model.workload.communicators import Communicator
from emulab.model.workload.connections import Connector
from emulab.model.workload.graph import Graph, check_size
from emulab.model.workload.kineto import Trace, TracedCollective
from emulab.model.workload.scaling import shrunk
from emulab.scenario.training_jobs import ReplayJob

# A trace does not say whom a send is for.
REPLAYED = ("allreduce", "allgather", "reducescatter", "alltoall", "broadcast")


def _is_in_subgroup(trace: Trace, traced: TracedCollective) -> bool:
    whole = trace.ranks or max(each.group_size or 0 for each in trace.collectives)
    return traced.group_size not in (None, whole)


def why_not_replayable(trace: Trace) -> str | None:
    if not trace.collectives:
        return "it holds no NCCL collectives"
    if any(c.input_bytes is None for c in trace.collectives):
        return "some of its collectives carry no sizes; record it with record_shapes=True"
    if unknown := sorted({c.op for c in trace.collectives} - set(REPLAYED)):
        return f"it holds {', '.join(unknown)}; replay takes {', '.join(REPLAYED)}"
    for each in {(c.group_size, c.stride): c for c in trace.collectives}.values():
        span = (each.group_size or 0) * (each.stride or 0)
        if _is_in_subgroup(trace, each) and not (trace.ranks and span and not trace.ranks % span):
            return "it has groups smaller than the whole job, whose ranks are not evenly spaced"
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


def replay_trace(
    trace: Trace, connector: Connector, name: str, job: ReplayJob
) -> tuple[tuple[Graph, ...], tuple[str, ...]]:
    """The GPU keeps the trace's pace, but waits for a collective that it waited for there."""
    if reason := why_not_replayable(trace):
        raise BadInput(reason)
    hosts, pace = job.hosts, job.scale / 1e6

    @functools.cache
    def communicators(group: tuple[int, int] | None) -> list[Communicator]:
        """The other ranks are in groups like the traced one's."""
        if group is None:
            return [Communicator(connector, name, job, hosts)]
        if len(hosts) != trace.ranks:
            raise BadInput(f"its process groups need all {trace.ranks} hosts, not {len(hosts)}")
        span, stride = group[0] * group[1], group[1]
        firsts = (block + n for block in range(0, len(hosts), span) for n in range(stride))
        return [
            Communicator(connector, name, job, hosts[first::stride][: group[0]]) for first in firsts
        ]

    graphs: list[Graph] = []
    for start_us, end_us, collectives in steps_of(trace):
        graph = Graph()
        gpu, cursor_us = graph.join([]), start_us
        streams: dict[tuple[int, int] | None, int] = {}
        for traced in collectives:
            gpu = graph.compute(max(traced.start_us - cursor_us, 0) * pace, [gpu])
            size = shrunk(traced.whole_bytes(trace.ranks or len(hosts)), job.scale)
            is_part = _is_in_subgroup(trace, traced)
            group = (traced.group_size or 1, traced.stride or 1) if is_part else None
            after = {gpu, streams.get(group, gpu)}
            streams[group] = graph.join(
                communicator.run(graph, traced.op, size, after, measured=not n)
                for n, communicator in enumerate(communicators(group))
            )
            if not traced.overlapped:
                gpu = streams[group]
            cursor_us = max(cursor_us, traced.start_us if traced.overlapped else traced.end_us)
        graph.compute((end_us - cursor_us) * pace, [gpu])
        graphs.append(graph)
        check_size(sum(len(each.ops) for each in graphs))
    notes = []
    if count := trace.launches_only:
        notes.append(
            f"has {count} collectives without their kernels, so no GPU waits for them before the "
            "step's end, and its compute includes the recorded waits"
        )
    if any(c.op == "alltoall" for c in trace.collectives):
        notes.append("splits each AllToAll evenly, since the trace does not say how")
    return tuple(graphs), tuple(notes)
