"""A sweep's folder. A point is done when its result.json is there, and by no other record."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path

from emulab import formula
from emulab.errors import BadInput
from emulab.results import numbers
from emulab.results.answers import NO_FIGURE, with_figures
from emulab.results.folder import RESULT, ResultFolder, load_result
from emulab.results.format import Result, Run
from emulab.results.report.summary import is_sound, remarks
from emulab.scenario.figures import VARIANTS
from emulab.scenario.load import load
from emulab.tools.sweep import digests
from emulab.tools.sweep.grid import Grid, Point
from emulab.tools.sweep.manifest import CHANGED, adopt_folder, refusal
from emulab.tools.sweep.point import Outcome

TABLE, PAGE, POINTS = "sweep.csv", "sweep.html", "points"


@dataclass(frozen=True)
class Row:
    """What the table and the curves know of a point. Only a sound run has figures."""

    point: Point
    status: str = "pending"
    verdict: str = ""
    remarks: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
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


def _row(point: Point, run: Run, worker: str) -> Row:
    return Row(
        point,
        run.status,
        run.fidelity.verdict,
        tuple(remarks(run)),
        tuple(run.warnings),
        run.wall_seconds,
        worker,
        numbers.metrics(run) if is_sound(run) else None,
    )


def _reads_other_variants(point: Point) -> bool:
    formulas = point.settings["figures"].values()
    return any(formula.keys_of(text, VARIANTS) for text in formulas)


def _place(point: Point) -> tuple[object, ...]:
    """Points that differ only in their variant share it."""
    return point.seed, *point.values.values()


def _means_the_same(run: Run, point: Point) -> bool:
    """Whether a run's settings, as this release reads them, are the point's on any engine."""
    (variant, *_), _ = load(run.scenario)
    if variant.faults or not variant.scenario:
        return False
    labels = {"description": "", "engine": ""}
    return variant.scenario.settings() | labels == point.settings | labels


class Store:
    """The caller holds the folder's lock."""

    def __init__(self, path: Path, grid: Grid) -> None:
        self.other_code = adopt_folder(path, grid)  # with it, no point may be added
        self.path = path
        self.rows = {point.name: Row(point) for point in grid.points}
        self._places: dict[tuple[object, ...], list[Point]] = {}
        for point in grid.points:
            self._places.setdefault(_place(point), []).append(point)
        for points in self._places.values():
            self._read(points)

    def _stored(self, point: Point) -> Result | None:
        try:
            result = load_result(self.path / POINTS / point.name / RESULT)
        except BadInput:  # not yet run, or cut off by a loss of power
            return None
        run = result.runs[0]
        if self.other_code:
            if run.variant != point.variant or not _means_the_same(run, point):
                raise refusal(self.path, CHANGED)
            return result
        is_same = digests.of_settings(run.scenario) == digests.of_settings(point.settings)
        return result if is_same and run.variant == point.variant else None

    def _read(self, points: list[Point]) -> None:
        """Read points of one place. A scenario's figure may need several of them."""
        stored = [(point, result) for point in points if (result := self._stored(point))]
        runs = [result.runs[0] for _, result in stored]
        for run in runs:  # alone, it could not have those
            run.messages = [each for each in run.messages if not each.startswith(NO_FIGURE)]
        for (point, result), run in zip(stored, with_figures(runs), strict=True):
            self.rows[point.name] = _row(point, run, str(result.machine.get("worker", "")))

    def keep(self, point: Point, outcome: Outcome) -> Row:
        """What an earlier try left is moved aside, not overwritten."""
        path = self.path / POINTS / point.name
        if os.path.lexists(path):
            names = (path.with_name(f"{path.name}.earlier-{n}") for n in itertools.count(1))
            path.rename(next(name for name in names if not os.path.lexists(name)))
        result = Result.model_validate_json(outcome.result)
        if outcome.worker:
            result.machine["worker"] = outcome.worker
        with ResultFolder(path) as folder:
            folder.add_captures(result.runs[0], outcome.captures)
            folder.save(result, outcome.log)
        others = self._places[_place(point)]
        self._read(others if any(map(_reads_other_variants, others)) else [point])
        return self.rows[point.name]
