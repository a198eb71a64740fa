"""Sets results side by side, and a real cluster's nccl-tests logs beside their sweeps."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from emulab.formats.nccl_tests import Log
from emulab.model.workload.collectives import bus_factor
from emulab.results.format import JobResult, Result, Run
from emulab.results.report.summary import by_variant

_SAME_SIZE = 0.01  # nccl-tests rounds a size down to whole elements for each rank
_SAME_FACTOR = 0.02


@dataclass(frozen=True)
class Pairing:
    """One run of nccl-tests, and the sweeps of the same collective."""

    name: str
    log: Log
    sweeps: dict[str, JobResult]

    def lines(self) -> Iterator[str]:
        """Yield a table of bus bandwidths, for each size that both sides have."""
        yield f"{self.name}, {len(self.log.gpus) or '?'} ranks: bus bandwidth in GB/s"
        line = "{:>14}{:>10}{:>10}{:>12}".format
        for name, job in self.sweeps.items():
            yield f"  against {name}, {job.ranks} ranks"
            shared = [
                (row, point)
                for point in job.sweep or ()
                for row in self.log.rows
                if math.isclose(row.size, point.bytes, rel_tol=_SAME_SIZE) and row.time_us
            ]
            yield (
                line("size (B)", "real", "lab", "lab / real") if shared else "  no size is in both"
            )
            for row, point in shared:
                # From the times, since the log rounds a small bandwidth to 0.
                ranks = len(self.log.gpus) or job.ranks or 2
                real = row.size / row.time_us / 1e3 * bus_factor(job.op or "", ranks)
                yield line(
                    point.bytes,
                    f"{real:.4g}",
                    f"{point.busbw_GBps:.4g}",
                    f"{point.busbw_GBps / real:.2f}",
                )
        if len({host for host, _ in self.log.gpus.values()}) == 1:
            yield "  it ran on one host, so it measures that server and no network"
        if not self.log.op:
            yield "  the log does not name its collective; its bandwidths fit this one"
        if self.log.failure:
            yield f"  it failed after these rows: {self.log.failure}"


def joined(results: dict[str, Result]) -> Result:
    """Return one result with all runs. With several, a variant's name gains its folder's."""
    runs = [
        run.model_copy(update={"variant": f"{name}: {run.variant}"}) if len(results) > 1 else run
        for name, result in results.items()
        for run in result.runs
    ]
    return next(iter(results.values())).model_copy(update={"runs": runs})


def _could_be(log: Log, op: str) -> bool:
    """An old log names no collective, but its bus bandwidth over size per time narrows it down."""
    if log.op:
        return log.op == op
    row = max(log.rows, key=lambda each: each.busbw_GBps)
    if not (row.size and log.gpus):
        return True
    factor = row.busbw_GBps * row.time_us * 1e3 / row.size
    return math.isclose(factor, bus_factor(op, len(log.gpus)), rel_tol=_SAME_FACTOR)


def pairings(runs: Sequence[Run], logs: dict[str, list[Log]]) -> list[Pairing]:
    sweeps = {
        f"{variant}: {name}": job
        for variant, (run, *_) in by_variant(runs).items()
        for name, job in run.jobs.items()
        if job.sweep
    }
    found, seen = [], Counter[str]()
    for source, own in logs.items():
        for log in (log for log in own if log.rows):
            if alike := {name: job for name, job in sweeps.items() if _could_be(log, job.op or "")}:
                seen[name := f"{source}, {log.op}" if log.op else source] += 1
                label = f"{name} ({seen[name]})" if seen[name] > 1 else name
                found.append(Pairing(label, log, alike))
    return found
