"""The work of `emulab run`: check all, then run the variants and keep each as it ends."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from emulab.cli.common import Exit, console, say
from emulab.cli.progress import ProgressDisplay
from emulab.cli.starting import await_cpu, checked_plans, stop_on_signals
from emulab.engine.mininet.supervisor import Supervisor
from emulab.engine.observation import Attempt, Progress, Verdict
from emulab.model.plan import Plan
from emulab.results.folder import LOG, REPORT, RESULT, ResultFolder, write_whole
from emulab.results.format import Run
from emulab.results.report.terminal import print_runs
from emulab.results.summarise import new_result, summarise

if TYPE_CHECKING:
    from emulab.results.prometheus.exporter import Exporter


def exit_status(runs: Sequence[Run], interrupted: bool) -> Exit:
    if interrupted:
        return Exit.INTERRUPTED
    if any(run.status != "complete" for run in runs):
        return Exit.FAILED
    return Exit.INVALID if any(run.fidelity.verdict != "valid" for run in runs) else Exit.DONE


def run_experiment(
    scenario: str,
    settings: list[str],
    variants: list[str],
    out: Path | None,
    metrics_port: int | None = None,
) -> Exit:
    plans = checked_plans(scenario, settings, variants, "run")
    with contextlib.ExitStack() as stack:
        exporter = None
        if metrics_port:
            from emulab.results.prometheus.exporter import Exporter

            exporter = stack.enter_context(Exporter(metrics_port))
        folder = ResultFolder(out) if out else ResultFolder.fresh(plans[0].scenario.name)
        if exporter:
            say(f"Serving metrics at {exporter.url}", stderr=True)
        return run_plans(plans, folder, exporter=exporter)[1]


def run_plans(
    plans: list[Plan],
    folder: ResultFolder,
    amend: Callable[[Run], Run] = lambda run: run,
    exporter: "Exporter | None" = None,
) -> tuple[list[Run], Exit]:
    """Run them, print the table and fill the folder. Each run is kept as `amend` returns it."""
    claim = await_cpu()
    stop = stop_on_signals()
    runs: list[Run] = []
    try:
        try:
            _run_variants(plans, claim.cpu, stop, folder, runs, amend, exporter)
        finally:
            print_runs(console(), runs)
        from emulab.results.report.page import render_page  # Matplotlib takes long to import

        write_whole(folder.path / REPORT, render_page(new_result(runs)))
    except OSError as error:
        say(f"cannot write to {folder.path}: {error.strerror}", stderr=True)
        if kept := dict.fromkeys(folder.saved_variants):
            say(f"{folder.path / RESULT} keeps {', '.join(kept)}", stderr=True)
        return runs, Exit.FAILED
    say(f"Wrote {folder.path / RESULT} and {folder.path / REPORT}")
    status = exit_status(runs, stop.is_set())
    if exporter and exporter.owes_a_scrape and not stop.is_set():
        say("Waiting for Prometheus to scrape the last figures. Ctrl-C skips that.", stderr=True)
        exporter.await_last_scrape(stop)
    return runs, status


def _run_variants(
    plans: list[Plan],
    cpu: int,
    stop: threading.Event,
    folder: ResultFolder,
    runs: list[Run],
    amend: Callable[[Run], Run],
    exporter: "Exporter | None",
) -> None:
    """Add each run to `runs` and to the result file as it ends."""
    output: list[str] = []
    display = ProgressDisplay()

    def on_attempt(attempt: Attempt, before: Verdict | None) -> None:
        display.on_attempt(attempt, before)
        if exporter:
            exporter.on_attempt(attempt, before)

    def on_progress(progress: Progress) -> None:
        folder.check_room()  # there is no use in going on with a run that cannot be saved
        display.on_progress(progress)
        if exporter:
            exporter.on_progress(progress)

    supervisor = Supervisor(cpu, stop, on_attempt, on_progress, output.append, bool(exporter))
    with display, supervisor:
        for plan in plans:
            seen = supervisor.run(plan)
            run = summarise(plan, seen)
            folder.add_captures(run, seen.captures)
            runs.append(amend(run))
            if exporter:
                exporter.on_run(run)
            folder.save(new_result(runs))
            if output:
                write_whole(folder.path / LOG, "\n".join([*output, ""]).encode())
            display.say(f"{run.status}, {run.fidelity.verdict}, {run.wall_seconds:.1f} s")
            if stop.is_set():
                break
