"""Every point of a sweep, planned and checked before any is run."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from emulab.engine.choice import Choice, choose_remote, consider
from emulab.engine.mininet.delay_check import check_delay
from emulab.engine.session import ENGINES
from emulab.errors import BadInput
from emulab.model.plan import Draft, Plan, Purpose, make_draft
from emulab.scenario.load import Setting
from emulab.scenario.overrides import from_argument
from emulab.tools.sweep import digests
from emulab.tools.sweep.axes import Axis

MAX_POINTS = 10_000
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
    choice: Choice
    needs_ovs: bool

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
    keys = [axis.key for axis in axes]
    for axis in axes:
        others = [key for key in keys if key != axis.key]
        rest = list({tuple(each[key] for key in others): each for each in places}.values())
        if len(rest) * len(axis.values) == len(places):
            keys, places = others, rest
    where = [" ".join(_spelled({key: each[key] for key in keys})) for each in places]
    more = f"; and {len(where) - _MAX_PLACES} more" if len(where) > _MAX_PLACES else ""
    return f"{fault} (at {'; '.join(where[:_MAX_PLACES])}{more})" if keys else fault


def _twins(axis: Axis, points: Sequence[Point]) -> Iterator[str]:
    """Two values that never make a difference would pass for a flat curve."""
    seen: dict[tuple[str, ...], str] = {}
    for value in axis.values:
        own = (point.settings for point in points if point.values[axis.key] == value)
        if (first := seen.setdefault(tuple(map(digests.of_settings, own)), value)) != value:
            yield f"--vary {axis.key}: {first} and {value} give the same scenario"


def _point(plan: Plan, values: dict[str, str]) -> Point:
    return Point(
        name="",
        variant=plan.variant,
        seed=plan.scenario.seed,
        values=values,
        settings=plan.scenario.settings(),
        notes=plan.notes,
        wall_seconds=plan.wall_seconds + plan.setup_wall_seconds,
    )


def _kind(plan: Plan) -> tuple[str, bool]:
    """A sweep prefers sim, unless every packet goes through Open vSwitch."""
    datapath = plan.scenario.datapath
    return datapath, datapath == "ovs" and bool(check_delay(plan).reasons)


def _samples(plans: Sequence[Plan]) -> list[Plan]:
    """Return those that the choice of engine depends on. All would take too much memory."""
    return list({_kind(plan): plan for plan in plans}.values())


def make_grid(
    source: str,
    axes: Sequence[Axis],
    settings: Sequence[Setting] = (),
    variants: Sequence[str] = (),
    purpose: Purpose = "run",
    is_remote: bool = False,
) -> Grid:
    """Raises BadInput with every fault of every point, but with none of this machine's."""
    _check_size(combinations := math.prod(len(axis.values) for axis in axes))
    whole, points_on = Draft(), {engine: list[Point]() for engine in ENGINES}
    faults: dict[str, list[dict[str, str]]] = {}
    for combination in itertools.product(*(axis.values for axis in axes)):
        values = {axis.key: value for axis, value in zip(axes, combination, strict=True)}
        try:
            varied = [from_argument(each, "--vary") for each in _spelled(values)]
            draft = make_draft(source, [*settings, *varied], variants, purpose)
        except BadInput as error:
            for fault in dict.fromkeys(error.problems):
                faults.setdefault(fault, []).append(values)
            continue
        _check_size(combinations * len(draft.plans))
        for engine in [draft.engine] if draft.engine else ENGINES:
            points_on[engine] += [_point(plan.on(engine), values) for plan in draft.plans]
        whole = whole.join(dataclasses.replace(draft, plans=_samples(draft.plans)))
        whole.plans = _samples(whole.plans)
    if faults:
        raise BadInput(*(_placed(fault, places, axes) for fault, places in faults.items()))
    choice = choose_remote(whole) if is_remote else consider(whole, True, purpose == "run")
    points = sorted(points_on[choice.engine], key=lambda point: point.seed)
    if twins := [fault for axis in axes for fault in _twins(axis, points)]:
        raise BadInput(*twins)
    return Grid(
        list(axes),
        [dataclasses.replace(point, name=f"{n:04}") for n, point in enumerate(points, 1)],
        digests.of_files(name for point in points for name in digests.inputs(point.settings)),
        digests.of_code(),
        choice,
        needs_ovs=any(need.of == "ovs" for need in whole.needs),
    )
