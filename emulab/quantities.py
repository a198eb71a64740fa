"""Checked field types for numbers with units, for scenarios and for plug-ins' parameters."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer

from emulab import units


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def _within(
    parse: Callable[[object], float], write: Callable[[Any], object], least: float, most: float
) -> BeforeValidator:
    def read(value: object) -> float:
        number = parse(value)
        if number < least:
            raise ValueError(f"must be at least {write(least)}, not {value}")
        if number > most:
            raise ValueError(f"must be at most {write(most)}, not {value}")
        return number

    return BeforeValidator(read)


def count(least: int, most: int) -> BeforeValidator:
    return _within(units.parse_count, str, least, most)


def share(least: float = 0, most: float = 1) -> BeforeValidator:
    return _within(units.parse_share, str, least, most)


def lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def is_auto(value: object) -> bool:
    return lower(value) == "auto"


ANY_CASE = BeforeValidator(lower)
# In `Annotated[T | None, AUTO]`, None is spelled "auto".
AUTO = BeforeValidator(lambda value: None if is_auto(value) else value)

_LONGEST_TIME = 10**5
Size = Annotated[
    int, _within(units.parse_size, units.write_size, 0, 10**13), PlainSerializer(units.write_size)
]
Bytes = Annotated[
    int, _within(units.parse_size, units.write_size, 1, 10**13), PlainSerializer(units.write_size)
]
Rate = Annotated[
    float,
    _within(units.parse_rate, units.write_rate, 1e3, 16e12),
    PlainSerializer(units.write_rate),
]
Time = Annotated[
    float,
    _within(units.parse_time, units.write_time, 0, _LONGEST_TIME),
    PlainSerializer(units.write_time),
]
Period = Annotated[
    float,
    _within(units.parse_time, units.write_time, 1e-7, _LONGEST_TIME),
    PlainSerializer(units.write_time),
]
Share = Annotated[float, share()]
