"""Finds exercises: the shipped ones by name, and an instructor's by their folder."""

from collections.abc import Sequence
from pathlib import Path

from emulab import shipped
from emulab.errors import BadInput, suggest
from emulab.tools.course.exercise import RULES, Exercise, load_exercise


def folders_in(place: Path) -> dict[str, Path]:
    """Return the exercise that this folder is, or those that it holds."""
    if (place / RULES).is_file():
        return {place.resolve().name: place}
    if found := {path.parent.name: path.parent for path in sorted(place.glob(f"*/{RULES}"))}:
        return found
    raise BadInput(f"there is no {RULES} in {place}, or in a folder of it")


def known_folders(own: Sequence[Path] = ()) -> dict[str, Path]:
    """An instructor's exercise displaces a shipped one of its name."""
    return shipped.labs() | {n: path for place in own for n, path in folders_in(place).items()}


def in_order(folders: dict[str, Path]) -> list[Exercise]:
    exercises = map(load_exercise, folders.values())
    return sorted(exercises, key=lambda each: (each.rules.number, each.name))


def find_exercise(name: str) -> Exercise:
    if (Path(name) / RULES).is_file():
        return load_exercise(Path(name))
    if name in (known := shipped.labs()):
        return load_exercise(known[name])
    raise BadInput(
        f"{name} is no shipped exercise, and no folder with an {RULES}; {suggest(name, known)}"
    )
