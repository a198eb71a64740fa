"""Where each training job's time went: a bar for each variant."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from emulab.results.format import Run
from emulab.results.report.plots import rendered
from emulab.results.report.rows import PART_NAMES
from emulab.results.report.summary import by_variant

# Okabe and Ito's, as in the time line.
_COLOURS = ("#009e73", "#0072b2", "#bbbbbb", "#cc79a7", "#555555", "#56b4e9", "#e69f00", "#d55e00")
_LABELLED = 0.04  # of the widest bar, for a part to have room for its share


def _bars(runs: Sequence[Run]) -> dict[str, dict[str, float]]:
    """Return milliseconds by part, for each job in the first seed of each variant."""
    jobs = [
        (name, variant, job)
        for variant, (run, *_) in by_variant(runs).items()
        for name, job in run.jobs.items()
        if job.time_went_us
    ]
    names = list(dict.fromkeys(name for name, _, _ in jobs))
    jobs.sort(key=lambda each: names.index(each[0]))
    bars = {}
    for name, variant, job in jobs:
        label = f"{name}: {variant}" if len(names) > 1 else variant
        if job.scale < 1:
            label += " (scaled)"
        bars[label] = {part: time / 1e3 for part, time in job.time_went_us.items()}
    return bars


def _draw(bars: dict[str, dict[str, float]]) -> Figure:
    figure = Figure(figsize=(12, 1.0 + 0.36 * len(bars)), layout="constrained")
    panel, colours = figure.subplots(), dict(zip(PART_NAMES, _COLOURS, strict=True))
    widest = max(sum(parts.values()) for parts in bars.values())
    for row, parts in enumerate(bars.values()):
        left = 0.0
        for part in (part for part in PART_NAMES if part in parts):
            panel.barh(row, width := parts[part], 0.72, left, color=colours[part])
            if width > _LABELLED * widest:
                share = f"{width / sum(parts.values()):.0%}"
                ink = "black" if part in ("bubble", "data", "checkpoint") else "white"
                panel.text(left + width / 2, row, share, ha="center", va="center", color=ink)
            left += width
    panel.set_yticks(range(len(bars)), list(bars))
    panel.invert_yaxis()
    panel.grid(visible=False)
    panel.set_xlabel("emulated time of the mean GPU (ms)")
    used = [part for part in PART_NAMES if any(part in parts for parts in bars.values())]
    patches = [Patch(color=colours[part], label=PART_NAMES[part]) for part in used]
    figure.legend(handles=patches, loc="outside upper center", ncols=len(used), frameon=False)
    return figure


def time_bars(runs: Sequence[Run], file_format: str) -> bytes | None:
    return rendered(lambda: _draw(bars), file_format) if (bars := _bars(runs)) else None
