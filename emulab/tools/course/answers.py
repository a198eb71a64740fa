"""Reads the numbers that a student gives in `answers.yaml`."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from emulab.errors import BadInput, suggest
from emulab.scenario.document import read
from emulab.tools.course import amounts
from emulab.tools.course.exercise import ANSWERS, Exercise


def read_answers(exercise: Exercise, files: Mapping[str, bytes]) -> dict[str, float]:
    """Return those that are filled in, each in its goal's unit. Raises BadInput."""
    if not exercise.questions:
        return {}
    with tempfile.TemporaryDirectory() as scratch:  # so that it is decoded as a scenario is
        (path := Path(scratch, ANSWERS)).write_bytes(files[ANSWERS])
        document = read(path, ANSWERS)
    if not isinstance(document.data, dict | None):
        raise BadInput(f"{ANSWERS}: write each answer after its key, a colon and a space")
    units = {goal.answer: goal.unit for goal in exercise.rules.goals if goal.answer}
    answers, faults = {}, list(document.faults)
    for key, value in (document.data or {}).items():
        try:
            if key not in units:
                raise ValueError(f"unknown key; {suggest(key, units)}")
            if value is not None:
                answers[key] = amounts.in_unit(value, units[key])
        except ValueError as error:
            faults.append(f"{document.origin((key,))}: {key}: {error}")
    if faults:
        raise BadInput(*faults)
    return answers
