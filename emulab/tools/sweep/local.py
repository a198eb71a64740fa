"""Runs a sweep's points on this machine."""

import functools
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from emulab.engine.mininet import shares
from emulab.errors import BadInput
from emulab.tools.sweep.point import Order, Outcome, execute


class ThisMachine:
    def __init__(self, labs: int | None, say: Callable[[str], None]) -> None:
        most = shares.most_labs()
        if labs and labs > most:
            raise BadInput(
                f"--labs {labs}: a lab takes {shares.CPUS_FOR_A_LAB} CPUs, so this machine has "
                f"room for {most}; more would starve each other"
            )
        self.labs, self._say = labs or most, say

    def run(
        self, orders: Sequence[Order], stop: threading.Event
    ) -> Generator[tuple[Order, Outcome], None, None]:
        """Yield each outcome as it comes. Closing the generator early sets `stop`."""
        on_wait = functools.cache(lambda: self._say("Waiting for CPUs that other labs have."))
        with ThreadPoolExecutor(self.labs) as threads:
            running = {threads.submit(execute, order, stop, on_wait): order for order in orders}
            try:
                for future in as_completed(running):
                    order = running.pop(future)
                    if outcome := future.result():
                        yield order, outcome
            except BaseException:
                stop.set()
                raise
