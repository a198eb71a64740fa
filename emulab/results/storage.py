"""The figures of the jobs that use storage."""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from emulab.engine.observation import JobRecord, Observation, RoundRecord
from emulab.model.workload.graph import Checkpointing, Failing, Job
from emulab.results import format as fmt
from emulab.results.figures import gbps, jitter, us
from emulab.results.projection import project


def _requests(job: Job, record: RoundRecord, of_metadata: bool) -> Iterator[tuple[str, float]]:
    ends = record.op_ends
    for request in job.all_graphs[record.graph].requests:
        if request.is_metadata == of_metadata:
            yield request.client, ends[request.end] - ends[request.start]


def _metadata_wait(job: Job, record: RoundRecord) -> float:
    """Return the time that the unluckiest client spent on opens, locks and closes."""
    waits: dict[str, float] = defaultdict(float)
    for client, seconds in _requests(job, record, of_metadata=True):
        waits[client] += seconds
    return max(waits.values(), default=0.0)


def storage_figures(job: Job, record: JobRecord) -> dict[str, Any]:
    """A round's first operation is a delay, and no part of its reads and writes."""
    done = [each for each in record.rounds if each.end is not None]
    graphs = [job.all_graphs[each.graph] for each in done]
    seconds = [each.seconds - g.ops[0].seconds for each, g in zip(done, graphs, strict=True)]
    size = sum(graph.payload for graph in graphs)
    waits = [_metadata_wait(job, each) for each in done]
    figures: dict[str, Any] = {
        "checkpoint_us" if job.kind == "checkpoint" else "time_us": list(map(us, seconds)),
        "start_us": [
            us(each.start + job.all_graphs[each.graph].ops[0].seconds)
            for each in record.rounds
            if not each.cancelled
        ],
        "goodput_Gbps": gbps(size, sum(seconds)) if size else None,
        "metadata_wait_us": us(statistics.fmean(waits)) if any(waits) else None,
    }
    if job.kind == "checkpoint":
        figures["stall_us"] = [us(each.stalled) for each in done]
    elif job.kind == "storage-bench" and done:
        times = [us(time) for each in done for _, time in _requests(job, each, of_metadata=False)]
        figures |= {"requests": jitter(times), "iops": round(len(times) / sum(seconds), 1)}
    return figures


def attached_figures(job: Job, parent: Job, seen: Observation) -> tuple[dict[str, Any], list[str]]:
    """Return what a checkpoint or a failure did to its job, and what a reader must know."""
    record, steps = (seen.jobs.get(each.name, JobRecord()) for each in (job, parent))
    notes = [
        f"{job.name}: the failure cut a checkpoint off, so it is not counted"
        for each in record.rounds
        if each.cancelled and job.kind == "checkpoint"
    ]
    if isinstance(job.trigger, Checkpointing) and job.trigger.horizon:
        if isinstance(found := project(parent, steps, job.trigger, record), str):
            return {}, [f"{job.name} has no projection: {found}"]
        return {"projection": found}, []
    if isinstance(job.trigger, Failing) and record.rounds and record.rounds[0].end is not None:
        undone = [each.seconds - sum(each.waited.values()) for each in steps.rounds if each.undone]
        recovery = fmt.Recovery(
            at_us=us(record.rounds[0].start),
            restart_us=us(record.rounds[0].seconds),
            lost_steps=len(undone),
            lost_work_us=us(sum(undone)),
            ranks_after=len(parent.later_hosts),
        )
        if not record.rounds[0].graph:
            notes.append(f"{job.name}: no checkpoint was whole, so {parent.name} began again")
        return {"recovery": recovery}, notes
    return {}, notes
