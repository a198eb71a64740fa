"""emulab validate"""

from typing import Annotated

import typer


def validate(
    quick: Annotated[bool, typer.Option("--quick", help="Only what fits in a minute.")] = False,
) -> None:
    """Run cases with known answers on this machine, and print expected, measured and error."""
    from emulab.cli.validation import run_validation

    raise typer.Exit(run_validation(quick))
