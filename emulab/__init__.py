"""A packet-level emulator of AI-cluster networks, on Mininet.

`load` and `open_result` are the way in for a notebook; see docs/python.md.
"""

import importlib

__version__ = "0.2.0"
__all__ = [
    "BadInput",
    "Experiment",
    "Result",
    "Run",
    "UnsoundRun",
    "UnsoundWarning",
    "load",
    "open_result",
]

TYPE_CHECKING = False  # importing typing would slow the start of every process
if TYPE_CHECKING:
    from emulab.api.experiment import Experiment, load
    from emulab.api.runs import Result, Run, UnsoundRun, UnsoundWarning, open_result
    from emulab.errors import BadInput
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'emulab' has no attribute {name!r}")
        modules = map(importlib.import_module, ("emulab.api.runs", "emulab.api.experiment"))
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__():
        return [*__all__, "__version__"]
