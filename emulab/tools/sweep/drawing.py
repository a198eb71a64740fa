"""Draws one chart of a sweep: a panel for each measure."""

import itertools
import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from emulab.results.report.panels import COLOURS
from emulab.results.report.plots import rendered
from emulab.tools.sweep.axes import Axis
from emulab.tools.sweep.curves import Chart, Measure, spread

_COLUMNS = 3
_MARKERS = "os^Dv"
_MIN_GAP = 1 / 9  # of the axis, between two labels
_LABEL_WIDTH = 24
_MAX_WRAPPED = 4  # more labels than this are slanted


def _shortened(text: str, width: int) -> str:
    """Paths and lists differ at either end."""
    return text if len(text) <= width else f"{text[: width // 3]}...{text[3 - width * 2 // 3 :]}"


def _positions(axis: Axis) -> tuple[list[float], bool]:
    """Return where the values lie, and whether a line between them means anything."""
    if quantities := axis.quantities:
        return quantities[1], True
    return list(range(len(axis.values))), False


def _evenness(places: Sequence[float]) -> float:
    return float(np.diff(ordered := sorted(places)).min() / (ordered[-1] - ordered[0]))


def _lay_out(panel: Axes, axis: Axis) -> None:
    """A numeric axis is logarithmic if that spreads its values more evenly."""
    places, is_numeric = _positions(axis)
    labels = [_shortened(value, _LABEL_WIDTH) for value in axis.values]
    panel.set_xlabel(axis.key or "variant")
    if not is_numeric or len(set(places)) == 1:
        is_crowded = len(labels) * max(map(len, labels)) > 2 * _LABEL_WIDTH
        if is_crowded and len(labels) <= _MAX_WRAPPED:
            width, is_crowded = 2 * _LABEL_WIDTH // len(labels) - 1, False
            labels = [textwrap.fill(_shortened(value, 4 * width), width) for value in axis.values]
        panel.set_xticks(
            places, labels, rotation=30 * is_crowded, ha="right" if is_crowded else "center"
        )
        panel.set_xlim(min(places) - 0.5, max(places) + 0.5)
        return
    least = min(place for place in places if place)
    drawn, logs = places, [math.log10(place or least / 10) for place in places]
    if _evenness(logs) > _evenness(places):
        drawn = logs
        if all(places):
            panel.set_xscale("log")
        else:
            panel.set_xscale("symlog", linthresh=least)
    kept: list[int] = []
    for index in np.argsort(drawn):
        if not kept or drawn[index] - drawn[kept[-1]] >= _MIN_GAP * np.ptp(drawn):
            kept.append(index)
    panel.xaxis.set_minor_locator(NullLocator())
    # Even a value that has no point yet keeps its place.
    panel.update_datalim([(min(places), 0), (max(places), 0)])
    panel.autoscale_view()
    panel.set_xticks([places[n] for n in kept], [labels[n] for n in kept])


def _style(line: int) -> tuple[str, str]:
    return COLOURS[line % len(COLOURS)], _MARKERS[line % len(_MARKERS)]


def _draw_panel(panel: Axes, chart: Chart, measure: Measure) -> None:
    places, is_numeric = _positions(chart.across)
    top, bottom = 0.0, 0.0
    for line, columns in enumerate(chart.lines.values()):
        colour, marker = _style(line)
        aside = 0 if is_numeric else (line + 0.5) / len(chart.lines) / 2 - 0.25
        spreads = (spread(measure, seeds) for seeds in columns)
        ordered = sorted(zip(places, spreads, strict=True), key=lambda each: each[0])
        if is_numeric:  # with a gap where a value has no sound run
            medians = [each.median if each else math.nan for _, each in ordered]
            panel.plot([place for place, _ in ordered], medians, color=colour, linewidth=1.2)
        for place, each in ordered:
            if each:
                top, bottom = max(top, each.most), min(bottom, each.least)
                panel.errorbar(
                    place + aside,
                    each.median,
                    [[each.median - each.least], [each.most - each.median]],
                    color=colour,
                    marker=marker,
                    markersize=5,
                    markerfacecolor=colour if each.is_whole else "white",
                    capsize=4 * (each.most > each.least),
                    linewidth=1,
                    clip_on=False,
                )
    _lay_out(panel, chart.across)
    panel.set_title(textwrap.fill(measure.title, 2 * _LABEL_WIDTH), fontweight="bold", fontsize=10)
    panel.set(ylabel=measure.unit, ylim=(bottom * 1.08, top * 1.08 or 1))
    panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))


def _draw(chart: Chart, measures: Sequence[Measure]) -> Figure:
    bands = -(-len(measures) // _COLUMNS)
    names = [_shortened(name, 120) for name in chart.lines]
    columns = max(min(len(names), 150 // (max(map(len, names)) + 10)), 1)
    height = 2.7 * bands + 0.25 * -(-len(names) // columns)
    figure = Figure(figsize=(12, height), layout="constrained")
    panels = figure.subplots(bands, _COLUMNS, squeeze=False).flat
    for panel, measure in itertools.zip_longest(panels, measures):
        if measure:
            _draw_panel(panel, chart, measure)
        else:
            panel.set_visible(False)
    if len(names) > 1:
        keys = [Line2D([], [], color=c, marker=m) for c, m in map(_style, range(len(names)))]
        figure.legend(keys, names, loc="outside upper center", ncols=columns, frameon=False)
    return figure


def chart_drawing(chart: Chart, measures: Sequence[Measure], file_format: str) -> bytes:
    return rendered(lambda: _draw(chart, measures), file_format)
