"""emulab doctor"""

import os
from typing import Annotated

import typer

from emulab.cli.common import Exit, say


def doctor(
    run: Annotated[
        bool, typer.Option("--run", help="Then try a small lab. It takes under a minute.")
    ] = False,
) -> None:
    """Say what this machine lacks, and the command that mends it."""
    from emulab.engine.mininet.prerequisites import examine

    findings = examine(with_tools=run)
    say(*(f"{'MISSING' if finding.fault else 'ok':8}{finding}" for finding in findings))
    if any(finding.fault for finding in findings):
        if not any(finding.subject == "namespaces" for finding in findings):
            say("The kernel's features are tried once these are in order.")
        raise typer.Exit(Exit.BAD_INPUT)
    if run:
        from emulab.cli.trial import run_trial

        if status := run_trial():
            raise typer.Exit(status)
    say(f"This machine can run a lab. Each takes one of its {len(os.sched_getaffinity(0))} CPUs.")
