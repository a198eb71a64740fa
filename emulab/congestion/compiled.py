"""Says whether an algorithm's compiled form may stand in for it, and gives that form its state."""

import functools
import sys
from pathlib import Path

from emulab.congestion.base import CongestionControl
from emulab.congestion.compiler import PACKAGE, source_digest


@functools.cache
def is_current(cls: type[CongestionControl], digest: str) -> bool:
    """Return whether this is a class of this package, whose source is what was compiled."""
    package, _, stem = cls.__module__.rpartition(".")
    if package != PACKAGE or getattr(sys.modules[cls.__module__], cls.__name__, None) is not cls:
        return False
    return source_digest(Path(__file__).with_name(f"{stem}.py")) == digest


def initial_state(instance: CongestionControl, fields: str, state_size: int) -> list[float]:
    """Return the attributes of a new instance as the doubles that its compiled handlers use."""
    state = []
    for name in fields.split():
        value = getattr(instance, name)
        if value is not None and value != () and not isinstance(value, int | float):
            raise TypeError(
                f"{type(instance).__name__}.{name} is {value!r}, but a compiled algorithm starts "
                "with only numbers, None and empty tuples"
            )
        state.append(float(value or 0))
    # Tuples of hops come last, and an empty one is all zeros.
    return state + [0.0] * (state_size - len(state))
