"""Builds each job of a scenario."""

import functools
import itertools
from pathlib import Path

from emulab.errors import BadInput
from emulab.scenario import jobs as spec
from emulab.scenario.schema import Scenario
from emulab.topology.fabric import Fabric
from emulab.workload.collectives import Connect, Group, add_collective
from emulab.workload.connections import Connector
from emulab.workload.flows import flows_of
from emulab.workload.graph import Graph, Job, Measure, Trigger
from emulab.workload.replay import load_replayable, replay_graphs

MOST_SENDS = 5_000_000  # in the graphs of one job; they are held in memory
_ENDLESS_BYTES = 2**30  # at a time


def _check_size(sends: int, remedy: str) -> None:
    if sends > MOST_SENDS:
        raise BadInput(f"needs up to {sends:,} sends, and the limit is {MOST_SENDS:,}; {remedy}")


class JobBuilder:
    """Builds jobs one by one, and collects the connections that they open."""

    def __init__(self, scenario: Scenario, fabric: Fabric) -> None:
        self._scenario, self._fabric = scenario, fabric
        self._connector = Connector(scenario, fabric)
        self._connect, self.connections = self._connector.connect, self._connector.connections

    def build(self, name: str) -> Job:
        job = self._scenario.jobs[name]
        if isinstance(job, spec.FlowsJob):
            return self._flows(name, job)
        if isinstance(job, spec.CheckpointJob):
            return self._checkpoint(name, job)
        if isinstance(job, spec.IncastJob):
            return self._incast(name, job)
        if isinstance(job, spec.ProbeJob):
            return self._probe(name, job)
        if isinstance(job, spec.BackgroundJob):
            return self._background(name, job)
        if isinstance(job, spec.CommandJob):
            graph = Graph()
            graph.run(name)
            return Job(name, job.kind, (job.host,), (graph,), 1, job.start, endless=job.daemon)

        @functools.cache
        def connect(src: int, dst: int, _channel: int) -> int:
            return self._connect(name, job.hosts[src], job.hosts[dst])

        group = self._group(job)
        if isinstance(job, spec.CollectiveJob):
            graphs = _collective(job, connect, group)
            rounds = job.repeat * len(graphs)
        elif isinstance(job, spec.TrainingJob):
            graphs, rounds = _training(job, connect, group), job.steps
        else:
            graphs = _replay(job, connect, group)
            rounds = job.steps or len(graphs)
        return Job(name, job.kind, tuple(job.hosts), graphs, rounds, job.start)

    def _group(self, job: spec.SteppedJob) -> Group:
        servers = [[0]]
        for rank, pair in enumerate(itertools.pairwise(job.hosts), 1):
            if self._connector.is_inside_server(job, *pair):
                servers[-1].append(rank)
            else:
                servers.append([rank])
        if job.algorithm == "hierarchical" and (
            len({*map(len, servers)}) > 1 or len(servers[0]) < 2
        ):
            raise BadInput(
                "hierarchical needs hosts listed by servers with equally many GPUs on NVLink"
            )
        return Group(servers, job.algorithm, job.channels, job.chunk)

    def _flows(self, name: str, job: spec.FlowsJob) -> Job:
        graph = Graph()
        flows = flows_of(self._scenario, self._fabric, name, job)
        first = min(flow.start for flow in flows)
        opened = tuple(
            (f, self._connect(name, f.src, f.dst, f.via, f.traffic_class)) for f in flows
        )
        for flow, connection in opened:
            start = graph.wait(flow.start - first)
            end = graph.send(connection, flow.size, [start])
            graph.measures.append(Measure("flow", start, end, flow.size))
        hosts = dict.fromkeys(flow.src for flow in flows)
        return Job(name, job.kind, tuple(hosts), (graph,), rounds=1, start=first, flows=opened)

    def _incast(self, name: str, job: spec.IncastJob) -> Job:
        graph = Graph()
        for host in job.sources:
            graph.send(self._connect(name, host, job.target), job.size, [])
        return Job(
            name,
            job.kind,
            tuple(job.sources),
            (graph,),
            job.warm_up + job.repeat,
            job.start,
            warm_up=job.warm_up,
        )

    def _probe(self, name: str, job: spec.ProbeJob) -> Job:
        """The next probe leaves after `every`, or when this one is back if that is later."""
        graph = Graph()
        start = graph.join([])
        there = graph.send(self._connect(name, job.src, job.dst), job.size, [start])
        back = graph.send(self._connect(name, job.dst, job.src), job.size, [there])
        graph.measures.append(Measure("probe", start, back, job.size))
        graph.wait(job.every)
        return Job(name, job.kind, (job.src, job.dst), (graph,), job.count, job.start)

    def _background(self, name: str, job: spec.BackgroundJob) -> Job:
        graph = Graph()
        size = max(round(job.rate * job.duration / 8), 1) if job.duration else _ENDLESS_BYTES
        graph.send(self._connect(name, job.src, job.dst), size, [])
        rounds = 1 if job.duration else spec.MOST_ROUNDS
        return Job(
            name, job.kind, (job.src,), (graph,), rounds, job.start, endless=not job.duration
        )

    def _checkpoint(self, name: str, job: spec.CheckpointJob) -> Job:
        """The ranks are cut into equal runs, and each run writes to one target."""
        parent = self._scenario.jobs[job.of]
        assert isinstance(parent, spec.SteppedJob)
        graph = Graph()
        start = graph.wait(job.delay)
        writes = []
        for rank, host in enumerate(parent.hosts):
            target = job.targets[rank * len(job.targets) // len(parent.hosts)]
            writes.append(graph.send(self._connect(name, host, target), job.size_per_rank, [start]))
        graph.measures.append(Measure("checkpoint", start, graph.join(writes), graph.bytes))
        trigger = Trigger(job.of, job.at_step, job.every, blocking=job.mode == "blocking")
        return Job(name, job.kind, tuple(parent.hosts), (graph,), trigger=trigger)


def _collective(job: spec.CollectiveJob, connect: Connect, group: Group) -> tuple[Graph, ...]:
    sizes = job.sizes or [job.size or 0]
    _check_size(
        sum(group.most_sends(job.op, size) for size in sizes), "use fewer hosts or a larger chunk"
    )
    graphs = tuple(Graph() for _ in sizes)
    for graph, size in zip(graphs, sizes, strict=True):
        add_collective(graph, job.op, connect, group, size, [])
    return graphs


def _training(job: spec.TrainingJob, connect: Connect, group: Group) -> tuple[Graph, ...]:
    """The backward pass fills buckets at an even pace, and they are reduced one after another."""
    buckets = range(0, job.gradients, job.bucket)
    _check_size(
        len(buckets) * group.most_sends("allreduce", min(job.bucket, job.gradients)),
        "use a larger bucket",
    )
    graph = Graph()
    gpu = network = graph.compute(job.compute * (1 - job.backward))
    for offset in buckets:
        size = min(job.bucket, job.gradients - offset)
        gpu = graph.compute(job.compute * job.backward * size / job.gradients, [gpu])
        network = add_collective(graph, "allreduce", connect, group, size, [gpu, network])
    return (graph,)


def _replay(job: spec.ReplayJob, connect: Connect, group: Group) -> tuple[Graph, ...]:
    trace = load_replayable(Path(job.trace))
    sends = sum(group.most_sends(c.op, c.buffer_bytes or 0) for c in trace.collectives)
    _check_size(sends, "use fewer hosts or a shorter trace")
    return replay_graphs(trace, connect, group)
