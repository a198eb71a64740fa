"""From what a lab observed to a run of the result file."""

import datetime
import os
import platform
import statistics
from collections.abc import Sequence
from typing import Any

from emulab import __version__
from emulab.plan.plan import Plan
from emulab.results import format as fmt
from emulab.runner.observation import JobRecord, Observation, Span
from emulab.scenario.jobs import FlowsJob
from emulab.workload.collectives import allreduce_bus_bandwidth
from emulab.workload.graph import Job

SAMPLES_FOR_P99 = 100


def _us(seconds: float) -> float:
    return round(seconds * 1e6, 3)


def new_result(runs: list[fmt.Run]) -> fmt.Result:
    return fmt.Result(
        format=fmt.FORMAT,
        emulab=__version__,
        created=datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        machine={
            "kernel": platform.release(),
            "architecture": platform.machine(),
            "cpus": os.cpu_count() or 1,
            "python": platform.python_version(),
        },
        runs=runs,
    )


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


def summarise(plan: Plan, seen: Observation) -> fmt.Run:
    notes = [
        f"{job.name} wrote no checkpoint: {job.trigger.of} ended before the first was due"
        for job in plan.jobs
        if job.trigger and seen.status == "complete" and not seen.jobs[job.name].rounds
    ]
    names = {each.pfc_priority: name for name, each in plan.scenario.classes.items()}
    samples = seen.samples
    return fmt.Run(
        variant=plan.variant,
        seed=plan.scenario.seed,
        status=seen.status,
        messages=seen.messages + notes,
        wall_seconds=round(seen.wall_seconds, 3),
        emulated_us=_us(seen.seconds),
        scenario=plan.scenario.settings(),
        fidelity=_fidelity(plan, seen),
        jobs={job.name: _job(plan, job, seen) for job in plan.jobs},
        totals=_totals(seen),
        queues=[
            fmt.Queue(
                node=(port := plan.fabric.ports[queue.port]).node,
                toward=plan.fabric.peer(port).node,
                queue=queue.queue,
                traffic_class=names.get(queue.queue),
                sent_packets=queue.sent_packets,
                sent_bytes=queue.sent_bytes,
                peak_bytes=queue.peak_bytes,
                ecn_marks=queue.marks,
                drops=queue.drops + queue.headroom_drops,
                pfc_pauses=queue.pauses,
                paused_us=_us(queue.paused_seconds),
            )
            for queue in seen.queues
        ],
        series=fmt.Series(
            time_us=[_us(time) for time in samples.times],
            delivered_bytes=samples.delivered_bytes,
            deepest_queue_bytes={
                names.get(queue, f"queue {queue}"): depths
                for queue, depths in samples.deepest_queue.items()
            },
            pfc_pauses=samples.pauses,
            ecn_marks=samples.marks,
            drops=samples.drops,
        ),
    )


def _fidelity(plan: Plan, seen: Observation) -> fmt.Fidelity:
    reasons = seen.verdict.reasons if seen.jobs else ["nothing was measured"]
    return fmt.Fidelity(
        verdict="invalid" if reasons else "valid",
        dilation=seen.dilation,
        reasons=reasons,
        worst_lost_share=round(seen.verdict.worst_share, 5),
        lost_us={who: _us(seconds) for who, seconds in seen.lost_seconds.items()},
        resolution_us=_us(plan.burst_seconds),
        skipped_us=_us(seen.skipped_seconds),
        held_wall_seconds=round(seen.held_wall_seconds, 3),
        late_pause_bytes=seen.counts.late_pause_bytes,
        discarded_attempts=[
            fmt.DiscardedAttempt(dilation=dilation, reasons=verdict.reasons)
            for dilation, verdict in seen.discarded
        ],
    )


def _totals(seen: Observation) -> fmt.Totals:
    drops = {
        "buffer": sum(queue.drops for queue in seen.queues),
        "headroom": sum(queue.headroom_drops for queue in seen.queues),
        "rule": seen.counts.rule_drops,
    }
    return fmt.Totals(
        data_packets=sum(each.packets for each in seen.connections),
        retransmitted_packets=sum(each.retransmitted for each in seen.connections),
        drops=sum(drops.values()),
        ecn_marks=sum(queue.marks for queue in seen.queues),
        pfc_pauses=sum(queue.pauses for queue in seen.queues),
        peak_queue_bytes=max((queue.peak_bytes for queue in seen.queues), default=0),
        timeouts=sum(each.timeouts for each in seen.connections),
        sent_packets=seen.counts.sent,
        delivered_packets=seen.counts.delivered,
        drops_by_cause=drops,
        in_flight_packets=seen.counts.in_flight,
        unaccounted_packets=seen.counts.unaccounted,
        slow_path_packets=seen.counts.slow_path,
    )


def _job(plan: Plan, job: Job, seen: Observation) -> fmt.JobResult:
    record = seen.jobs.get(job.name, JobRecord())
    done = [Span(each.start, each.end) for each in record.rounds if each.end is not None]
    starts = [each.start for each in record.rounds]
    duration = None if record.end is None else record.end - (starts or [record.end])[0]
    times_us = [_us(span.seconds) for span in done]
    figures: dict[str, Any]
    if job.kind == "flows":
        figures = {"flows": _flows(plan, job, record)}
        times_us = [flow.fct_us for flow in figures["flows"] if flow.fct_us is not None]
    elif job.kind == "checkpoint":
        delay = job.graphs[0].ops[0].seconds  # it is no part of the writing
        starts = [start + delay for start in starts]
        times_us = [_us(span.seconds - delay) for span in done]
        duration = done[-1].end - starts[0] if done and duration is not None else duration
        figures = {"checkpoint_us": times_us}
    elif job.kind == "collective":
        figures = {"time_us": times_us, "busbw_GBps": _bus_bandwidth(job, done)}
    else:
        figures = _steps(job, record, done)
    return fmt.JobResult(
        kind=job.kind,
        duration_us=None if duration is None else _us(duration),
        **figures,
        start_us=[_us(start) for start in starts],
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


def _flows(plan: Plan, job: Job, record: JobRecord) -> list[fmt.Flow]:
    spec = plan.scenario.jobs[job.name]
    assert isinstance(spec, FlowsJob)
    spans = record.rounds[0].measures if record.rounds else {}
    return [
        fmt.Flow(
            src=flow.src,
            dst=flow.dst,
            bytes=flow.size,
            fct_us=_us(spans[place].seconds) if place in spans else None,
            start_us=_us(flow.start),
        )
        for place, flow in enumerate(spec.flows)
    ]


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
        "step_us": [_us(span.seconds) for span in done],
        "gpu_busy": busy,
        "collectives": [
            fmt.Collective(
                step=step,
                op=(measure := job.graph(step).measures[place]).kind,
                bytes=measure.size,
                start_us=_us(span.start),
                time_us=_us(span.seconds),
            )
            for step, each in enumerate(record.rounds)
            for place, span in each.measures.items()
        ],
    }
