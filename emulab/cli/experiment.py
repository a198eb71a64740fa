"""The work of `emulab run`: check all, then run the variants and keep each as it ends."""

import signal
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from emulab.cli.common import Exit, console, say
from emulab.cli.progress import ProgressDisplay
from emulab.errors import BadInput
from emulab.lab import cpus
from emulab.lab.prerequisites import examine
from emulab.plan.plan import Plan, make_plans
from emulab.report.terminal import print_runs
from emulab.results.folder import LOG, REPORT, RESULT, ResultFolder, write_whole
from emulab.results.format import Run
from emulab.results.summarise import new_result, summarise
from emulab.runner.supervisor import Supervisor

_CPU_WAIT_WALL_SECONDS = 24 * 3600


def exit_status(runs: Sequence[Run], interrupted: bool) -> Exit:
    if interrupted:
        return Exit.INTERRUPTED
    if any(run.status != "complete" for run in runs):
        return Exit.FAILED
    return Exit.INVALID if any(run.fidelity.verdict != "valid" for run in runs) else Exit.DONE


def _checked_plans(scenario: str, settings: list[str], variants: list[str]) -> list[Plan]:
    plans: list[Plan] = []
    problems: list[str] = []
    try:
        plans = make_plans(scenario, settings, variants)
    except BadInput as error:
        problems += error.problems
    problems += [str(finding) for finding in examine(try_kernel=not problems) if finding.fault]
    if problems:
        raise BadInput(*problems)
    return plans


def _await_cpu() -> cpus.CpuClaim:
    for waited in range(_CPU_WAIT_WALL_SECONDS):
        if claim := cpus.claim_cpu():
            return claim
        if not waited:
            say("Other labs have every CPU. Waiting for one to end.", stderr=True)
        time.sleep(1)
    raise BadInput("no CPU came free within a day")


def run_experiment(
    scenario: str, settings: list[str], variants: list[str], out: Path | None
) -> Exit:
    plans = _checked_plans(scenario, settings, variants)
    folder = ResultFolder(out) if out else ResultFolder.fresh(plans[0].scenario.name)
    claim = _await_cpu()
    stop = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, lambda *_: stop.set())

    runs: list[Run] = []
    try:
        try:
            _run_variants(plans, claim.cpu, stop, folder, runs)
        finally:
            print_runs(console(), runs)
        from emulab.report.page import render_page  # Matplotlib takes long to import

        write_whole(folder.path / REPORT, render_page(new_result(runs)))
    except OSError as error:
        say(f"cannot write to {folder.path}: {error.strerror}", stderr=True)
        return Exit.FAILED
    say(f"Wrote {folder.path / RESULT} and {folder.path / REPORT}")
    return exit_status(runs, stop.is_set())


def _run_variants(
    plans: list[Plan], cpu: int, stop: threading.Event, folder: ResultFolder, runs: list[Run]
) -> None:
    """Add each run to `runs` and to the result file as it ends."""
    output: list[str] = []
    with ProgressDisplay() as display:
        supervisor = Supervisor(cpu, stop, display.on_attempt, display.on_progress, output.append)
        for plan in plans:
            run = summarise(plan, supervisor.run(plan))
            runs.append(run)
            folder.save(new_result(runs))
            if output:
                write_whole(folder.path / LOG, "\n".join([*output, ""]).encode())
            display.say(f"{run.status}, {run.fidelity.verdict}, {run.wall_seconds:.1f} s")
            if stop.is_set():
                break
