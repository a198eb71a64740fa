"""Each kind of job's figures of merit."""

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from emulab.plan.plan import Plan
from emulab.results import format as fmt
from emulab.runner.observation import JobRecord, Observation, Span
from emulab.scenario.jobs import FlowsJob
from emulab.workload.collectives import allreduce_bus_bandwidth
from emulab.workload.graph import Job

SAMPLES_FOR_P99 = 100


def us(seconds: float) -> float:
    return round(seconds * 1e6, 3)


def jitter(times_us: Sequence[float]) -> fmt.Jitter | None:
    if not times_us:
        return None
    enough = len(times_us) >= SAMPLES_FOR_P99
    return fmt.Jitter(
        count=len(times_us),
        median_us=round(statistics.median(times_us), 3),
        worst_us=max(times_us),
        spread_us=round(max(times_us) - min(times_us), 3),
        p99_us=round(statistics.quantiles(times_us, n=100, method="inclusive")[-1], 3)
        if enough
        else None,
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
        figures = _flows(plan, job, record, seen)
        times_us = [flow.fct_us for flow in figures["flows"] if flow.fct_us is not None]
    elif job.kind == "checkpoint":
        delay = job.graphs[0].ops[0].seconds  # it is no part of the writing
        starts = [start + delay for start in starts]
        times_us = [us(span.seconds - delay) for span in done]
        end = done[-1].end if done and end is not None else end
        figures = {"checkpoint_us": times_us}
    elif job.kind == "collective":
        figures = {"time_us": times_us, "busbw_GBps": _bus_bandwidth(job, done)}
    elif job.kind == "incast":
        goodput = _gbps(job.graphs[0].bytes * len(done), sum(span.seconds for span in done))
        figures = {"time_us": times_us, "goodput_Gbps": goodput}
    elif job.kind == "probe":
        times_us = [us(each.measures[0].seconds) for each in record.rounds if each.measures]
        figures = {"rtt_us": times_us}
    elif job.kind == "background":
        size = sum(seen.samples.delivered_bytes.get(job.name, ()))
        seconds = (end or seen.seconds) - starts[0] if starts else 0
        figures, times_us = {"goodput_Gbps": _gbps(size, seconds) if size else None}, []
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


def _gbps(size: float, seconds: float) -> float | None:
    return round(size * 8 / seconds / 1e9, 4) if seconds > 0 else None


def _flows(plan: Plan, job: Job, record: JobRecord, seen: Observation) -> dict[str, Any]:
    spec = plan.scenario.jobs[job.name]
    assert isinstance(spec, FlowsJob)
    spans = record.rounds[0].measures if record.rounds else {}
    times = [0.0, *seen.samples.times]
    sampled = [seen.samples.flow_bytes.get(c.id, []) for c in plan.connections if c.job == job.name]
    flows = [
        fmt.Flow(
            src=flow.src,
            dst=flow.dst,
            bytes=flow.size,
            fct_us=us(spans[place].seconds) if place in spans else None,
            start_us=us(flow.start),
            rate_Gbps=[
                _gbps(size, after - before) or 0.0
                for size, before, after in zip(sampled[place], times, times[1:], strict=False)
            ],
        )
        for place, flow in enumerate(spec.flows)
    ]
    is_whole = len(spans) == len(flows) > 1 and all(sampled)
    return {"flows": flows, "jain_index": _jain(times, sampled, spans) if is_whole else None}


def _jain(times: list[float], sampled: list[list[int]], spans: dict[int, Span]) -> float | None:
    """Jain's index of what each flow delivered, over the samples in which all were under way."""
    first = int(np.searchsorted(times, max(span.start for span in spans.values())))
    last = int(np.searchsorted(times, min(span.end for span in spans.values()), "right")) - 1
    shares = np.array([sum(sizes[first:last]) for sizes in sampled], float)
    if last <= first or not shares.any():
        return None
    return round(float(shares.sum() ** 2 / (len(shares) * (shares**2).sum())), 4)


def _bus_bandwidth(job: Job, done: list[Span]) -> float | None:
    if not done:
        return None
    mean = statistics.fmean(span.seconds for span in done)
    size = job.graphs[0].measures[0].size
    return round(allreduce_bus_bandwidth(size, len(job.hosts), mean) / 1e9, 4)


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
