"""emulab shell"""

import signal
import subprocess
from multiprocessing.connection import Pipe
from typing import Annotated

import typer

from emulab.cli.common import Exit, ScenarioArgument, SetOption, say


def shell(
    scenario: ScenarioArgument,
    settings: SetOption = None,
    variant: Annotated[
        str | None, typer.Option(metavar="NAME", help="The variant. Default: the first.")
    ] = None,
) -> None:
    """Open the Mininet prompt on a live lab."""
    from emulab.cli.starting import await_cpu, checked_plans
    from emulab.engine.mininet import sandbox
    from emulab.engine.observation import Attempt

    plan, *others = checked_plans(scenario, settings or [], [variant] if variant else [], "shell")
    if others:
        say(f"Using the variant {plan.variant}, with seed {plan.scenario.seed}.")
    if plan.scenario.capture:
        say("The shell saves no files, so only `run` writes this scenario's captures.")
    claim = await_cpu()
    ours, theirs = Pipe()
    # Ctrl-C is for the command at the prompt. Unlike SIG_IGN, a handler is not inherited.
    signal.signal(signal.SIGINT, lambda *_: None)
    with subprocess.Popen(
        sandbox.command("emulab.cli.prompt", str(theirs.fileno())),
        env=sandbox.environment(),
        pass_fds=[theirs.fileno()],
    ) as process:
        theirs.close()
        try:
            ours.send(Attempt(plan, plan.dilation, claim.cpu, may_abandon=False))
            while ours.recv():  # its progress, which nobody watches here
                pass
        except (EOFError, ConnectionError):
            pass
    raise typer.Exit(Exit.FAILED if process.returncode else Exit.DONE)
