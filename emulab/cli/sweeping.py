"""What `emulab sweep` prints."""

import contextlib
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from emulab.cli.common import Exit, say, tell
from emulab.cli.starting import stop_on_signals
from emulab.errors import BadInput, LabError
from emulab.model.plan import Purpose, engine_setting
from emulab.results.folder import ResultFolder
from emulab.tools.course.gradebook import printable
from emulab.tools.sweep.axes import Axis
from emulab.tools.sweep.cluster import Cluster
from emulab.tools.sweep.filling import lacking, run_points, write_table_and_page
from emulab.tools.sweep.grid import Grid, Point, make_grid
from emulab.tools.sweep.local import ThisMachine
from emulab.tools.sweep.manifest import MANIFEST, Beginning, check_folder
from emulab.tools.sweep.store import PAGE, TABLE, Row, Store
from emulab.tools.sweep.tls import Access

_LONGEST_REMARK = 300


@dataclass(frozen=True)
class Request:
    scenario: str
    axes: list[Axis]
    settings: list[str]
    variants: list[str]
    out: Path | None
    retry: bool
    labs: int | None
    access: Access | None
    dry_run: bool
    engine: str | None


def _tell(line: str) -> None:
    tell(printable(line))


def _estimate(points: Sequence[Point], labs: int) -> str:
    times = [point.wall_seconds for point in points]
    seconds = max([sum(times) / labs, *times])
    length = f"{seconds:,.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
    return f"{len(points):,} to run, at most {labs} at a time: expect about {length}"


def run_sweep(request: Request) -> Exit:
    if request.retry and not (request.out and (request.out / MANIFEST).exists()):
        raise BadInput("--retry needs the --out of a sweep that has begun")
    settings = [*request.settings, *engine_setting(request.engine)]
    purpose: Purpose = "plan" if request.dry_run else "run"
    grid = make_grid(
        request.scenario, request.axes, settings, request.variants, purpose, bool(request.access)
    )
    if request.out and (beginning := check_folder(request.out, grid)):
        return _reopen(request, request.out, grid, beginning)
    if request.dry_run:
        return _list_points(request, grid)
    if grid.choice.faults:
        raise BadInput(*grid.choice.faults)
    if not request.access:
        return _fill_folder(request, grid, ThisMachine(grid.choice.engine, request.labs, _tell))
    with contextlib.closing(Cluster(request.access, grid, request.labs, _tell)) as cluster:
        return _fill_folder(request, grid, cluster)


def _list_points(request: Request, grid: Grid) -> Exit:
    labs = request.labs or 1
    if not request.access:
        labs = ThisMachine(grid.choice.engine, request.labs, _tell).labs
    tell(grid.choice, *(f"To run it here: {fault}" for fault in grid.choice.faults))
    for point in grid.points:
        say(printable(f"{point.name} {point}: about {point.wall_seconds:,.1f} s"))
    say(f"Every point passes the checks; {_estimate(grid.points, labs)}.")
    return Exit.DONE


def _reopen(request: Request, path: Path, grid: Grid, beginning: Beginning) -> Exit:
    """A curve with points from two releases could show their difference, and not the design's."""
    began = f"{path} began with emulab {beginning.code} on {beginning.engine}"
    if request.engine not in (None, "auto", beginning.engine):
        raise BadInput(f"{began}, not on {request.engine}; choose another --out")
    _tell(f"{began}, and this is {grid.code}. Its points are read, and none is run.")
    with ResultFolder(path):
        store = Store(path, grid)
        try:
            if not request.dry_run:
                _conclude(grid, store)
        except OSError as error:
            raise BadInput(f"cannot write to {path}: {error.strerror}") from None
    if points := lacking(store, request.retry):
        raise BadInput(
            f"cannot resume {path}: its {len(points):,} other points would come from other code; "
            "finish it with the emulab that began it, or choose another --out"
        )
    return exit_status(list(store.rows.values()), interrupted=False)


def _conclude(grid: Grid, store: Store) -> None:
    write_table_and_page(grid, store)
    counted = Counter(map(_standing, store.rows.values()))
    say(f"Points: {'; '.join(f'{count:,} {words}' for words, count in counted.items())}.")
    say(f"Wrote {store.path / TABLE} and {store.path / PAGE}")


def _fill_folder(request: Request, grid: Grid, labs: ThisMachine | Cluster) -> Exit:
    folder = ResultFolder(request.out) if request.out else ResultFolder.fresh(f"{grid.name}-sweep")
    resume = f"To go on, give the same command with --out {shlex.quote(str(folder.path))}"
    stop, total = stop_on_signals(), len(grid.points)
    try:
        store = Store(folder.path, grid)
    except OSError as error:
        raise BadInput(f"cannot write to {folder.path}: {error.strerror}") from None
    points = lacking(store, request.retry)
    tell(grid.choice)
    _tell(f"{folder.path}: of {total:,} points, {_estimate(points, labs.labs)}.")
    try:
        try:
            rows = run_points(grid, points, labs, store, stop)
            for count, row in enumerate(rows, total - len(points) + 1):
                why = "" if row.figures else f": {'; '.join(row.remarks)[:_LONGEST_REMARK]}"
                _tell(f"[{count}/{total}] {row.point.name} {row.point}: {_standing(row)}{why}")
        except LabError as error:
            _tell(str(error))
        _conclude(grid, store)
    except (OSError, BadInput) as error:
        tell(f"cannot write to {folder.path}: {error}", resume)
        return Exit.FAILED
    if lacking(store, retry=False):
        say(resume)
    elif lacking(store, retry=True):
        say("--retry, with the same command and --out, runs the failed and invalid points again.")
    return exit_status(list(store.rows.values()), stop.is_set())


def _standing(row: Row) -> str:
    return f"complete, {row.verdict}" if row.status == "complete" else row.status


def exit_status(rows: Sequence[Row], interrupted: bool) -> Exit:
    if interrupted:
        return Exit.INTERRUPTED
    if any(row.status != "complete" for row in rows):
        return Exit.FAILED
    return Exit.DONE if all(row.figures for row in rows) else Exit.INVALID
