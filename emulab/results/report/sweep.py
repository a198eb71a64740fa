"""The bus bandwidth of collectives over their sizes."""

import itertools
from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from emulab.results.format import Run
from emulab.results.report.comparison import Pairing
from emulab.results.report.plots import rendered
from emulab.results.report.summary import by_variant
from emulab.units import write_size


def _curves(runs: Sequence[Run]) -> Iterator[tuple[str, list[int], list[float]]]:
    for variant, (run, *_) in by_variant(runs).items():
        for name, job in run.jobs.items():
            if job.sweep:
                yield (
                    f"{variant}: {name}",
                    [p.bytes for p in job.sweep],
                    [p.busbw_GBps for p in job.sweep],
                )


def _draw(runs: Sequence[Run], real: Sequence[Pairing]) -> Figure:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    panel, curves = figure.subplots(), list(_curves(runs))
    lines = [panel.plot(sizes, rates, "o-", ms=4)[0] for _, sizes, rates in curves]
    labels = [label for label, _, _ in curves]
    for each, marker in zip(real, itertools.cycle("s^Dv"), strict=False):
        rows = [row for row in each.log.rows if row.size]
        sizes, rates = [row.size for row in rows], [row.busbw_GBps for row in rows]
        lines += panel.plot(sizes, rates, f"k{marker}--", ms=4, mfc="white", linewidth=1)
        labels.append(f"real: {each.name}")
    panel.set_xscale("log", base=2)
    panel.xaxis.set_major_formatter(FuncFormatter(lambda size, _: write_size(round(size))))
    panel.set(xlabel="size", ylabel="bus bandwidth (GB/s)", ylim=(0, None))
    panel.legend(lines, labels, frameon=False)
    return figure


def sweep_curves(
    runs: Sequence[Run], file_format: str, real: Sequence[Pairing] = ()
) -> bytes | None:
    return rendered(lambda: _draw(runs, real), file_format) if any(_curves(runs)) else None
