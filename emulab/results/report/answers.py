"""The figures that a scenario names: a panel for each, with a bar for each variant."""

import statistics
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emulab.results.format import Run
from emulab.results.report.panels import ALARM
from emulab.results.report.plots import rendered
from emulab.results.report.rows import show_number
from emulab.results.report.summary import by_variant

_MAX_COLUMNS = 3
_CHARACTERS = 120  # across the page
_BAR = "#0072b2"


def _draw_panel(panel: Axes, label: str, variants: dict[str, list[Run]], characters: int) -> None:
    ends, texts = [0.0], []
    for row, seeds in enumerate(variants.values()):
        values = [run.figures[label] for run in seeds if label in run.figures]
        flawed = sum(not run.is_sound for run in seeds)
        words = []
        if values:
            median = statistics.median(values)
            panel.barh(row, median, 0.68, color=_BAR)
            if min(values) < max(values):
                panel.plot([min(values), max(values)], [row, row], "|-", color="black", lw=1)
            least, most = show_number(min(values)), show_number(max(values))
            middle = show_number(median)
            words.append(middle if least == most else f"{middle} ({least} to {most})")
        if flawed:
            words.append(f"{flawed} not valid" if values else "not valid")
        ends += values
        texts.append(text := ", ".join(words) or "-")
        colour, end = ALARM if flawed else "black", (max([0, *values]), row)
        panel.annotate(text, end, (5, 0), textcoords="offset points", va="center", color=colour)
    span, taken = max(ends) - min(ends) or 1, min(max(map(len, texts)) / characters, 0.6)
    panel.set_xlim(min(ends), min(ends) + span / (1 - taken))
    panel.set_yticks(range(len(variants)), list(variants))
    panel.set_ylim(len(variants) - 0.5, -0.5)
    panel.set_xticks([])
    panel.spines["bottom"].set_visible(False)
    panel.grid(visible=False)


def _draw(labels: list[str], variants: dict[str, list[Run]]) -> Figure:
    bands = -(-len(labels) // _MAX_COLUMNS)
    columns = -(-len(labels) // bands)
    figure = Figure(figsize=(12, bands * (0.6 + 0.3 * len(variants))), layout="constrained")
    panels = list(figure.subplots(bands, columns, sharey=True, squeeze=False).flat)
    for panel, label in zip(panels, labels, strict=False):
        title = textwrap.fill(label, _CHARACTERS // columns)
        panel.set_title(title, loc="left", fontweight="bold", fontsize=10)
        _draw_panel(panel, label, variants, _CHARACTERS // columns)
    for panel in panels[len(labels) :]:
        panel.set_visible(False)
    return figure


def answer_bars(runs: Sequence[Run], file_format: str) -> bytes | None:
    labels = list(dict.fromkeys(label for run in runs for label in run.figures))
    return rendered(lambda: _draw(labels, by_variant(runs)), file_format) if labels else None
