"""The work of `emulab sweep`: check all, then run what the folder lacks."""

import contextlib
import shlex
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from emulab.cli.common import Exit, say
from emulab.cli.starting import check_machine, stop_on_signals
from emulab.errors import BadInput, LabError
from emulab.results.folder import ResultFolder, write_whole
from emulab.tools.course.gradebook import printable
from emulab.tools.sweep.axes import Axis
from emulab.tools.sweep.cluster import Cluster
from emulab.tools.sweep.grid import Grid, Point, make_grid
from emulab.tools.sweep.local import ThisMachine
from emulab.tools.sweep.manifest import MANIFEST, check_folder
from emulab.tools.sweep.point import Order
from emulab.tools.sweep.store import PAGE, TABLE, Row, Store
from emulab.tools.sweep.table import as_csv
from emulab.tools.sweep.tls import Access

_TABLE_WALL_SECONDS = 2  # a large table is not written again for each point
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


def _tell(line: str) -> None:
    say(printable(line), stderr=True)


def _checked_grid(request: Request) -> Grid:
    if request.retry and not (request.out and (request.out / MANIFEST).exists()):
        raise BadInput("--retry needs the --out of a sweep that has begun")
    grid = make_grid(
        request.scenario,
        request.axes,
        request.settings,
        request.variants,
        "plan" if request.dry_run else "run",
    )
    if request.out:
        check_folder(request.out, grid)
    return grid


def _estimate(points: Sequence[Point], labs: int) -> str:
    times = [point.wall_seconds for point in points]
    seconds = max([sum(times) / labs, *times])
    length = f"{seconds:,.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
    return f"{len(points):,} to run, at most {labs} at a time: expect about {length}"


def run_sweep(request: Request) -> Exit:
    grid = _checked_grid(request)
    if request.dry_run:
        for point in grid.points:
            say(printable(f"{point.name} {point}: about {point.wall_seconds:,.1f} s"))
        labs = request.labs or 1 if request.access else ThisMachine(request.labs, _tell).labs
        say(f"Every point passes the checks; {_estimate(grid.points, labs)}.")
        return Exit.DONE
    if not request.access:
        machine = ThisMachine(request.labs, _tell)
        check_machine([])
        return _fill_folder(request, grid, machine)
    with contextlib.closing(Cluster(request.access, grid, request.labs, _tell)) as cluster:
        return _fill_folder(request, grid, cluster)


def _fill_folder(request: Request, grid: Grid, labs: ThisMachine | Cluster) -> Exit:
    folder = ResultFolder(request.out) if request.out else ResultFolder.fresh(f"{grid.name}-sweep")
    resume = f"To go on, give the same command with --out {shlex.quote(str(folder.path))}"
    stop = stop_on_signals()
    try:
        store = Store(folder.path, grid)
    except OSError as error:
        raise BadInput(f"cannot write to {folder.path}: {error.strerror}") from None
    try:
        points = [
            row.point
            for row in store.rows.values()
            if row.is_pending or (request.retry and row.is_worth_retrying)
        ]
        _tell(f"{folder.path}: of {len(grid.points):,} points, {_estimate(points, labs.labs)}.")
        try:
            _run_points(grid, points, labs, store, stop)
        except LabError as error:
            _tell(str(error))
        rows = list(store.rows.values())
        write_whole(folder.path / TABLE, as_csv(grid.axes, rows))
        from emulab.tools.sweep.page import render_page  # Matplotlib takes long to import

        write_whole(folder.path / PAGE, render_page(grid, rows))
    except (OSError, BadInput) as error:
        say(f"cannot write to {folder.path}: {error}", resume, stderr=True)
        return Exit.FAILED
    counted = Counter(map(_standing, rows))
    say(f"Points: {'; '.join(f'{count:,} {words}' for words, count in counted.items())}.")
    say(f"Wrote {folder.path / TABLE} and {folder.path / PAGE}")
    if any(row.is_pending for row in rows):
        say(resume)
    elif any(row.is_worth_retrying for row in rows):
        say("--retry, with the same command and --out, runs the failed and invalid points again.")
    return exit_status(rows, stop.is_set())


def _run_points(
    grid: Grid,
    points: Sequence[Point],
    labs: ThisMachine | Cluster,
    store: Store,
    stop: threading.Event,
) -> None:
    def write_table() -> float:
        write_whole(store.path / TABLE, as_csv(grid.axes, list(store.rows.values())))
        return time.monotonic()

    written = write_table()
    orders = [Order(point, grid.files, grid.code) for point in points]
    with contextlib.closing(labs.run(orders, stop)) as outcomes:
        for count, (order, outcome) in enumerate(outcomes, len(grid.points) - len(points) + 1):
            row = store.keep(order.point, outcome)
            why = "" if row.figures else f": {'; '.join(row.remarks)[:_LONGEST_REMARK]}"
            _tell(
                f"[{count}/{len(grid.points)}] {row.point.name} {row.point}: {_standing(row)}{why}"
            )
            if time.monotonic() > written + _TABLE_WALL_SECONDS:
                written = write_table()


def _standing(row: Row) -> str:
    return f"complete, {row.verdict}" if row.status == "complete" else row.status


def exit_status(rows: Sequence[Row], interrupted: bool) -> Exit:
    if interrupted:
        return Exit.INTERRUPTED
    if any(row.status != "complete" for row in rows):
        return Exit.FAILED
    return Exit.DONE if all(row.figures for row in rows) else Exit.INVALID
