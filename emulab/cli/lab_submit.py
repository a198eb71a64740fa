"""What `emulab lab submit` prints."""

import os
from pathlib import Path

from emulab.cli.common import save, say
from emulab.cli.lab_check import print_judgement
from emulab.errors import BadInput
from emulab.tools.course.submission import pack
from emulab.tools.course.submit import free_name, gather


def submit_work(
    folder: Path, exercise: str | None, student: str, out: Path | None, unchecked: bool
) -> None:
    if out and os.path.lexists(out):
        raise BadInput(f"{out} exists and is never overwritten; choose another --out")
    submission, judgement = gather(folder, exercise, student, unchecked)
    if judgement:
        print_judgement(submission.cover.exercise, judgement)
    else:
        say("No result goes with it, so your instructor must grade it with --rerun.")
    save(out or free_name(folder, submission.cover), pack(submission))
