"""emulab accept"""

from pathlib import Path
from typing import Annotated

import typer

from emulab.cli.common import EngineOption, ScenarioArgument, SetOption, VariantOption
from emulab.cli.starting import begin


def accept(
    scenario: ScenarioArgument,
    variants: VariantOption = None,
    settings: SetOption = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new or empty folder for the runs and the baseline."),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Report regressions against this earlier --out."),
    ] = None,
    limits: Annotated[
        list[str] | None,
        typer.Option(
            "--limit",
            metavar="NAME=VALUE",
            help="Change a threshold: line_rate, adapter, fairness, latency_rise, step_rise, "
            "gpu_busy, failover, after_failure or regression.",
        ),
    ] = None,
    steps: Annotated[
        list[int] | None, typer.Option("--step", metavar="N", min=1, max=5, help="Only this step.")
    ] = None,
    engine: EngineOption = None,
) -> None:
    """Put each variant through the five-step acceptance plan, and save a baseline."""
    asked = begin(engine)
    from emulab.cli.acceptance import run_acceptance
    from emulab.tools.accept.examination import Examination, Request

    request = Request(
        scenario, settings or [], variants or [], baseline, limits or [], steps or [], asked
    )
    raise typer.Exit(run_acceptance(Examination(request), out))
