"""What `emulab lab grade` prints."""

import functools
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from emulab.cli.common import Exit, save, say, tell
from emulab.errors import BadInput
from emulab.tools.course.catalogue import known_folders
from emulab.tools.course.gradebook import as_csv, printable, remarks
from emulab.tools.course.grading import Grade, Grader, Rerun, submitted_files


def grade_folder(
    folder: Path, out: Path, own_exercises: list[Path], again: bool, engine: str | None = None
) -> Exit:
    if engine and not again:
        raise BadInput("--engine is for --rerun")
    if os.path.lexists(out):
        raise BadInput(f"{out} exists and is never overwritten; choose another --out")
    if not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise BadInput(f"cannot write to the folder {out.parent}; choose another --out")
    exercises = known_folders(own_exercises)
    if not (paths := submitted_files(folder)):
        raise BadInput(f"{folder} holds no submissions")
    grader = Grader(exercises, _rerunner(paths, exercises, engine) if again else None)
    grades: list[Grade] = []
    status = Exit.DONE
    try:
        for path in paths:
            grades.append(grade := grader.grade(path, str(path.relative_to(folder))))
            line = [grade.file, grade.judgement.outcome, *remarks(grade)[:1]]
            say(printable(": ".join(line)))
    except KeyboardInterrupt:
        say(f"Interrupted after {len(grades)} of {len(paths)} submissions.", stderr=True)
        status = Exit.INTERRUPTED
    outcomes = Counter(grade.judgement.outcome for grade in grades)
    say(f"{outcomes['passed']} passed, {outcomes['failed']} failed, {outcomes['refused']} refused.")
    save(out, as_csv(grades))
    return status


def _rerunner(paths: list[Path], exercises: Mapping[str, Path], engine: str | None) -> Rerun:
    from emulab.tools.course.rerun import choose_engines, rerun

    choices = choose_engines(paths, exercises, engine)
    tell(*(f"{name}: {choice}" for name, choice in choices.items()))
    tell(f"Running students' code as {'you' if os.geteuid() else 'root'}.")
    return functools.partial(rerun, engine=engine)
