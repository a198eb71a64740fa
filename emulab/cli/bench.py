"""Runs the steps of `emulab accept`, and keeps each step's runs in a folder."""

import math
import threading
from pathlib import Path

from emulab.cli.progress import ProgressDisplay
from emulab.cli.starting import await_cpu, stop_on_signals
from emulab.engine.mininet.supervisor import Supervisor
from emulab.engine.observation import Attempt, Progress, Verdict
from emulab.model.plan import Plan
from emulab.results.folder import LOG, REPORT, ResultFolder, write_whole
from emulab.results.format import Run
from emulab.results.summarise import new_result, summarise
from emulab.tools.accept.record import StepRecord
from emulab.tools.accept.step import NoFigures, Step


class _Either(threading.Event):
    """Is set by itself, or by another."""

    def __init__(self, other: threading.Event) -> None:
        super().__init__()
        self._other = other

    def is_set(self) -> bool:
        return super().is_set() or self._other.is_set()


class Bench:
    """As a context manager it ends the sandbox that its runs share."""

    def __init__(self) -> None:
        self._claim, self.stop = await_cpu(), stop_on_signals()
        self._cut_off, self._deadline = _Either(self.stop), math.inf
        self._display = ProgressDisplay()
        self._output: list[str] = []
        self._supervisor = Supervisor(
            self._claim.cpu, self._cut_off, self._on_attempt, self._on_progress, self._output.append
        )

    def __enter__(self) -> "Bench":
        return self

    def __exit__(self, *exception: object) -> None:
        self._supervisor.__exit__(*exception)

    def _on_attempt(self, attempt: Attempt, before: Verdict | None) -> None:
        self._display.on_attempt(attempt, before)

    def _on_progress(self, progress: Progress) -> None:
        self._display.on_progress(progress)
        if progress.seconds > self._deadline:
            self._cut_off.set()

    def _run(self, plan: Plan, folder: ResultFolder, runs: list[Run]) -> Run:
        if self.stop.is_set():
            raise NoFigures("not measured", "interrupted")
        self._cut_off.clear()
        self._display = ProgressDisplay()
        with self._display:
            seen = self._supervisor.run(plan)
        runs.append(summarise(plan, seen))
        folder.add_captures(runs[-1], seen.captures)
        folder.save(new_result(runs))
        return runs[-1]

    def take(self, step: Step, parent: Path, name: str) -> StepRecord:
        from emulab.results.report.page import render_page  # Matplotlib takes long to import

        runs: list[Run] = []
        self._deadline = step.deadline
        self._output.clear()
        with ResultFolder(parent / name) as folder:
            taken = step.take(lambda plan: self._run(plan, folder, runs))
            if not runs:
                folder.path.rmdir()
                return taken
            taken.folder = name
            write_whole(folder.path / REPORT, render_page(new_result(runs)))
            if self._output:
                write_whole(folder.path / LOG, "\n".join([*self._output, ""]).encode())
        return taken
