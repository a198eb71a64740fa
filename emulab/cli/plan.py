"""emulab plan"""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from emulab.cli.common import JsonOption, ScenarioArgument, SetOption, VariantOption, say
from emulab.units import show_size, show_time


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    yield f"  hosts {facts['hosts']}, switches {facts['switches']}, links {facts['links']}"
    for name, network in facts["networks"].items():
        line = f"  network {name}: {network['link_Gbps']:g} Gb/s"
        if network["spines"]:
            line += (
                f", leaves {network['leaves']}, spines {network['spines']}, uplinks of "
                f"{network['uplink_Gbps']:g} Gb/s, oversubscription "
                f"{network['oversubscription']:.3g}:1"
            )
        yield line if network["spines"] else f"{line}, one switch"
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
) -> None:
    """Check a scenario, and print its fabric, traffic, lower bounds and expected wall time."""
    from emulab.plan.describe import facts
    from emulab.plan.plan import make_plans

    plans = [facts(each) for each in make_plans(scenario, settings or (), variants or ())]
    total = round(sum(each["expected_wall_seconds"] for each in plans), 2)
    if as_json:
        print(json.dumps({"variants": plans, "expected_wall_seconds": total}, indent=1))
        return
    for name, seeds in itertools.groupby(plans, lambda each: each["variant"]):
        first, *others = seeds
        say(f"{name}, for each of {len(others) + 1} seeds" if others else name, *_lines(first))
    say(
        f"Expect {total:,.0f} s of traffic in all, and a few seconds to bring each lab up. "
        "Packets that are sent again add to it."
    )
