"""Runs the points that a sweep's folder lacks, and writes its table and its page."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence

from emulab.results.folder import write_whole
from emulab.tools.sweep.cluster import Cluster
from emulab.tools.sweep.grid import Grid, Point
from emulab.tools.sweep.local import ThisMachine
from emulab.tools.sweep.point import Order
from emulab.tools.sweep.store import PAGE, TABLE, Row, Store
from emulab.tools.sweep.table import as_csv

_TABLE_WALL_SECONDS = 2  # a large table is not written again for each point


def lacking(store: Store, retry: bool) -> list[Point]:
    rows = store.rows.values()
    return [row.point for row in rows if row.is_pending or (retry and row.is_worth_retrying)]


def _write_table(grid: Grid, store: Store) -> None:
    write_whole(store.path / TABLE, as_csv(grid.axes, list(store.rows.values())))


def write_table_and_page(grid: Grid, store: Store) -> None:
    _write_table(grid, store)
    from emulab.tools.sweep.page import render_page  # Matplotlib takes long to import

    write_whole(store.path / PAGE, render_page(grid, list(store.rows.values())))


def run_points(
    grid: Grid,
    points: Sequence[Point],
    labs: ThisMachine | Cluster,
    store: Store,
    stop: threading.Event,
) -> Iterator[Row]:
    """Yield each point's row when it is kept. Raises LabError if the cluster is lost."""
    _write_table(grid, store)
    written = time.monotonic()
    orders = [Order(point, grid.files, grid.code) for point in points]
    with contextlib.closing(labs.run(orders, stop)) as outcomes:
        for order, outcome in outcomes:
            yield store.keep(order.point, outcome)
            if time.monotonic() > written + _TABLE_WALL_SECONDS:
                _write_table(grid, store)
                written = time.monotonic()
