"""The work of `emulab validate`."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from emulab.cli.common import Exit, say
from emulab.cli.experiment import exit_status
from emulab.cli.progress import ProgressDisplay
from emulab.cli.starting import await_cpu, check_machine, stop_on_signals
from emulab.engine.mininet.supervisor import Supervisor
from emulab.model.plan import Plan, make_plans
from emulab.results.format import Run
from emulab.results.report.summary import is_sound, remarks
from emulab.results.summarise import summarise
from emulab.tools.validate.cases import Case, Check, all_cases

_LINE = "{:<12}{:>13}{:>13}{:>8}  {:<27}{}"


def _plans(case: Case) -> list[Plan]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.json")
        path.write_text(json.dumps(case.scenario | {"variants": {case.name: {}}}))
        return make_plans(str(path), purpose="run")


def _holds(check: Check, runs: Sequence[Run]) -> bool:
    return check.least <= check.measured(runs) <= check.most


def _lines(case: Case, runs: Sequence[Run]) -> Iterator[str]:
    yield case.name + (f" (median of {len(runs)} seeds)" if len(runs) > 1 else "")
    if not all(map(is_sound, runs)):
        yield from (f"  {remark}" for run in runs for remark in remarks(run))
        return
    for check in case.checks:
        measured, spell = check.measured(runs), check.spelling.format
        yield _LINE.format(
            f"  {check.name}",
            spell(check.expected),
            spell(measured),
            f"{measured / check.expected - 1:+.1%}" if check.expected else "",
            f"{spell(check.least).split()[0]} to {spell(check.most)}" if check.most else "none",
            "ok" if _holds(check, runs) else "FAIL",
        )


def run_validation(quick: bool) -> Exit:
    check_machine([])
    claim, stop = await_cpu(), stop_on_signals()
    every_run: list[Run] = []
    held: list[bool] = []
    say(_LINE.format("", "expected", "measured", "error", "allowed", "").rstrip())
    for case in (case for case in all_cases() if case.quick or not quick):
        with (
            ProgressDisplay() as display,
            Supervisor(claim.cpu, stop, display.on_attempt, display.on_progress, say) as supervisor,
        ):
            runs = [summarise(p, supervisor.run(p)) for p in _plans(case) if not stop.is_set()]
        if stop.is_set():
            return Exit.INTERRUPTED
        say(*_lines(case, runs))
        every_run += runs
        held += [_holds(check, runs) for check in case.checks if all(map(is_sound, runs))]
    say(f"{sum(held)} of {len(held)} checks hold.")
    return exit_status(every_run, interrupted=False) if all(held) else Exit.FAILED
