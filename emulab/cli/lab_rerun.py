"""Checks submitted work again, in a process of its own, so that one crash or hang ends no other."""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from emulab.engine.mininet import sandbox
from emulab.errors import BadInput
from emulab.results.folder import RESULT, load_result
from emulab.results.format import Run
from emulab.tools.course.exercise import Exercise
from emulab.tools.course.work import Work

MAX_WALL_SECONDS = 600
_LAST_BYTES, _LAST_LINES = 4096, 5


def rerun(exercise: Exercise, files: Mapping[str, bytes]) -> list[Run]:
    with tempfile.TemporaryDirectory(prefix="emulab-") as scratch, tempfile.TemporaryFile() as log:
        folder = Path(scratch)
        for name in exercise.needed_files:
            (folder / name).write_bytes(files[name])
        result = Work(folder, exercise, {}).next_check() / RESULT
        command = sandbox.python("emulab", "lab", "check", "--exercise", str(exercise.folder))
        try:
            # If the check is killed, its lab dies with it, and its own scratch goes with this one.
            subprocess.run(
                command,
                cwd=folder,
                env=os.environ | {"TMPDIR": scratch},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=MAX_WALL_SECONDS,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise BadInput(f"its check had not ended after {MAX_WALL_SECONDS} s") from None
        if result.is_file():
            return load_result(result).runs
        log.seek(max(log.seek(0, os.SEEK_END) - _LAST_BYTES, 0))
        said = log.read().decode(errors="replace").splitlines()[-_LAST_LINES:]
        raise BadInput(*said or ["its check ended without a result"])
