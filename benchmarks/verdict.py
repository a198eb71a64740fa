"""Checks that the verdict is honest: sudo .venv/bin/python benchmarks/verdict.py

Runs the PFC-only permutation with the elastic clock and at dilations from generous to far too
fast, on a quiet machine and with a process that competes for the data path's CPU. Every run that is
called valid must have every flow within 5% of the slowest clock's. It takes about seven minutes.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

from emulab.engine.session import Session
from emulab.model.plan import Plan, make_plans
from emulab.results.format import Run
from emulab.results.summarise import summarise
from emulab.tools.validate.cases import REFERENCE_PAYLOAD, permutation

DILATIONS: tuple[int | str, ...] = (10_000, "auto", 5000, 3500, 2800, 2400, 2000, 1000, 200)
TOLERANCE = 0.05


def plan_for(size: int, dilation: int | str) -> Plan:
    settings = {
        "nic": {"payload": REFERENCE_PAYLOAD},
        "classes": {"rdma": {"ecn": False}},
        "clock": {"dilation": dilation},
    }
    return make_plans(permutation(size) | settings | {"engine": "mininet"})[0]


@contextlib.contextmanager
def hog(cpu: int) -> Iterator[None]:
    command = ["timeout", "600", "taskset", "-c", str(cpu), "sha256sum", "/dev/zero"]
    with subprocess.Popen(command) as process:
        try:
            yield
        finally:
            process.terminate()


def worst_error(run: Run, truth: Run) -> float:
    pairs = zip(run.jobs["job"].flows or (), truth.jobs["job"].flows or (), strict=True)
    return max(abs((flow.fct_us or 0) / (true.fct_us or 1) - 1) for flow, true in pairs)


def main() -> int:
    data_cpu = max(os.sched_getaffinity(0))  # which a lab takes, if it is the only one

    def run(plan: Plan) -> Run:
        with Session("mininet") as session:
            return summarise(plan, session.run(plan).seen)

    misses = 0
    for size in (10**6, 10**7):
        truth = run(plan_for(size, DILATIONS[0]))
        for machine, beside in (("quiet", contextlib.nullcontext()), ("hog", hog(data_cpu))):
            with beside:
                for dilation in DILATIONS[1:]:
                    each = run(plan_for(size, dilation))
                    error, verdict = worst_error(each, truth), each.fidelity.verdict
                    misses += verdict == "valid" and error > TOLERANCE
                    print(
                        f"{size // 10**6} MB, {machine}, dilation {dilation}: {verdict}, lost "
                        f"{each.fidelity.worst_lost_share:.1%}, worst flow off by {error:.1%}"
                    )
    print(f"{misses} distorted runs were called valid")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
