"""What every verb that runs does first."""

import signal
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from emulab.cli.common import Engine, Exit

if TYPE_CHECKING:
    from emulab.results.format import Run


def begin(engine: Engine | None) -> str | None:
    """Have a worker of sim do its imports beside this process's own. Return the engine's name."""
    if engine != Engine.MININET:
        from emulab.engine.sim.launch import start_early

        start_early()
    return engine.value if engine else None


def stop_on_signals() -> threading.Event:
    """Return an event that Ctrl-C and its kin set, in place of ending the process."""
    stop = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal_number != signal.SIGHUP or signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, lambda *_: stop.set())
    return stop


def exit_status(runs: Sequence["Run"], interrupted: bool) -> Exit:
    if interrupted:
        return Exit.INTERRUPTED
    if any(run.status != "complete" for run in runs):
        return Exit.FAILED
    return Exit.INVALID if any(run.fidelity.verdict != "valid" for run in runs) else Exit.DONE
