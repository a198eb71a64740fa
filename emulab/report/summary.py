"""The figures that the terminal and the page both show, with the variants side by side."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from emulab.results.format import JobResult, Run
from emulab.units import show_size

ABSENT = "-"
ROUND_NAMES = {
    "training": "step",
    "replay": "step",
    "collective": "AllReduce",
    "checkpoint": "checkpoint",
    "flows": "flow",
}


@dataclass(frozen=True)
class Section:
    title: str
    rows: list[tuple[str, list[str]]]  # a label, and a cell for each run


def show_us(microseconds: float | None) -> str:
    if microseconds is None:
        return ABSENT
    return f"{microseconds:,.0f} us" if microseconds >= 100 else f"{microseconds:.1f} us"


def job_kinds(runs: Sequence[Run]) -> dict[str, str]:
    return {name: job.kind for run in runs for name, job in run.jobs.items()}


def _job_rows(job: JobResult) -> Iterator[tuple[str, str]]:
    noun = ROUND_NAMES.get(job.kind, "round")
    if job.jitter and job.jitter.count == 1:
        yield f"{noun} time", show_us(job.jitter.worst_us)
    elif job.jitter:
        yield f"median {noun}", show_us(job.jitter.median_us)
        if job.jitter.p99_us is not None:
            yield f"p99 {noun}", show_us(job.jitter.p99_us)
        yield f"worst {noun}", show_us(job.jitter.worst_us)
        yield "spread", show_us(job.jitter.spread_us)
    if job.kind == "replay" and job.collectives:
        yield "worst collective", show_us(max(each.time_us for each in job.collectives))
        yield "all collectives", show_us(sum(each.time_us for each in job.collectives))
    if job.busbw_GBps is not None:
        yield "bus bandwidth", f"{job.busbw_GBps:.4g} GB/s"
    if job.gpu_busy is not None:
        yield "GPU busy", f"{job.gpu_busy:.1%}"
    if job.duration_us is None:
        yield "unfinished", f"{job.jitter.count if job.jitter else 0} done"


_FABRIC: dict[str, Callable[[Run], str]] = {
    "peak queue": lambda run: show_size(run.totals.peak_queue_bytes),
    "PFC pauses": lambda run: f"{run.totals.pfc_pauses:,}",
    "ECN marks": lambda run: f"{run.totals.ecn_marks:,}",
    "drops": lambda run: f"{run.totals.drops:,}",
    "resent packets": lambda run: f"{run.totals.retransmitted_packets:,}",
}
_RUN: dict[str, Callable[[Run], str]] = {
    "status": lambda run: run.status,
    "verdict": lambda run: run.fidelity.verdict,
    "dilation": lambda run: f"{run.fidelity.dilation:,.0f}",
    "wall time": lambda run: f"{run.wall_seconds:.1f} s",
}


def sections(runs: Sequence[Run]) -> list[Section]:
    found = []
    for name, kind in job_kinds(runs).items():
        cells = [dict(_job_rows(run.jobs[name])) if name in run.jobs else {} for run in runs]
        labels = dict.fromkeys(label for column in cells for label in column)
        rows = [(label, [column.get(label, ABSENT) for column in cells]) for label in labels]
        found.append(Section(name if name == kind else f"{name} ({kind})", rows))
    for title, figures in (("fabric", _FABRIC), ("run", _RUN)):
        found.append(Section(title, [(k, list(map(show, runs))) for k, show in figures.items()]))
    return found


def is_sound(run: Run) -> bool:
    return run.status == "complete" and run.fidelity.verdict == "valid"


def remarks(run: Run) -> list[str]:
    """Return what a reader must know before using this run's numbers."""
    lines = [] if run.status == "complete" else [f"{run.status} at {show_us(run.emulated_us)}"]
    lines += run.messages
    lines += [f"invalid: {reason}" for reason in run.fidelity.reasons]
    if run.fidelity.reasons and run.status == "complete":
        pinned = run.scenario.get("clock", {}).get("dilation", "auto") != "auto"
        way_out = "raise clock.dilation or set it to auto" if pinned else "free a CPU and run again"
        lines.append(f"do not use these numbers; {way_out}")
    return lines
