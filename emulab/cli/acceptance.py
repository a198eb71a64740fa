"""The work of `emulab accept`: check all, then take each design through the steps."""

import datetime
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from emulab import __version__
from emulab.cli.bench import Bench
from emulab.cli.common import Exit, say
from emulab.cli.starting import check_machine
from emulab.errors import BadInput
from emulab.model.plan import make_plans
from emulab.results.folder import ResultFolder, write_whole
from emulab.tools.accept import baseline, record, wording
from emulab.tools.accept.limits import Limits, read_limits
from emulab.tools.accept.procedure import STEPS, prepare
from emulab.tools.accept.record import Design
from emulab.tools.accept.step import Step


def exit_status(designs: Sequence[Design]) -> Exit:
    outcomes = {step.outcome for design in designs for step in design.steps}
    if outcomes & {"fail", "not measured"} or any(design.regressions for design in designs):
        return Exit.FAILED
    return Exit.INVALID if "invalid" in outcomes else Exit.DONE


class _Session:
    """Prints each step, and saves the record after it."""

    def __init__(self, bench: Bench, path: Path, designs: list[Design], limits: Limits) -> None:
        self._path, self._designs, self._limits = path, designs, limits
        self._bench = bench

    def _folder_name(self, design: Design) -> str:
        """The number keeps apart names that differ only in what a file's name cannot hold."""
        name = re.sub(r"[^\w-]+", "_", wording.design_name(design, self._designs))[:60]
        place = next(n for n, each in enumerate(self._designs, 1) if each is design)
        return f"{place}-{name}/" * (len(self._designs) > 1)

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
            if self._bench.stop.is_set():
                return
            folder = f"{self._folder_name(design)}step-{step.number}"
            design.steps.append(self._bench.take(step, self._path, folder))
            say(*wording.step_lines(design.steps[-1]))
            self.save()
        if earlier:
            design.regressions, gaps = baseline.compare(design, earlier, self._limits.regression)
            say(f"  Against the baseline's {earlier.variant}:")
            say(*(f"      REGRESSION in {each}" for each in design.regressions or ()))
            say(*(f"      not compared: {each}" for each in gaps))
            if design.regressions == []:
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
    bench = Bench()
    session = _Session(bench, folder.path, designs, limits)
    try:
        with bench:
            for place, (design, steps) in enumerate(prepared):
                if not bench.stop.is_set():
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
    return Exit.INTERRUPTED if bench.stop.is_set() else exit_status(designs)
