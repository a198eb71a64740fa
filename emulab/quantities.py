"""Checked field types for numbers with units, for scenarios and for plug-ins' parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer

from emulab import units


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


@dataclass(frozen=True)
class Range:
    """Reads one kind of quantity, between two bounds."""

    kind: str
    parse: Callable[[object], float]
    write: Callable[[Any], object]
    least: float
    most: float

    def read(self, value: object) -> float:
        number = self.parse(value)
        if number < self.least:
            raise ValueError(f"must be at least {self.write(self.least)}, not {value}")
        if number > self.most:
            raise ValueError(f"must be at most {self.write(self.most)}, not {value}")
        return number


@dataclass(frozen=True)
class Also:
    """Tells the reference what a field's text stands for, or what its validator lets in."""

    words: str
    is_flag: bool = False  # or else it is text


def count(least: int, most: int) -> BeforeValidator:
    return BeforeValidator(Range("count", units.parse_count, str, least, most).read)


def share(least: float = 0, most: float = 1) -> BeforeValidator:
    return BeforeValidator(Range("share", units.parse_share, str, least, most).read)


def _size_from(least: int) -> BeforeValidator:
    return BeforeValidator(Range("size", units.parse_size, units.write_size, least, 10**13).read)


def _rate_from(least: float) -> BeforeValidator:
    return BeforeValidator(Range("rate", units.parse_rate, units.write_rate, least, 16e12).read)


def _time_from(least: float) -> BeforeValidator:
    return BeforeValidator(Range("time", units.parse_time, units.write_time, least, 10**5).read)


def lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def is_auto(value: object) -> bool:
    return lower(value) == "auto"


def _word(value: object) -> object:
    if (word := lower(value)) == "":
        raise ValueError("is empty")
    return word


ANY_CASE = BeforeValidator(_word)
# In `Annotated[T | None, AUTO]`, None is spelled "auto".
AUTO = BeforeValidator(lambda value: None if is_auto(value) else value)

Size = Annotated[int, _size_from(0), PlainSerializer(units.write_size)]
Bytes = Annotated[int, _size_from(1), PlainSerializer(units.write_size)]
Rate = Annotated[float, _rate_from(1e3), PlainSerializer(units.write_rate)]
Time = Annotated[float, _time_from(0), PlainSerializer(units.write_time)]
Period = Annotated[float, _time_from(1e-7), PlainSerializer(units.write_time)]
Share = Annotated[float, share()]
