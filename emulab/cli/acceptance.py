"""The work of `emulab accept`: check all, then take each design through the steps."""

import datetime
import re
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path

from emulab import __version__
from emulab.acceptance import baseline, record, wording
from emulab.acceptance.limits import Limits, read_limits
from emulab.acceptance.procedure import STEPS, prepare
from emulab.acceptance.record import Design, StepRecord
from emulab.acceptance.step import NoFigures, Step
from emulab.cli.common import Exit, say
from emulab.cli.experiment import keep_captures
from emulab.cli.progress import ProgressDisplay
from emulab.cli.starting import await_cpu, check_machine, stop_on_signals
from emulab.errors import BadInput
from emulab.plan.plan import Plan, make_plans
from emulab.results.folder import LOG, REPORT, ResultFolder, write_whole
from emulab.results.format import Run
from emulab.results.summarise import new_result, summarise
from emulab.runner.supervisor import Supervisor


def exit_status(designs: Sequence[Design]) -> Exit:
    outcomes = {step.outcome for design in designs for step in design.steps}
    if outcomes & {"fail", "not measured"} or any(design.regressions for design in designs):
        return Exit.FAILED
    return Exit.INVALID if "invalid" in outcomes else Exit.DONE


class _Session:
    """Keeps the runs of each step in a folder of their own, and the record after each step."""

    def __init__(self, path: Path, designs: list[Design], limits: Limits) -> None:
        self._path, self._designs, self._limits = path, designs, limits
        self._claim = await_cpu()
        self.stop: threading.Event = stop_on_signals()

    def _folder_name(self, design: Design) -> str:
        """The number keeps apart names that differ only in what a file's name cannot hold."""
        name = re.sub(r"[^\w-]+", "_", wording.design_name(design, self._designs))[:60]
        place = next(n for n, each in enumerate(self._designs, 1) if each is design)
        return f"{place}-{name}/" * (len(self._designs) > 1)

    def take(self, design: Design, step: Step) -> StepRecord:
        name = f"{self._folder_name(design)}step-{step.number}"
        runs: list[Run] = []
        output: list[str] = []
        folder = ResultFolder(self._path / name) if step.plans else None
        with (
            ProgressDisplay() as display,
            Supervisor(
                self._claim.cpu, self.stop, display.on_attempt, display.on_progress, output.append
            ) as supervisor,
        ):

            def run(plan: Plan) -> Run:
                assert folder
                if self.stop.is_set():
                    raise NoFigures("not measured", "interrupted")
                seen = supervisor.run(plan)
                runs.append(summarise(plan, seen))
                keep_captures(plan, seen, runs[-1], folder)
                folder.save(new_result(runs))
                return runs[-1]

            taken = step.take(run)
        if folder and runs:
            from emulab.report.page import render_page  # Matplotlib takes long to import

            taken.folder = name
            write_whole(folder.path / REPORT, render_page(new_result(runs)))
            if output:
                write_whole(folder.path / LOG, "\n".join([*output, ""]).encode())
            folder.release()
        return taken

    def save(self) -> None:
        acceptance = record.Acceptance(
            format=record.FORMAT,
            emulab=__version__,
            created=datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
            limits=self._limits.model_dump(mode="json"),
            designs=self._designs,
        )
        write_whole(self._path / record.FILE, f"{acceptance.model_dump_json(indent=1)}\n".encode())

    def examine(self, design: Design, steps: list[Step], earlier: Design | None) -> None:
        say(wording.design_name(design, self._designs))
        say(*(f"  Note: {assumption}." for assumption in design.assumptions))
        for step in steps:
            if self.stop.is_set():
                return
            design.steps.append(self.take(design, step))
            say(*wording.step_lines(design.steps[-1]))
            self.save()
        if earlier:
            design.regressions, gaps = baseline.compare(design, earlier, self._limits.regression)
            say(f"  Against the baseline's {earlier.variant}:")
            say(*(f"      REGRESSION in {each}" for each in design.regressions))
            say(*(f"      not compared: {each}" for each in gaps))
            if not design.regressions:
                say(f"      no figure is worse by more than {self._limits.regression:.1%}")
            self.save()


def _empty_folder(out: Path | None, name: str) -> ResultFolder:
    try:
        if out and out.is_dir() and any(out.iterdir()):
            raise BadInput(f"{out} is not empty, and nothing is overwritten; choose another --out")
    except OSError as error:
        raise BadInput(f"cannot read {out}: {error.strerror}") from None
    return ResultFolder(out) if out else ResultFolder.fresh(f"{name}-accept")


def run_acceptance(
    scenario: str,
    settings: list[str],
    variants: list[str],
    out: Path | None,
    baseline_folder: Path | None,
    given_limits: list[str],
    chosen: list[int],
) -> Exit:
    numbers = sorted(set(chosen)) or [step.number for step in STEPS]
    problems = []
    if 1 in numbers and not shutil.which("iperf3"):
        problems.append("iperf3: step 1 needs it; run: sudo bash scripts/provision.sh")
    limits, earlier = Limits(), None
    try:
        limits = read_limits(given_limits)
    except BadInput as error:
        problems += error.problems
    try:
        plans = make_plans(scenario, settings, variants, "run")
        prepared = prepare(plans, numbers, limits)
        designs = [design for design, _ in prepared]
        if baseline_folder:
            stored = record.load_acceptance(baseline_folder)
            earlier = baseline.counterparts(stored, designs, numbers)
    except BadInput as error:
        problems += error.problems
    check_machine(problems)

    folder = _empty_folder(out, plans[0].scenario.name)
    session = _Session(folder.path, designs, limits)
    try:
        for place, (design, steps) in enumerate(prepared):
            if not session.stop.is_set():
                session.examine(design, steps, earlier[place] if earlier else None)
                say("")
        session.save()
    except (OSError, BadInput) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        say(f"cannot go on in {folder.path}: {cause}", stderr=True)
        return Exit.FAILED
    for design in designs:
        say(f"{wording.design_name(design, designs)} {wording.conclusion(design, len(numbers))}.")
    say(f"Wrote {folder.path / record.FILE}, and each step's result.json and report.html beside it")
    return Exit.INTERRUPTED if session.stop.is_set() else exit_status(designs)
