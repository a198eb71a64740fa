"""`sweep.json`: what a sweep began with, so that no other is resumed in its folder."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from emulab.errors import BadInput
from emulab.results.folder import read_stored, write_whole
from emulab.tools.sweep import digests
from emulab.tools.sweep.grid import Grid

FORMAT = 1
MANIFEST = "sweep.json"
CHANGED = "the scenario or --set has changed; each result.json has the old settings"


class Beginning(NamedTuple):
    code: str
    engine: str


def _manifest(grid: Grid) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "emulab": grid.code,
        "engine": grid.choice.engine,
        "scenario": grid.name,
        "vary": list(map(str, grid.axes)),
        "variants": grid.variants,
        "seeds": grid.seeds,
        "files": grid.files,
        "points": {point.name: digests.of_settings(point.settings) for point in grid.points},
    }


def _read_manifest(path: Path) -> dict[str, Any]:
    stored = read_stored(path, FORMAT)
    written = stored.get("format") if isinstance(stored, dict) else None
    if written != FORMAT or not isinstance(stored.get("files"), dict):
        raise BadInput(f"{path} is not the record of a sweep")
    return dict(stored)


def _departures(stored: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """Other code may spell the same settings otherwise, so the store compares those by point."""
    is_same_code = stored.get("emulab") == now["emulab"]
    keys = ["scenario", "vary", "variants", "seeds", *(["engine"] if is_same_code else [])]
    found = [
        f"it began with {key} {json.dumps(stored.get(key))}, and this has {json.dumps(now[key])}"
        for key in keys
        if stored.get(key) != now[key]
    ]
    if not found and is_same_code and stored.get("points") != now["points"]:
        found.append(CHANGED)
    return found or digests.differences(stored["files"], now["files"])


def refusal(path: Path, *causes: str) -> BadInput:
    return BadInput(
        *(f"cannot resume {path}: {each}" for each in causes),
        "Give the same command and files as before, or choose another --out.",
    )


def check_folder(path: Path, grid: Grid) -> Beginning | None:
    """Raise BadInput unless the folder is new, empty or this very sweep's.

    If other code began it, return how.
    """
    if os.path.lexists(path / MANIFEST):
        stored = _read_manifest(path / MANIFEST)
        if found := _departures(stored, _manifest(grid)):
            raise refusal(path, *found)
        if stored.get("emulab") == grid.code:
            return None
        return Beginning(str(stored.get("emulab")), str(stored.get("engine", "mininet")))
    try:
        names = {each.name for each in path.iterdir()} if path.is_dir() else set()
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    if names - {f".{MANIFEST}.partial"}:
        raise BadInput(f"{path} is not empty, and holds no sweep; choose another --out")
    return None


def adopt_folder(path: Path, grid: Grid) -> Beginning | None:
    other = check_folder(path, grid)
    if not (path / MANIFEST).exists():
        write_whole(path / MANIFEST, json.dumps(_manifest(grid), indent=1).encode())
    return other
