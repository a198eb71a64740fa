"""A result in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from emulab.report.summary import is_sound, remarks, sections
from emulab.results.format import Run

_GAP = 2  # between columns


def _table(runs: Sequence[Run]) -> tuple[Table, int]:
    """Return the table, and the width at which nothing in it wraps."""
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), pad_edge=False, show_edge=False)
    table.add_column(overflow="fold")
    for run in runs:
        style = "" if is_sound(run) else "red"
        table.add_column(Text(run.variant), justify="right", overflow="fold", style=style)
    lines = [["", *(run.variant for run in runs)]]
    for section in sections(runs):
        table.add_row(Text(section.title, style="bold"))
        lines.append([section.title, *[""] * len(runs)])
        for label, cells in section.rows:
            lines.append([f"  {label}", *cells])
            table.add_row(*map(Text, lines[-1]))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return table, sum(widths) + _GAP * len(runs)


def print_runs(console: Console, runs: Sequence[Run]) -> None:
    """Print as many variants side by side as fit, and the rest below."""
    rest = list(runs)
    while rest:
        count = 1
        while count < len(rest) and _table(rest[: count + 1])[1] <= console.width:
            count += 1
        console.print()
        console.print(_table(rest[:count])[0])
        del rest[:count]
    console.print()
    for run in runs:
        for remark in remarks(run):
            style = "" if is_sound(run) else "red"
            console.print(Text(f"{run.variant}: {remark}", style=style), soft_wrap=True)
