"""emulab report"""

from pathlib import Path
from typing import Annotated

import typer

from emulab.cli.common import console, figure_format, save


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that holds result.json.")],
    figure: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also save the time line: png, svg or pdf.")
    ] = None,
) -> None:
    """Print a result's table, and draw its report.html again."""
    from emulab.results.folder import REPORT, RESULT, load_result
    from emulab.results.report.page import render_page
    from emulab.results.report.plots import time_line
    from emulab.results.report.terminal import print_runs

    file_format = figure_format(figure) if figure else ""
    source = folder if folder.is_file() else folder / RESULT
    result = load_result(source)
    print_runs(console(), result.runs)
    save(source.with_name(REPORT), render_page(result))
    if figure:
        save(figure, time_line(result.runs, file_format))
