"""Each kind of job's figures of merit."""

import statistics
from collections.abc import Sequence
from typing import Any

from emulab.plan.plan import Plan
from emulab.results import format as fmt
from emulab.results.figures import gbps, p99, us
from emulab.results.flows import flow_figures
from emulab.runner.observation import JobRecord, Observation, Span
from emulab.workload.collectives import bus_factor
from emulab.workload.graph import Job


def jitter(times_us: Sequence[float]) -> fmt.Jitter | None:
    if not times_us:
        return None
    return fmt.Jitter(
        count=len(times_us),
        median_us=round(statistics.median(times_us), 3),
        worst_us=max(times_us),
        spread_us=round(max(times_us) - min(times_us), 3),
        p99_us=p99(times_us),
    )


def job_result(plan: Plan, job: Job, seen: Observation) -> fmt.JobResult:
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
    elif job.kind == "checkpoint":
        delay = job.graphs[0].ops[0].seconds  # it is no part of the writing
        starts = [start + delay for start in starts]
        times_us = [us(span.seconds - delay) for span in done]
        end = done[-1].end if done and end is not None else end
        figures = {"checkpoint_us": times_us}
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
        figures = _steps(job, record, done)
    return fmt.JobResult(
        kind=job.kind,
        duration_us=None if end is None else us(end - (starts or [end])[0]),
        **figures,
        start_us=[us(start) for start in starts],
        jitter=jitter(times_us),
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


def _steps(job: Job, record: JobRecord, done: list[Span]) -> dict[str, Any]:
    busy = None
    if done:
        computing = sum(job.graph(step).compute_seconds for step in range(len(done)))
        busy = round(computing / ((record.end or done[-1].end) - done[0].start), 4)
    return {
        "step_us": [us(span.seconds) for span in done],
        "gpu_busy": busy,
        "collectives": [
            fmt.Collective(
                step=step,
                op=(measure := job.graph(step).measures[place]).kind,
                bytes=measure.size,
                start_us=us(span.start),
                time_us=us(span.seconds),
            )
            for step, each in enumerate(record.rounds)
            for place, span in each.measures.items()
        ],
    }
