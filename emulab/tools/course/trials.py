"""The runs of a check: trials of the student's scenario, and references from the starter's."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from emulab.errors import BadInput
from emulab.model.plan import Plan, Purpose, make_plans
from emulab.results.format import Run
from emulab.scenario.document import dotted, read
from emulab.tools.course.exercise import RULES, SCENARIO, Exercise
from emulab.tools.course.fixed import departures, files_named
from emulab.tools.course.imports import forbidden_imports
from emulab.tools.course.work import Work, digest

WORK_DIGEST = "work_digest"  # a key of each run of a check


def plan_runs(exercise: Exercise, folder: Path, purpose: Purpose = "plan") -> list[Plan]:
    """Plan a check of the work in this folder. Nothing of it goes into a reference."""
    rules = exercise.rules
    trials = {name: keys | rules.hidden for name, keys in rules.trials.items()}
    plans = _plan(exercise, folder, trials, purpose)
    if rules.references:
        plans += _plan(exercise, exercise.starter, rules.references, purpose)
    if len(plans) > len(trials) + len(rules.references):
        raise BadInput(f"{exercise.name}: seeds must be 1; give each seed a trial of its own")
    return plans


def _plan(
    exercise: Exercise, folder: Path, variants: Mapping[str, Any], purpose: Purpose
) -> list[Plan]:
    setting = f"variants={json.dumps(variants, ensure_ascii=False)}"
    try:
        return make_plans(str(folder / SCENARIO), [setting], purpose=purpose)
    except BadInput as error:
        source = str(exercise.folder / RULES)
        raise BadInput(*(each.replace("--set", source, 1) for each in error.problems)) from None


@contextlib.contextmanager
def staged(work: Work) -> Iterator[Path]:
    """Yield a copy of the starter with the student's files in it: all that a grader will have.

    Messages name the student's own folder in its place.
    """
    with tempfile.TemporaryDirectory(prefix="emulab-") as scratch:
        stage = Path(scratch, "work")
        shutil.copytree(work.exercise.starter, stage, copy_function=shutil.copyfile)
        for name in work.exercise.run_files:
            (stage / name).write_bytes(work.files[name])
        try:
            yield stage
        except BadInput as error:
            raise BadInput(*_moved(list(error.problems), stage, work.folder)) from None


def refuse_departures(work: Work, stage: Path) -> None:
    """Raise BadInput if the work changes what is fixed. None of its code is run."""
    exercise, path = work.exercise, stage / SCENARIO
    document = read(path, str(path))
    if document.get("variants"):
        raise BadInput(
            f"{document.origin(('variants',))}: variants: the exercise chooses its own runs; "
            "remove these, or keep them in a copy for `emulab run`"
        )
    starter, given = (_as_written(folder) for folder in (exercise.starter, stage))
    faults = [
        f"{document.origin(each.key)}: {dotted(each.key)} {each.cause}"
        for each in departures(starter, given, exercise.rules.may_change)
    ]
    if faults:
        free = ", ".join(exercise.rules.may_change) or "nothing"
        faults.append(f"In {SCENARIO} this exercise lets you change {free}.")
    faults += [
        f"{path}: {file} is not handed in; name a file of this folder"
        for file in files_named(given)
        if not file.resolve().is_relative_to(stage.resolve()) and file not in files_named(starter)
    ]
    if faults := faults + forbidden_imports(exercise, work.files):
        raise BadInput(*faults)


def _as_written(folder: Path) -> dict[str, Any]:
    plans = make_plans(str(folder / SCENARIO))
    return plans[0].scenario.settings() | {"seeds": len(plans)}


def as_kept(run: Run, work: Work, stage: Path) -> Run:
    """Return a run as the student gets it: tied to the work, and without what is hidden."""
    rules, home = work.exercise.rules, work.folder.absolute()
    scenario, messages = _moved(run.scenario, stage, home), _moved(run.messages, stage, home)
    if rules.hidden and run.variant in rules.trials:
        for key in rules.hidden:
            *parents, last = key.split(".")
            section = scenario
            for part in parents:
                section = section[int(part)] if isinstance(section, list) else section.get(part, {})
            if isinstance(section, dict):
                section.pop(last, None)
        messages.append(f"the exercise sets {', '.join(rules.hidden)}, and leaves that out here")
    stamp = digest(work.exercise, work.files)
    return run.model_copy(update={"scenario": scenario, "messages": messages, WORK_DIGEST: stamp})


def is_run_of(run: Run, exercise: Exercise, files: Mapping[str, bytes]) -> bool:
    return (run.model_extra or {}).get(WORK_DIGEST) == digest(exercise, files)


def _moved(value: Any, old: Path, new: Path) -> Any:
    if isinstance(value, dict):
        return {key: _moved(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, old, new) for item in value]
    return value.replace(str(old), str(new)) if isinstance(value, str) else value
