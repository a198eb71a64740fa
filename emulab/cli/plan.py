"""emulab plan"""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from emulab.cli.common import (
    JsonOption,
    ScenarioArgument,
    SetOption,
    VariantOption,
    figure_format,
    save,
    say,
)
from emulab.units import show_size, show_time

_MOST_EVENTS = 8


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    yield f"  hosts {facts['hosts']}, switches {facts['switches']}, links {facts['links']}"
    for name, network in facts["networks"].items():
        parts = [
            f"{network['link_Gbps']:g} Gb/s" + " InfiniBand" * (network["type"] == "infiniband")
        ]
        parts += [f"VLAN {network['vlan']}"] * bool(network["vlan"])
        if "shares" in network:
            parts.append(f"on the switches of {network['shares']}")
        elif network["oversubscription"]:
            parts.append(
                f"leaves {network['leaves']}, spines {network['spines']}, uplinks of "
                f"{network['uplink_Gbps']:g} Gb/s, oversubscription "
                f"{network['oversubscription']:.3g}:1"
            )
        else:
            parts.append(
                "one switch" if network["leaves"] == 1 else f"{network['leaves']} switches"
            )
        yield f"  network {name}: {', '.join(parts)}"
    for event in facts["events"][:_MOST_EVENTS]:
        yield f"  at {show_time(event['at_us'] / 1e6)}, {event['what']}"
    if (more := len(facts["events"]) - _MOST_EVENTS) > 0:
        yield f"  and {more} more events"
    yield from (f"  {note}" for note in facts["notes"])
    for name, job in facts["jobs"].items():
        if not job["bytes"]:
            yield f"  job {name} ({job['kind']}): not known ahead, and not in the estimate"
            continue
        least = show_time(job["least_round_us"] / 1e6)
        rounds = "" if job["rounds"] == 1 else f"{job['rounds']:,} x "
        yield (
            f"  job {name} ({job['kind']}): {show_size(job['bytes'])} in "
            f"{job['packets']:,} packets, at least {rounds}{least}"
        )
    clock = ["elastic clock"] * (facts["clock"] == "elastic")
    if facts["dilation"]:
        clock.append(f"dilation {facts['dilation']:,}" + " while TCP runs" * bool(clock))
    if facts["train_packets"] > 1:
        clock.append(f"trains of {facts['train_packets']} packets")
    yield f"  {', '.join(clock)}, about {facts['expected_wall_seconds']:,.1f} s of wall time"


def plan(
    scenario: ScenarioArgument,
    settings: SetOption = None,
    variants: VariantOption = None,
    as_json: JsonOption = False,
    figure: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw the fabric: png, svg or pdf.")
    ] = None,
) -> None:
    """Check a scenario, and print its fabric, traffic, lower bounds and expected wall time."""
    from emulab.plan.describe import facts
    from emulab.plan.plan import make_plans

    file_format = figure_format(figure) if figure else ""
    planned = make_plans(scenario, settings or (), variants or ())
    if figure:
        from emulab.report.drawing import fabric_drawing
        from emulab.results.fabric import planned_links

        firsts = {
            name: next(seeds) for name, seeds in itertools.groupby(planned, lambda p: p.variant)
        }
        fabrics = {name: planned_links(first) for name, first in firsts.items()}
        save(
            figure, fabric_drawing(fabrics, "mean load, if spread evenly", file_format), stderr=True
        )
    plans = list(map(facts, planned))
    total = round(sum(each["expected_wall_seconds"] for each in plans), 2)
    if as_json:
        print(json.dumps({"variants": plans, "expected_wall_seconds": total}, indent=1))
        return
    for name, seeds in itertools.groupby(plans, lambda each: each["variant"]):
        first, *others = seeds
        say(f"{name}, for each of {len(others) + 1} seeds" if others else name, *_lines(first))
    setup = max(each["expected_setup_wall_seconds"] for each in plans)
    say(
        f"Expect {total:,.0f} s of traffic in all, and up to {setup:,.0f} s to bring each lab up. "
        "Packets that are sent again add to it."
    )
