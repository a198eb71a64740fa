"""Finds the scenarios, topologies, controller apps and exercises in the package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the folders inside the package; a checkout has them beside it.
_ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent


def _named(folder: str, pattern: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((_ROOT / folder).glob(pattern))}


def scenarios() -> dict[str, Path]:
    return _named("experiments", "*.yaml")


def topologies() -> dict[str, Path]:
    return _named("topologies", "*.yaml")


def controllers() -> dict[str, Path]:
    return _named("controllers", "*.py")


def labs() -> dict[str, Path]:
    files = sorted((_ROOT / "experiments/labs").glob("*/exercise.yaml"))
    return {path.parent.name: path.parent for path in files}
