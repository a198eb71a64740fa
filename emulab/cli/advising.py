"""The work of `emulab advise`: check all, search on labs, and keep what is found as it comes."""

import math
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from emulab.cli.common import Exit, console, say
from emulab.cli.progress import ProgressDisplay
from emulab.cli.starting import await_cpu, check_machine, stop_on_signals
from emulab.engine.mininet.supervisor import Supervisor
from emulab.errors import BadInput
from emulab.model.plan import Plan, make_plans
from emulab.results.folder import LOG, REPORT, RESULT, ResultFolder, write_whole
from emulab.results.format import Run
from emulab.results.report.rows import show_us
from emulab.results.summarise import new_result, summarise
from emulab.tools.advise import output
from emulab.tools.advise.candidate import Trial
from emulab.tools.advise.design import ORIGINAL, original
from emulab.tools.advise.evaluator import Bench, Stopped
from emulab.tools.advise.findings import FILES, Findings
from emulab.tools.advise.ranking import MIN_SEEDS
from emulab.tools.advise.record import Advice, record
from emulab.tools.advise.scores import TIME, Score, leading_jobs, time_name
from emulab.tools.advise.search import least_runs, search
from emulab.tools.export.notes import printable
from emulab.units import parse_number, parse_time

ADVICE, PAGE = "advice.json", "advice.html"


class _Deadline(threading.Event):
    """Counts as set once the user has asked to stop, or its time has come."""

    def __init__(self, asked: threading.Event) -> None:
        super().__init__()
        self.asked, self.at = asked, math.inf

    def is_set(self) -> bool:
        return self.asked.is_set() or time.monotonic() > self.at


def _option(name: str, text: str, parse: Callable[[str], float], problems: list[str]) -> float:
    try:
        return parse(text)
    except ValueError as error:
        problems.append(f"{name}: {error}")
        return math.inf


def prepare(
    source: str, settings: list[str], variants: list[str], budget: str, most_slowdown: str
) -> tuple[Findings, float]:
    """Return a search with nothing found yet, and its budget. Raises BadInput with every fault."""
    problems: list[str] = []
    seconds = _option("--budget", budget, parse_time, problems)
    if (factor := _option("--most-slowdown", most_slowdown, parse_number, problems)) < 1:
        problems.append(f"--most-slowdown: must be at least 1, not {most_slowdown}")
    try:
        design = original(source, settings, variants)
        plans = make_plans(source, settings, variants, "run")  # for faults with their lines
        leading_jobs(plan := design.plan(first := plans[0].scenario.seed, "run"))
    except BadInput as error:
        raise BadInput(*problems, *error.problems) from None
    seeds = max(len(plans), MIN_SEEDS)
    # Runs on the same wiring share most of a bring-up.
    if (least := least_runs(seeds) * plan.wall_seconds + plan.setup_wall_seconds) > seconds:
        problems.append(
            f"--budget: {budget} is too short; the original and one remedy need "
            f"{least_runs(seeds)} runs, or about {math.ceil(least):,} s; give more, or shrink "
            "the jobs"
        )
    if problems:
        raise BadInput(*problems)
    return Findings.of(design, plan, range(first, first + seeds), factor), seconds


def exit_status(found: Findings, interrupted: bool) -> Exit:
    """A remedy that stalls is a finding, and no fault of the search."""
    if interrupted:
        return Exit.INTERRUPTED
    runs = [t.runs[seed] for t in found.trials.values() for seed in t.outcomes]
    own = [found.original.runs[seed] for seed in found.original.outcomes]
    standings = {found.standing(each) for each in found.files().values()}
    if any(run.status == "failed" for run in runs) or any(run.status == "stalled" for run in own):
        return Exit.FAILED
    if "not confirmed" in standings:
        return Exit.FAILED
    if any(run.fidelity.verdict != "valid" for run in runs):
        return Exit.INVALID
    is_unfinished = found.is_cut_short or "unchecked" in standings
    return Exit.FAILED if is_unfinished or found.original.flaw(found.seeds) else Exit.DONE


def _folder(out: Path | None, name: str) -> ResultFolder:
    for path in (out / file for file in (ADVICE, PAGE, *FILES)) if out else ():
        if os.path.lexists(path):
            raise BadInput(f"{path} exists and is never overwritten; choose another --out")
    return ResultFolder(out) if out else ResultFolder.fresh(f"{name}-advice")


class _Session:
    def __init__(self, found: Findings, title: str, budget: float, folder: ResultFolder) -> None:
        self.found, self.title, self.budget, self.folder = found, title, budget, folder
        self.runs: list[Run] = []
        self._printed: list[str] = []
        self._began = time.monotonic()

    def save(self) -> Advice:
        advice = record(self.found, self.title, time.monotonic() - self._began, self.budget)
        write_whole(self.folder.path / ADVICE, f"{advice.model_dump_json(indent=1)}\n".encode())
        return advice

    def search(self, cpu: int, asked: threading.Event) -> None:
        deadline = _Deadline(asked)
        with (
            ProgressDisplay() as display,
            Supervisor(
                cpu, deadline, display.on_attempt, display.on_progress, self._printed.append
            ) as supervisor,
        ):

            def run(plan: Plan, until: float) -> Run:
                if [each.status for each in self.runs[-2:]] == ["failed"] * 2:
                    raise Stopped("two runs in a row failed")
                if not asked.is_set():
                    deadline.at = until
                    self._keep(summarise(plan, supervisor.run(plan)))
                if asked.is_set():
                    raise Stopped("it was interrupted")
                return self.runs[-1]

            def on_run(trial: Trial, seed: int) -> None:
                own = trial.outcomes.get(seed, "stopped for want of time")
                if isinstance(own, Score):
                    own = f"{time_name(self.found.plan)} {show_us(own.figures[TIME].value)}"
                fresh = "fresh " * (seed in self.found.fresh_seeds)
                display.say(printable(f"{fresh}seed {seed}, {own}"))
                self.save()

            search(Bench(self.found, run, self.budget, on_run))

    def _keep(self, run: Run) -> None:
        self.runs.append(run)
        self.folder.save(new_result(self.runs))
        if self._printed:
            write_whole(self.folder.path / LOG, "\n".join([*self._printed, ""]).encode())

    def finish(self) -> None:
        path, advice = self.folder.path, self.save()
        for winner in advice.winners:
            text = self.found.trials[winner.name].design.text(output.heading(advice, winner))
            write_whole(path / winner.file, text.encode())
        write_whole(path / PAGE, output.render_advice(advice))
        output.print_advice(console(), advice, path)
        # Each further design would add seconds to the drawing, and a column to read.
        shown = {ORIGINAL, *(each.name for each in advice.designs if each.rank)}
        if runs := [run for run in self.runs if run.variant in shown]:
            from emulab.results.report.page import render_page  # Matplotlib takes long to import

            write_whole(path / REPORT, render_page(new_result(runs)))
        say(f"Wrote {path / PAGE}" + f", {path / REPORT} and {path / RESULT}" * bool(runs))


def give_advice(
    source: str,
    settings: list[str],
    variants: list[str],
    budget: str,
    most_slowdown: str,
    out: Path | None,
) -> Exit:
    try:
        found, seconds = prepare(source, settings, variants, budget, most_slowdown)
    except BadInput as error:
        check_machine(list(error.problems))
        raise
    check_machine([])
    name = found.plan.scenario.name
    folder, claim, asked = _folder(out, name), await_cpu(), stop_on_signals()
    session = _Session(found, ", ".join([name, *variants[:1]]), seconds, folder)
    try:
        session.search(claim.cpu, asked)
        interrupted = asked.is_set()
        session.finish()
    except OSError as error:
        say(f"cannot write to {folder.path}: {error.strerror}", stderr=True)
        return Exit.FAILED
    return exit_status(found, interrupted)
