"""The KEY=V1,V2,... of --vary."""

import contextlib
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import yaml

from emulab import units
from emulab.errors import BadInput
from emulab.scenario import yaml_text

_HOW = "write KEY=V1,V2,..., such as topology.link.rate=100Gbps,400Gbps"
_OWN_OPTIONS = {
    "seed": "--seed and --seeds",
    "seeds": "--seeds",
    "variants": "--variant",
    "engine": "--engine, and a sweep for each",
}
# By the unit as result.json spells it. Bare numbers come first, since they would pass for bytes.
_READERS: dict[str, Callable[[str], float]] = {
    "number": units.parse_share,
    "bytes": units.parse_size,
    "Gbps": lambda text: units.parse_rate(text) / 1e9,
    "us": lambda text: round(units.parse_time(text) * 1e6, 6),
}


@dataclass(frozen=True)
class Axis:
    key: str
    values: tuple[str, ...]  # YAML, as typed

    @property
    def quantities(self) -> tuple[str, list[float]] | None:
        """The unit and the numbers, if all values are of one kind of quantity."""
        for unit, read in _READERS.items():
            with contextlib.suppress(ValueError):
                return unit, [read(value.strip("'\"")) for value in self.values]
        return None

    def __str__(self) -> str:
        return f"{self.key}={', '.join(self.values)}"


def _split(text: str) -> tuple[str, ...]:
    """Split as YAML would a list, so that a comma inside brackets or quotes is the value's own."""
    listed = f"[{text}]"
    try:
        root = yaml_text.compose(listed)
    except yaml_text.SyntaxFault as fault:
        raise ValueError(f"{fault}; {_HOW}") from None
    if not isinstance(root, yaml.SequenceNode) or not root.value:
        raise ValueError(_HOW)
    spans = [(node.start_mark.index, node.end_mark.index) for node in root.value]
    for (start, end), (next_start, next_end) in itertools.pairwise(spans):
        left, right = listed[start:end], listed[next_start:next_end]
        # 1,2,4MB would sweep one byte and two, and 1,000 would be a one and a zero.
        lacks_unit = re.fullmatch(r"[\d.]*[1-9][\d.]*", left) and re.match(r"\d.*[^\d]$", right)
        is_cut = left.isdecimal() and re.match(r"0\d", right)
        if next_start == end + 1 and (lacks_unit or is_cut):
            raise ValueError(
                f"{left},{right} is ambiguous; give each value its unit, use a point for decimals "
                "and nothing for thousands, or put a space after the comma"
            )
    return tuple(listed[start:end] for start, end in spans)


def _axis(argument: str) -> Axis:
    key, _, text = argument.partition("=")
    if not (key := key.strip()):
        raise ValueError(_HOW)
    if options := _OWN_OPTIONS.get(key.partition(".")[0]):
        raise ValueError(f"use {options}")
    values = _split(text)
    if len(set(values)) < len(values):
        raise ValueError(f"{max(values, key=values.count)} is listed twice")
    return Axis(key, values)


def _covers(key: str, other: str) -> bool:
    return f"{other}.".startswith(f"{key}.")


def read_axes(arguments: Sequence[str], settings: Sequence[str]) -> list[Axis]:
    """The axes are laid over the settings in their order, and none may undo what came before."""
    axes, faults = [], []
    earlier = [("--set", setting.partition("=")[0].strip()) for setting in settings]
    for argument in arguments:
        try:
            axes.append(axis := _axis(argument))
        except ValueError as error:
            faults.append(f"--vary {argument}: {error}")
            continue
        faults += [
            f"--vary {axis.key} would undo {option} {key}; leave one of them out"
            for option, key in earlier
            if _covers(axis.key, key)
        ]
        earlier.append(("--vary", axis.key))
    if faults:
        raise BadInput(*faults)
    return axes
