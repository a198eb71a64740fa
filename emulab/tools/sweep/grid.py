"""Every point of a sweep, planned and checked before any is run."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from emulab.errors import BadInput
from emulab.model.plan import Purpose, make_plans
from emulab.tools.sweep import digests
from emulab.tools.sweep.axes import Axis

MAX_POINTS = 10_000
_START_WALL_SECONDS = 1  # for a point's own process to import and plan
_MAX_PLACES = 3  # named for one fault


@dataclass(frozen=True)
class Point:
    """One run. It holds its whole scenario, so that a later edit of the file cannot reach it."""

    name: str
    variant: str
    seed: int
    values: dict[str, str]  # by varied key
    settings: dict[str, Any]
    notes: tuple[str, ...]
    wall_seconds: float  # expected, with bring-up

    def __str__(self) -> str:
        return ", ".join([self.variant, *_spelled(self.values), f"seed {self.seed}"])


@dataclass(frozen=True)
class Grid:
    axes: list[Axis]
    points: list[Point]  # seed by seed, so that a sweep cut short has whole curves
    files: dict[str, str]  # the digest of each input
    code: str

    @property
    def name(self) -> str:
        return str(self.points[0].settings["name"])

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(point.variant for point in self.points))

    @property
    def seeds(self) -> list[int]:
        return sorted({point.seed for point in self.points})


def _spelled(values: dict[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in values.items()]


def _check_size(points: int) -> None:
    if points > MAX_POINTS:
        raise BadInput(f"the grid has {points:,} points or more, and the limit is {MAX_POINTS:,}")


def _placed(fault: str, places: list[dict[str, str]], axes: Sequence[Axis]) -> str:
    """Name the values at which a fault arises, leaving out the axes that have no part in it."""
    if any(fault.startswith((f"--set: {axis.key}:", f"--set: {axis.key}.")) for axis in axes):
        fault = fault.replace("--set", "--vary", 1)
    keys = [axis.key for axis in axes]
    for axis in axes:
        others = [key for key in keys if key != axis.key]
        rest = list({tuple(each[key] for key in others): each for each in places}.values())
        if len(rest) * len(axis.values) == len(places):
            keys, places = others, rest
    where = [" ".join(_spelled({key: each[key] for key in keys})) for each in places]
    more = f"; and {len(where) - _MAX_PLACES} more" * (len(where) > _MAX_PLACES)
    return f"{fault} (at {'; '.join(where[:_MAX_PLACES])}{more})" if keys else fault


def _twins(axis: Axis, points: Sequence[Point]) -> Iterator[str]:
    """Two values that never make a difference would pass for a flat curve."""
    seen: dict[tuple[str, ...], str] = {}
    for value in axis.values:
        own = (point.settings for point in points if point.values[axis.key] == value)
        if (first := seen.setdefault(tuple(map(digests.of_settings, own)), value)) != value:
            yield f"--vary {axis.key}: {first} and {value} give the same scenario"


def make_grid(
    source: str,
    axes: Sequence[Axis],
    settings: Sequence[str] = (),
    variants: Sequence[str] = (),
    purpose: Purpose = "run",
) -> Grid:
    """Raises BadInput with every fault of every point."""
    _check_size(combinations := math.prod(len(axis.values) for axis in axes))
    points: list[Point] = []
    faults: dict[str, list[dict[str, str]]] = {}
    for combination in itertools.product(*(axis.values for axis in axes)):
        values = {axis.key: value for axis, value in zip(axes, combination, strict=True)}
        try:
            plans = make_plans(source, [*settings, *_spelled(values)], variants, purpose)
        except BadInput as error:
            for fault in dict.fromkeys(error.problems):
                faults.setdefault(fault, []).append(values)
            continue
        _check_size(combinations * len(plans))
        points += [
            Point(
                name="",
                variant=plan.variant,
                seed=plan.scenario.seed,
                values=values,
                settings=plan.scenario.settings(),
                notes=plan.notes,
                wall_seconds=plan.wall_seconds + plan.setup_wall_seconds + _START_WALL_SECONDS,
            )
            for plan in plans
        ]
    if faults:
        raise BadInput(*(_placed(fault, places, axes) for fault, places in faults.items()))
    if twins := [fault for axis in axes for fault in _twins(axis, points)]:
        raise BadInput(*twins)
    points.sort(key=lambda point: point.seed)
    return Grid(
        list(axes),
        [dataclasses.replace(point, name=f"{n:04}") for n, point in enumerate(points, 1)],
        digests.of_files(name for point in points for name in digests.inputs(point.settings)),
        digests.of_code(),
    )
