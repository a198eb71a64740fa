"""What `emulab accept` prints."""

from collections.abc import Sequence
from pathlib import Path

from emulab.cli.common import Exit, say, tell
from emulab.cli.progress import ProgressDisplay
from emulab.cli.starting import stop_on_signals
from emulab.engine.session import Session
from emulab.errors import BadInput
from emulab.tools.accept import record, wording
from emulab.tools.accept.examination import Examination
from emulab.tools.accept.record import Design


def exit_status(designs: Sequence[Design]) -> Exit:
    outcomes = {step.outcome for design in designs for step in design.steps}
    if outcomes & {"fail", "not measured"} or any(design.regressions for design in designs):
        return Exit.FAILED
    return Exit.INVALID if "invalid" in outcomes else Exit.DONE


def run_acceptance(examination: Examination, out: Path | None) -> Exit:
    folder, designs = examination.empty_folder(out), examination.designs
    display, stop = ProgressDisplay(), stop_on_signals()
    tell(examination.choice)
    try:
        with Session(examination.choice.engine, stop, display) as session:
            for line in examination.run(session, folder.path):
                display.say(line)
    except (OSError, BadInput) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        tell(f"cannot go on in {folder.path}: {cause}")
        return Exit.FAILED
    for design in designs:
        conclusion = wording.conclusion(design, len(examination.numbers))
        say(f"{wording.design_name(design, designs)} {conclusion}.")
    say(f"Wrote {folder.path / record.FILE}, and each step's result.json and report.html beside it")
    return Exit.INTERRUPTED if stop.is_set() else exit_status(designs)
