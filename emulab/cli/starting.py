"""What every verb that starts a lab does first."""

import signal
import threading
import time

from emulab.cli.common import say
from emulab.engine.mininet import cpus
from emulab.engine.mininet.prerequisites import examine
from emulab.errors import BadInput
from emulab.model.plan import Plan, Purpose, make_plans

_CPU_WAIT_WALL_SECONDS = 24 * 3600


def check_machine(problems: list[str]) -> None:
    """Raise BadInput with the given problems and the machine's own, if there are any."""
    problems = problems + [str(each) for each in examine(try_kernel=not problems) if each.fault]
    if problems:
        raise BadInput(*problems)


def checked_plans(
    scenario: str, settings: list[str], variants: list[str], purpose: Purpose
) -> list[Plan]:
    try:
        plans, problems = make_plans(scenario, settings, variants, purpose), []
    except BadInput as error:
        plans, problems = [], list(error.problems)
    check_machine(problems)
    return plans


def await_cpu() -> cpus.CpuClaim:
    for waited in range(_CPU_WAIT_WALL_SECONDS):
        if claim := cpus.claim_cpu():
            return claim
        if not waited:
            say("Other labs have every CPU. Waiting for one to end.", stderr=True)
        time.sleep(1)
    raise BadInput("no CPU came free within a day")


def stop_on_signals() -> threading.Event:
    """Return an event that Ctrl-C and its kin set, in place of ending the process."""
    stop = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, lambda *_: stop.set())
    return stop
