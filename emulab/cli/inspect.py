"""emulab inspect"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from emulab.cli.common import JsonOption, say
from emulab.units import show_size, show_time

MOST_LISTED = 20


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    for key in ("format", "rank", "ranks", "steps", "ecn_marked"):
        if key in facts:
            yield f"{key.replace('_', ' ')}: {'unknown' if facts[key] is None else facts[key]}"
    for kind, count in facts.get("packets", {}).items():
        yield f"{kind}: {count:,} packets"
    for op, each in facts.get("collectives", {}).items():
        size = "unknown size" if each["bytes"] is None else f"{each['bytes']:,} bytes in all"
        yield f"{op}: {each['count']}, of {size}"
    if first := [each for each in facts.get("timeline", []) if each["step"] == 0]:
        yield "the first step, as recorded:"
        for each in first[:MOST_LISTED]:
            yield (
                f"  at {show_time(each['start_us'] / 1e6):>8}  {each['op']:<13} "
                f"{show_size(each['bytes']):>8} in {show_time(each['duration_us'] / 1e6):>8}, "
                f"{'beside compute' if each['overlapped'] else 'the GPU waits'}"
            )
        if len(first) > MOST_LISTED:
            yield f"  and {len(first) - MOST_LISTED} more; --json gives them all"
    yield from (f"note: {note}" for note in facts["notes"])


def inspect(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A profiler trace or a capture.")],
    as_json: JsonOption = False,
) -> None:
    """Say what an outside file holds: a PyTorch profiler trace, or a packet capture."""
    from emulab.workload.inspection import inspect_file

    facts = inspect_file(file)
    if as_json:
        print(json.dumps(facts, indent=1))
    else:
        say(*_lines(facts))
