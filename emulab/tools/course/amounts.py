"""Sizes, rates, times and plain numbers, where only another value tells which is meant."""

import contextlib
from collections.abc import Callable

from emulab import units

Reader = Callable[[object], float]


def reader_for(example: str) -> Reader:
    """Return what reads amounts of the example's kind. Raises ValueError."""
    for read in (units.parse_share, units.parse_size, units.parse_time, units.parse_rate):
        with contextlib.suppress(ValueError):
            read(example)
            return read
    raise ValueError(f"{example} is no number, size, time or rate")


def in_unit(value: object, unit: str) -> float:
    """Return how many of the unit the value is. Raises ValueError."""
    read = reader_for(f"1{unit}")
    return read(value) / read(f"1{unit}")
