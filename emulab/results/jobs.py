"""Each kind of job's figures of merit."""

import statistics
from typing import Any

from emulab.engine.observation import JobRecord, Observation, Span
from emulab.model.plan import Plan
from emulab.model.workload.collectives import bus_factor
from emulab.model.workload.graph import Job
from emulab.model.workload.storage_jobs import STORAGE_KINDS
from emulab.results import format as fmt
from emulab.results.figures import gbps, jitter, probe_jitter, us
from emulab.results.flows import flow_figures
from emulab.results.limits import limits
from emulab.results.steps import step_figures
from emulab.results.storage import attached_figures, storage_figures
from emulab.scenario.jobs import ProbeJob


def job_result(plan: Plan, job: Job, seen: Observation, notes: list[str]) -> fmt.JobResult:
    """Adds to `notes` what a reader must know."""
    record = seen.jobs.get(job.name, JobRecord())
    counted = record.rounds[job.warm_up :]
    done = [Span(each.start, each.end) for each in counted if each.end is not None]
    starts = [each.start for each in counted]
    end = seen.seconds if job.endless and seen.status == "complete" else record.end
    times_us = [us(span.seconds) for span in done]
    figures: dict[str, Any] = {}
    if job.kind == "flows":
        figures = flow_figures(plan, job, record, seen)
        times_us = [flow.fct_us for flow in figures["flows"] if flow.fct_us is not None]
    elif job.kind in STORAGE_KINDS:
        figures = storage_figures(job, record)
        times_us = figures.get("time_us") or figures.get("checkpoint_us") or []
        if job.kind != "loader" and done and end is not None:
            end = done[-1].end
        if job.trigger:
            parent = next(each for each in plan.jobs if each.name == job.trigger.of)
            effects, more = attached_figures(job, parent, seen)
            figures |= effects
            notes += more
    elif job.kind == "collective":
        figures = {"time_us": times_us, **_bandwidths(job, done)}
        times_us = [] if len(job.graphs) > 1 else times_us  # unlike sizes have no jitter
    elif job.kind == "incast":
        goodput = gbps(job.graphs[0].bytes * len(done), sum(span.seconds for span in done))
        figures = {"time_us": times_us, "goodput_Gbps": goodput}
    elif job.kind == "probe":
        times_us = [us(each.measures[0].seconds) for each in record.rounds if each.measures]
        figures = {"rtt_us": times_us}
    elif job.kind == "background":
        size = sum(seen.samples.delivered_bytes.get(job.name, ()))
        seconds = (end or seen.seconds) - starts[0] if starts else 0
        figures, times_us = {"goodput_Gbps": gbps(size, seconds) if size else None}, []
    elif job.kind == "command":
        times_us = []
        if program := seen.programs.get(job.name):
            figures = vars(program) | {"wall_seconds": round(program.wall_seconds, 3)}
    else:
        figures = step_figures(plan, job, record, seen)
    starts_us = figures.pop("start_us", list(map(us, starts)))
    if busiest := limits(plan, job, record):
        figures["limits"] = busiest
    if job.scale < 1:
        figures["scale"] = job.scale
    own = plan.scenario.jobs[job.name]
    return fmt.JobResult(
        kind=job.kind,
        duration_us=None if end is None else round(us(end) - (starts_us or [us(end)])[0], 3),
        **figures,
        start_us=starts_us,
        jitter=probe_jitter(times_us, us(own.every))
        if isinstance(own, ProbeJob)
        else jitter(times_us),
        connections=[
            fmt.Connection(
                src=connection.src,
                dst=connection.dst,
                network=connection.network,
                path=list(counted.path),
                data_packets=counted.packets,
                retransmitted_packets=counted.retransmitted,
                naks=counted.naks,
                timeouts=counted.timeouts,
                cnps=counted.cnps,
            )
            for connection, counted in zip(plan.connections, seen.connections, strict=False)
            if connection.job == job.name
        ],
    )


def _bandwidths(job: Job, done: list[Span]) -> dict[str, Any]:
    """The rounds take the sizes in turn. As in nccl-tests, a sweep's figure is the plain mean."""
    op, ranks, points = job.graphs[0].measures[0].kind, len(job.hosts), []
    for index, graph in enumerate(job.graphs[: len(done)]):
        size = graph.measures[0].size
        mean = statistics.fmean(span.seconds for span in done[index :: len(job.graphs)])
        rate = size / mean / 1e9
        bus = round(rate * bus_factor(op, ranks), 4)
        points.append(
            fmt.SweepPoint(bytes=size, time_us=us(mean), algbw_GBps=round(rate, 4), busbw_GBps=bus)
        )
    return {
        "op": op,
        "ranks": ranks,
        "busbw_GBps": round(statistics.fmean(p.busbw_GBps for p in points), 4) if points else None,
        "sweep": points if len(job.graphs) > 1 else None,
    }
