"""The work of `emulab lab check`."""

from pathlib import Path

from emulab.cli.common import Exit, say
from emulab.cli.experiment import run_plans
from emulab.cli.starting import check_machine
from emulab.errors import BadInput
from emulab.results.folder import ResultFolder
from emulab.tools.course.answers import read_answers
from emulab.tools.course.judge import Judge, Judgement
from emulab.tools.course.trials import as_kept, plan_runs, refuse_departures, staged
from emulab.tools.course.work import open_work

_INDENT = " " * 9


def check_work(folder: Path, exercise: str | None) -> Exit:
    work = open_work(folder, exercise)
    judge = Judge(work.exercise)
    with staged(work) as stage:
        try:
            read_answers(work.exercise, work.files)
            problems = []
        except BadInput as error:
            problems = list(error.problems)
        try:
            refuse_departures(work, stage)
        except BadInput as error:
            problems += error.problems
        check_machine(problems)
        for name in work.unused_changes():
            say(f"{name} is not handed in, so the check has the exercise's own copy.", stderr=True)
        plans = plan_runs(work.exercise, stage, "run")
        runs, status = run_plans(
            plans, ResultFolder(work.next_check()), lambda run: as_kept(run, work, stage)
        )
    if status == Exit.INTERRUPTED or len(runs) < len(plans):
        return status
    judgement = judge.judge(work.files, runs)
    say("")
    print_judgement(work.exercise.name, judgement)
    return status or (Exit.DONE if judgement.outcome == "passed" else Exit.FAILED)


def print_judgement(exercise: str, judgement: Judgement) -> None:
    for finding in judgement.findings:
        say(f"{'met' if finding.is_met else 'NOT MET':9}{finding.goal.goal}: {finding.seen}")
        if not finding.is_met:
            say(_INDENT + finding.goal.otherwise)
    say(*judgement.refusals, *judgement.unfinished)
    if judgement.findings:
        met = f"{judgement.goals_met} of {len(judgement.findings)} goals met"
        say(f"{exercise}: {'passed' if judgement.outcome == 'passed' else 'not yet'}, {met}.")
    else:
        say(f"{exercise}: not passed; only complete and valid runs are judged.")
