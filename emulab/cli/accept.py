"""emulab accept"""

from pathlib import Path
from typing import Annotated

import typer

from emulab.cli.common import ScenarioArgument, SetOption, VariantOption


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
) -> None:
    """Put each variant through the five-step acceptance plan, and save a baseline."""
    from emulab.cli.acceptance import run_acceptance

    raise typer.Exit(
        run_acceptance(
            scenario, settings or [], variants or [], out, baseline, limits or [], steps or []
        )
    )
