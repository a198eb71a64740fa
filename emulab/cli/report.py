"""emulab report"""

from pathlib import Path
from typing import Annotated

import typer

from emulab.cli.common import console, say
from emulab.errors import BadInput

_FIGURE_FORMATS = ("png", "svg", "pdf")


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that holds result.json.")],
    figure: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also save the time line: png, svg or pdf.")
    ] = None,
) -> None:
    """Print a result's table, and draw its report.html again."""
    from emulab.report.figures import time_line
    from emulab.report.page import render_page
    from emulab.report.terminal import print_runs
    from emulab.results.folder import REPORT, RESULT, load_result, write_whole

    figure_format = figure.suffix.lower().lstrip(".") if figure else ""
    if figure and figure_format not in _FIGURE_FORMATS:
        raise BadInput(f"--figure {figure}: the name must end in .png, .svg or .pdf")
    source = folder if folder.is_file() else folder / RESULT
    result = load_result(source)
    print_runs(console(), result.runs)
    files = {source.with_name(REPORT): render_page(result)}
    if figure:
        files[figure] = time_line(result.runs, figure_format)
    for path, content in files.items():
        try:
            write_whole(path, content)
        except OSError as error:
            raise BadInput(f"cannot write {path}: {error.strerror}") from None
        say(f"Wrote {path}")
