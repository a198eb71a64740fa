"""A student's folder: made by `lab start`, and read by `lab check` and `lab submit`."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from emulab import shipped
from emulab.errors import BadInput
from emulab.results.folder import _make_folders as make_folders
from emulab.results.folder import write_whole
from emulab.tools.course.catalogue import find_exercise
from emulab.tools.course.exercise import NOTES, RECORDED, RULES, TEXT, Exercise, load_exercise

MARK, CHECKS = ".exercise.json", "checks"
LARGEST_FILE = 2**20
_PICTURES = (".svg", ".png", ".jpg")
_BLANK_NOTES = """\
# Notes on {name}

This file is handed in with your work.

## My prediction, before the first run

## What happened

## Answers to the questions
"""


@dataclass(frozen=True)
class Work:
    folder: Path
    exercise: Exercise
    files: dict[str, bytes]  # those that are handed in

    def checks(self) -> list[Path]:
        """Return the folders of its checks, the latest last."""
        numbered = (each for each in (self.folder / CHECKS).glob("*") if each.name.isdecimal())
        return sorted(numbered, key=lambda each: int(each.name))

    def next_check(self) -> Path:
        latest = max((int(each.name) for each in self.checks()), default=0)
        return self.folder / CHECKS / str(latest + 1)

    def unused_changes(self) -> list[str]:
        """Name the files that the student has changed, but that are not theirs to hand in."""
        return [
            name
            for name, content in _files_under(self.exercise.starter).items()
            if name not in self.files
            and (self.folder / name).is_file()
            and (self.folder / name).read_bytes() != content
        ]


def digest(exercise: Exercise, files: Mapping[str, bytes]) -> str:
    """Stands for all of the work that shapes the runs; answers and notes do not."""
    parts = [exercise.name.encode(), *(files[name] for name in exercise.run_files)]
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def _files_under(folder: Path) -> dict[str, bytes]:
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in sorted(folder.rglob("*"))
        if path.is_file() and "__pycache__" not in path.relative_to(folder).parts
    }


def start_work(exercise: Exercise, folder: Path) -> None:
    """Copy what a student gets. Raises BadInput, with nothing written, if a file is in the way."""
    texts = (p for p in exercise.folder.iterdir() if p.name == TEXT or p.suffix in _PICTURES)
    is_shipped = shipped.labs().get(exercise.name) == exercise.folder
    mark = {"exercise": exercise.name, "folder": None if is_shipped else str(exercise.folder)}
    files = {
        NOTES: _BLANK_NOTES.format(name=exercise.name).encode(),
        **{path.name: path.read_bytes() for path in texts},
        **{f"{RECORDED}/{n}": data for n, data in _files_under(exercise.folder / RECORDED).items()},
        **_files_under(exercise.starter),
        MARK: json.dumps(mark).encode(),
    }
    if (folder / RULES).exists():
        raise BadInput(f"{folder} is an exercise itself; name another folder for the work")
    if taken := [name for name in files if os.path.lexists(folder / name)]:
        raise BadInput(f"{folder / taken[0]} exists and is never overwritten; name another folder")
    try:
        for parent in sorted({(folder / name).parent for name in files}):
            make_folders(parent)
        for name, content in files.items():
            write_whole(folder / name, content)
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise BadInput(f"cannot write to {folder}: {cause}") from None


def open_work(folder: Path, exercise_name: str | None = None) -> Work:
    exercise = find_exercise(exercise_name) if exercise_name else _marked_exercise(folder)
    files, faults = {}, []
    for name in [*exercise.needed_files, *([NOTES] if (folder / NOTES).is_file() else [])]:
        try:
            with (folder / name).open("rb") as file:
                files[name] = file.read(LARGEST_FILE + 1)
        except OSError as error:
            faults.append(f"cannot read {folder / name}: {error.strerror}")
    large = (name for name, content in files.items() if len(content) > LARGEST_FILE)
    if faults := faults + [f"{folder / n} is larger than {LARGEST_FILE >> 20} MiB" for n in large]:
        raise BadInput(*faults)
    return Work(folder, exercise, files)


def _marked_exercise(folder: Path) -> Exercise:
    try:
        mark = json.loads((folder / MARK).read_bytes())
        name = mark["exercise"]
        home = Path(mark["folder"]) if mark["folder"] else shipped.labs().get(name)
    except (OSError, ValueError, LookupError, TypeError):
        raise BadInput(
            f"{folder} is no folder that `emulab lab start` made; name one that is, "
            "or name the exercise with --exercise"
        ) from None
    if not home or not (home / RULES).is_file():
        raise BadInput(f"the exercise {home or name} is gone; name its folder with --exercise")
    return load_exercise(home)
