"""`report.html`: one file that needs nothing else."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from emulab.results.format import Queue, Result, Run
from emulab.results.report import answers, breakdown, causes, drawing, plots, summary, sweep
from emulab.results.report.comparison import Pairing
from emulab.results.report.differences import differences
from emulab.results.report.rows import show_us
from emulab.results.report.templates import templates_in
from emulab.units import show_size

MAX_QUEUES = 8


def _hot_queues(run: Run) -> list[Queue]:
    """Return the switch queues that did most to shape the result."""
    of_switches = [queue for queue in run.queues if queue.peak_bytes]
    of_switches.sort(key=lambda queue: (queue.drops, queue.peak_bytes), reverse=True)
    return of_switches[:MAX_QUEUES]


def _as_yaml(settings: object) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    text: str = yaml.dump(
        settings,
        Dumper=dumper,
        sort_keys=False,
        default_flow_style=None,
        allow_unicode=True,
        width=100,
    )
    return text


def _inline(svg: bytes) -> str:
    return svg[svg.index(b"<svg") :].decode()


def render_page(result: Result, real: Sequence[Pairing] = ()) -> bytes:
    environment = templates_in(Path(__file__).parent)
    environment.filters |= {
        "us": show_us,
        "size": show_size,
        "count": "{:,.0f}".format,
        "yaml": _as_yaml,
        "name": summary.run_name,
        "notices": summary.notices,
        "sweep_lines": summary.sweep_lines,
        "bottleneck": lambda bottleneck, name: causes.bottleneck_words(name, bottleneck),
        "hot_queues": _hot_queues,
    }
    environment.tests["sound"] = summary.is_sound
    variants = summary.by_variant(result.runs)
    fabrics = {name: seeds[0].links for name, seeds in variants.items() if seeds[0].links}
    scenario = result.runs[0].scenario
    page = environment.get_template("page.html").render(
        result=result,
        name=scenario.get("name", "emulab"),
        description=scenario.get("description", ""),
        engines=sorted({run.engine for run in result.runs}),
        variants=[(name, all(map(summary.is_sound, seeds))) for name, seeds in variants.items()],
        sections=summary.sections(result.runs),
        time_line=_inline(plots.time_line(result.runs, "svg")),
        fabric=fabrics
        and _inline(drawing.fabric_drawing(fabrics, "mean load over the run", "svg")),
        curves=(curves := sweep.sweep_curves(result.runs, "svg", real)) and _inline(curves),
        real=real,
        answers=(panels := answers.answer_bars(result.runs, "svg")) and _inline(panels),
        differences=differences(result.runs),
        warnings=summary.warnings(result.runs),
        doubts=summary.doubts(result.runs),
        bars=(bars := breakdown.time_bars(result.runs, "svg")) and _inline(bars),
        findings=[
            (name, line) for name, (run, *_) in variants.items() for line in causes.findings(run)
        ],
        most_panels=drawing.MAX_PANELS,
    )
    return page.encode()
