"""A sweep's folder. A point is done when its result.json is there, and by no other record."""

import itertools
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emulab.errors import BadInput
from emulab.report.summary import is_sound, remarks
from emulab.results import numbers
from emulab.results.folder import LOG, RESULT, load_result, write_whole
from emulab.results.format import Result
from emulab.results.keeping import OpenFolder
from emulab.sweep import digests
from emulab.sweep.grid import Grid, Point
from emulab.sweep.point import Outcome

FORMAT = 1
MANIFEST, TABLE, PAGE, POINTS = "sweep.json", "sweep.csv", "sweep.html", "points"


@dataclass(frozen=True)
class Row:
    """What the table and the curves know of a point. Only a sound run has figures."""

    point: Point
    status: str = "pending"
    verdict: str = ""
    remarks: tuple[str, ...] = ()
    wall_seconds: float | None = None
    worker: str = ""
    figures: dict[str, float] | None = None

    @property
    def is_pending(self) -> bool:
        return self.status == "pending"

    @property
    def is_worth_retrying(self) -> bool:
        """A valid stall is the scenario's own doing, and would come again."""
        return self.status == "failed" or self.verdict == "invalid"

    @property
    def result_file(self) -> str:
        return "" if self.is_pending else f"{POINTS}/{self.point.name}/{RESULT}"


def _row(point: Point, result: Result) -> Row:
    run = result.runs[0]
    return Row(
        point,
        run.status,
        run.fidelity.verdict,
        tuple(remarks(run)),
        run.wall_seconds,
        str(result.machine.get("worker", "")),
        numbers.figures(run) if is_sound(run) else None,
    )


def _manifest(grid: Grid) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "emulab": grid.code,
        "scenario": grid.name,
        "vary": list(map(str, grid.axes)),
        "variants": grid.variants,
        "seeds": grid.seeds,
        "files": grid.files,
        "points": {point.name: digests.of_settings(point.settings) for point in grid.points},
    }


def _read_manifest(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_bytes())
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise BadInput(f"{path} is not JSON, or is cut off") from None
    written = stored.get("format") if isinstance(stored, dict) else None
    if isinstance(written, int) and written > FORMAT:
        raise BadInput(f"{path} has format {written}, and this release reads {FORMAT}")
    if written != FORMAT or not isinstance(stored.get("files"), dict):
        raise BadInput(f"{path} is not the record of a sweep")
    return dict(stored)


def _departures(stored: dict[str, Any], now: dict[str, Any]) -> list[str]:
    found = [
        f"it began with {key} {json.dumps(stored.get(key))}, and this has {json.dumps(now[key])}"
        for key in ("emulab", "scenario", "vary", "variants", "seeds")
        if stored.get(key) != now[key]
    ]
    if not found and stored.get("points") != now["points"]:
        found.append("the scenario or --set has changed; each result.json has the old settings")
    return found or digests.differences(stored["files"], now["files"])


def check_folder(path: Path, grid: Grid) -> None:
    """Raise BadInput unless the folder is new, empty or this very sweep's."""
    if os.path.lexists(path / MANIFEST):
        if found := _departures(_read_manifest(path / MANIFEST), _manifest(grid)):
            raise BadInput(
                *(f"cannot resume {path}: {each}" for each in found),
                "Give the same command and files as before, or choose another --out.",
            )
        return
    try:
        names = {each.name for each in path.iterdir()} if path.is_dir() else set()
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    if names - {f".{MANIFEST}.partial"}:
        raise BadInput(f"{path} is not empty, and holds no sweep; choose another --out")


class Store:
    """The folder's lock keeps a second sweep out, and ends with this process."""

    def __init__(self, path: Path, grid: Grid) -> None:
        """The caller holds the lock."""
        check_folder(path, grid)
        self.path = path
        if not (path / MANIFEST).exists():
            write_whole(path / MANIFEST, json.dumps(_manifest(grid), indent=1).encode())
        self.rows = {point.name: self._stored(point) for point in grid.points}

    def _stored(self, point: Point) -> Row:
        try:
            result = load_result(self.path / POINTS / point.name / RESULT)
        except BadInput:  # not yet run, or cut off by a loss of power
            return Row(point)
        run = result.runs[0]
        is_same = digests.of_settings(run.scenario) == digests.of_settings(point.settings)
        return _row(point, result) if is_same and run.variant == point.variant else Row(point)

    def keep(self, point: Point, outcome: Outcome) -> Row:
        """What an earlier try left is moved aside, not overwritten."""
        path = self.path / POINTS / point.name
        if os.path.lexists(path):
            names = (path.with_name(f"{path.name}.earlier-{n}") for n in itertools.count(1))
            path.rename(next(name for name in names if not os.path.lexists(name)))
        result = Result.model_validate_json(outcome.result)
        if outcome.worker:
            result.machine["worker"] = outcome.worker
        with OpenFolder(path) as folder:
            folder.add_captures(result.runs[0], outcome.captures)
            if outcome.log:
                write_whole(path / LOG, outcome.log.encode())
            folder.save(result)  # last, since it marks the point as done
        self.rows[point.name] = _row(point, result)
        return self.rows[point.name]
