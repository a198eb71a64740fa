"""Builds each job of a scenario."""

from emulab.model.topology.fabric import Fabric
from emulab.model.workload import storage_jobs
from emulab.model.workload.connections import Connector
from emulab.model.workload.flows import flows_of
from emulab.model.workload.graph import Graph, Job, Measure
from emulab.model.workload.storage import Clients
from emulab.model.workload.training_job import Course
from emulab.scenario import jobs as spec
from emulab.scenario.job_base import MAX_ROUNDS
from emulab.scenario.schema import Scenario
from emulab.scenario.storage_jobs import BenchJob

_ENDLESS_BYTES = 2**30  # at a time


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
        if isinstance(job, spec.SteppedJob):
            return self._course(name).steps()
        if isinstance(job, spec.AttachedJob):
            return self._course(job.of).attached(name, job)
        if isinstance(job, BenchJob):
            clients = Clients(self._scenario, self._connector, name, job, job.hosts)
            graphs = (storage_jobs.bench(clients, job),)
            return Job(name, job.kind, tuple(job.hosts), graphs, job.repeat, job.start)
        if isinstance(job, spec.IncastJob):
            return self._incast(name, job)
        if isinstance(job, spec.ProbeJob):
            return self._probe(name, job)
        if isinstance(job, spec.BackgroundJob):
            return self._background(name, job)
        graph = Graph()
        graph.run(name)
        return Job(name, job.kind, (job.host,), (graph,), 1, job.start, endless=job.daemon)

    def _course(self, name: str) -> Course:
        job = self._scenario.jobs[name]
        assert isinstance(job, spec.SteppedJob)
        return Course(self._scenario, self._connector, name, job)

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
        rounds = 1 if job.duration else MAX_ROUNDS
        return Job(
            name, job.kind, (job.src,), (graph,), rounds, job.start, endless=not job.duration
        )
