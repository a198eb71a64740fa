"""The time line: one column for each variant, on shared axes."""

import io
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from emulab.report.summary import ROUND_NAMES, is_sound, job_kinds
from emulab.results.format import JobResult, Run

MOST_COLUMNS = 5
# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555")
_SHADE = "#f3e6cf"
_ALARM = "#b3261e"
_EVENTS = {"pfc_pauses": "pauses", "ecn_marks": "marks", "drops": "drops"}
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # a $ in a name is a $
    "svg.fonttype": "none",
    "svg.hashsalt": "emulab",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
}


def _colours(names: Iterable[str]) -> dict[str, str]:
    return {name: _COLOURS[n % len(_COLOURS)] for n, name in enumerate(dict.fromkeys(names))}


def _intervals_ms(job: JobResult) -> tuple[list[float], list[float]]:
    """Return the start and length of each finished step, repeat or flow."""
    spans = [(flow.start_us, flow.fct_us) for flow in job.flows or () if flow.fct_us is not None]
    spans = spans or list(zip(job.start_us, job.rounds_us, strict=False))
    return [start / 1e3 for start, _ in spans], [length / 1e3 for _, length in spans]


class _TimeLine:
    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs
        kinds = job_kinds(runs)
        self._timed = {name: kind for name, kind in kinds.items() if kind != "checkpoint"}
        self._job_colours = _colours(kinds)
        used = [name for run in runs for name in run.series.deepest_queue_bytes]
        # ACKs alone make no queue worth a line.
        self._class_colours = _colours(name for name in used if name != "control")
        self._events = [key for key in _EVENTS if any(any(getattr(r.series, key)) for r in runs)]
        self._has_replay = "replay" in kinds.values()

    def _rows(self) -> list[tuple[str, float]]:
        nouns = dict.fromkeys(ROUND_NAMES.get(kind, "round") for kind in self._timed.values())
        return [
            (f"{' or '.join(nouns)} time\n(ms)", 1.5),
            *[("collective time\n(ms)", 1.0)] * self._has_replay,
            ("throughput\n(Gb/s)", 1.2),
            ("deepest queue\n(MB)", 1.2),
            *((f"{_EVENTS[key]}\nper ms", 0.7) for key in self._events),
        ]

    def draw(self) -> Figure:
        labels, heights = zip(*self._rows(), strict=True)
        columns = min(len(self._runs), MOST_COLUMNS)
        bands = -(-len(self._runs) // columns)
        figure = Figure(figsize=(12, bands * (sum(heights) + 1)), layout="constrained")
        grid = figure.subplots(
            bands * len(labels), columns, sharex=True, squeeze=False, height_ratios=heights * bands
        )
        first = grid[: len(labels), 0]
        for place in range(bands * columns):
            band, column = divmod(place, columns)
            panels = grid[band * len(labels) : (band + 1) * len(labels), column]
            for panel, model, label in zip(panels, first, labels, strict=True):
                panel.set_visible(place < len(self._runs))
                if place:
                    panel.sharey(model)
                panel.tick_params(labelleft=not column)
                panel.set_ylabel("" if column else label)
            if place < len(self._runs):
                self._draw_run(self._runs[place], list(panels))
        for row, panel in enumerate(first):
            top = max(each.dataLim.y1 for each in grid[row :: len(labels)].flat)
            panel.set_ylim(0, top * 1.08 if top > 0 else 1)
            panel.yaxis.set_major_locator(MaxNLocator(4))
            panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.6g}"))
        first[0].set_xlim(0, max(run.emulated_us for run in self._runs) / 1e3 or 1)
        figure.align_ylabels()
        self._add_legend(figure)
        return figure

    def _draw_run(self, run: Run, panels: list[Axes]) -> None:
        flaw = run.status if run.status != "complete" else run.fidelity.verdict
        title = run.variant if is_sound(run) else f"{run.variant} ({flaw})"
        panels[0].set_title(title, fontweight="bold", color="black" if is_sound(run) else _ALARM)
        panels[-1].set_xlabel("emulated time (ms)")
        panels[-1].tick_params(labelbottom=True)
        self._shade_checkpoints(run, panels)
        rows = iter(panels)
        self._draw_times(run, next(rows))
        if self._has_replay:
            self._draw_collectives(run, next(rows))
        if not run.series.time_us:
            return
        edges = np.array([0, *run.series.time_us]) / 1e3
        widths = np.maximum(np.diff(edges), 1e-9)
        panel = next(rows)
        for name, sizes in run.series.delivered_bytes.items():
            rates = np.array(sizes) * 8e-6 / widths
            panel.stairs(rates, edges, color=self._job_colours.get(name), linewidth=0.9)
        panel = next(rows)
        for name, colour in self._class_colours.items():
            if depths := run.series.deepest_queue_bytes.get(name):
                panel.stairs(np.array(depths) / 1e6, edges, color=colour, fill=True, alpha=0.6)
        for key, panel in zip(self._events, rows, strict=True):
            rates = np.array(getattr(run.series, key)) / widths
            panel.stairs(rates, edges, color=_ALARM if key == "drops" else "#555555", fill=True)

    def _shade_checkpoints(self, run: Run, panels: list[Axes]) -> None:
        for job in (job for job in run.jobs.values() if job.kind == "checkpoint"):
            for index, start in enumerate(job.start_us):
                done = index < len(job.rounds_us)
                end = start + job.rounds_us[index] if done else max(start, run.emulated_us)
                for panel in panels:
                    panel.axvspan(start / 1e3, end / 1e3, color=_SHADE, linewidth=0, zorder=0)

    def _draw_times(self, run: Run, panel: Axes) -> None:
        """A step is a bar as wide as it is high, where it ran. A flow is a dot where it ended."""
        for name in (name for name in self._timed if name in run.jobs):
            starts, lengths = _intervals_ms(run.jobs[name])
            colour = self._job_colours[name]
            if starts and run.jobs[name].flows:
                ends = np.add(starts, lengths)
                panel.plot(ends, lengths, "o", color=colour, markersize=4, clip_on=False)
            elif starts:
                edges = [*starts, starts[-1] + lengths[-1]]
                panel.stairs(lengths, edges, color=colour, fill=True, alpha=0.8)
                if len(starts) <= 100:
                    panel.vlines(
                        starts[1:], 0, np.minimum(lengths[1:], lengths[:-1]), "white", lw=0.6
                    )

    def _draw_collectives(self, run: Run, panel: Axes) -> None:
        for name, job in run.jobs.items():
            if job.kind == "replay" and job.collectives:
                starts = [each.start_us / 1e3 for each in job.collectives]
                times = [each.time_us / 1e3 for each in job.collectives]
                panel.vlines(starts, 0, times, self._job_colours[name], linewidth=1.5)

    def _add_legend(self, figure: Figure) -> None:
        entries = [(f"job {name}", colour, 1.0) for name, colour in self._job_colours.items()]
        entries += [
            (f"queue of class {n}", colour, 0.6) for n, colour in self._class_colours.items()
        ]
        if "checkpoint" in job_kinds(self._runs).values():
            entries.append(("a checkpoint is being written", _SHADE, 1.0))
        patches = [
            Patch(color=colour, alpha=alpha, label=label) for label, colour, alpha in entries
        ]
        figure.legend(handles=patches, loc="outside upper center", ncols=6, frameon=False)


def time_line(runs: Sequence[Run], file_format: str) -> bytes:
    """Return the figure as svg, png or pdf."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser brings its own fonts
        picture = io.BytesIO()
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        _TimeLine(runs).draw().savefig(
            picture, format=file_format, dpi=110, metadata=unsigned if file_format == "svg" else {}
        )
    return picture.getvalue()
