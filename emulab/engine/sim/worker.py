"""A worker of the sim engine: runs attempts for its parent."""

import faulthandler
import os
import traceback
from multiprocessing.connection import Connection as Channel
from typing import NoReturn

from emulab.engine.observation import Progress
from emulab.engine.sim.run import simulate


def serve(descriptor: int) -> NoReturn:
    faulthandler.enable()  # a crash in C then shows in the log
    os.set_inheritable(descriptor, False)
    parent = Channel(descriptor)

    def report(progress: Progress) -> bool:
        parent.send(progress)
        return parent.poll()  # the only thing that it ever asks is to stop

    try:
        while not isinstance(attempt := parent.recv(), str):
            parent.send(simulate(attempt, report))
    except EOFError:
        pass
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # the guard ends the rest
