"""What `emulab advise` prints."""

from pathlib import Path

from emulab.cli.common import Exit, console, say, tell
from emulab.cli.progress import ProgressDisplay
from emulab.cli.starting import stop_on_signals
from emulab.engine.choice import Choice
from emulab.engine.session import Session
from emulab.results.folder import REPORT, RESULT
from emulab.tools.advise.consultation import PAGE, Consultation, advice_folder
from emulab.tools.advise.findings import Findings
from emulab.tools.advise.output import print_advice


def exit_status(found: Findings, interrupted: bool) -> Exit:
    """A remedy that stalls is a finding, and no fault of the search."""
    if interrupted:
        return Exit.INTERRUPTED
    runs = [t.runs[seed] for t in found.candidates.values() for seed in t.outcomes]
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


def give_advice(
    found: Findings, title: str, budget: float, choice: Choice, out: Path | None
) -> Exit:
    folder = advice_folder(out, found.plan.scenario.name)
    path, display, stop = folder.path, ProgressDisplay(), stop_on_signals()
    tell(choice)
    try:
        with Session(choice.engine, stop, display) as session:
            consultation = Consultation(found, title, budget, session, folder)
            consultation.search(display.tell)
        interrupted = stop.is_set()
        print_advice(console(), advice := consultation.write_advice(), path)
        has_report = consultation.write_report(advice)
    except OSError as error:
        tell(f"cannot write to {path}: {error.strerror}")
        return Exit.FAILED
    others = f", {path / REPORT} and {path / RESULT}" if has_report else ""
    say(f"Wrote {path / PAGE}{others}")
    return exit_status(found, interrupted)
