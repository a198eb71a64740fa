"""emulab run"""

from pathlib import Path
from typing import Annotated

import typer

from emulab.cli.common import DEFAULT_SCENARIO, ScenarioArgument, SetOption, VariantOption


def run(
    scenario: ScenarioArgument = DEFAULT_SCENARIO,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The result's folder. Default: results/NAME-DATE-TIME."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Seeds ECMP's hashes and ECN's draws.")
    ] = None,
    settings: SetOption = None,
    variants: VariantOption = None,
    metrics: Annotated[
        int | None,
        typer.Option(
            metavar="PORT", min=1, max=65535, help="Serve Prometheus metrics on loopback."
        ),
    ] = None,
) -> None:
    """Run each variant on a lab, print a table, and write result.json and report.html."""
    from emulab.cli.experiment import run_experiment

    settings = [*(settings or ()), *([] if seed is None else [f"seed={seed}"])]
    raise typer.Exit(run_experiment(scenario, settings, variants or [], out, metrics))
