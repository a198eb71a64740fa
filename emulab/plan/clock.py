"""Chooses how much slower than life the lab runs."""

import math
from collections.abc import Sequence

from emulab import wire
from emulab.scenario.schema import Scenario
from emulab.topology.buffers import shared_pool
from emulab.topology.fabric import Fabric
from emulab.topology.paths import Path

# CPU time to take a packet over one link, on a current x86-64 core. A slower machine finds out in
# its first attempt, which is then repeated at a slower clock.
LINK_CPU_SECONDS = {"cache": 3.5e-6, "ovs": 100e-6}
CPU_SHARE = 0.5  # the rest is for catching up
# A burst must last this long, to cover the time that the machine takes to wake a process.
BURST_WALL_SECONDS = {"cache": 1.5e-3, "ovs": 20e-3}
MOST_BURST_FRAMES, FEWEST_BURST_FRAMES = 16, 4
SLOWEST_SHAPED_RATE = 10e3  # HTB holds a burst's duration in 32 bits


def burst_seconds(scenario: Scenario, fabric: Fabric) -> float:
    """Return how far HTB may run ahead of the clock.

    A longer burst bears more lateness, but blurs queue depths, so it stays well below every
    threshold that acts on them.
    """
    frame = wire.largest_frame(scenario.nic.payload)
    rate = max(port.rate for port in fabric.ports if port.is_nic)
    pool = min(shared_pool(scenario, fabric, switch) for switch in fabric.switches)
    thresholds = [pool * min(scenario.switch.lossy_alpha, scenario.switch.pfc_alpha, 1)]
    for job in scenario.jobs.values():
        if ecn := scenario.classes[job.traffic_class].ecn:
            thresholds.append(ecn.thresholds(rate)[0])
    frames = min(max(min(thresholds) / 4 // frame, FEWEST_BURST_FRAMES), MOST_BURST_FRAMES)
    return frames * wire.frame_seconds(frame, rate)


def slowest_dilation(fabric: Fabric) -> int:
    return int(min(port.rate for port in fabric.ports) / SLOWEST_SHAPED_RATE)


def automatic_dilation(scenario: Scenario, fabric: Fabric, paths: Sequence[Path]) -> int:
    """Return a dilation that covers the peak: every sender at line rate on its longest path."""
    frame = wire.largest_frame(scenario.nic.payload)
    crossings: dict[int, float] = {}
    for path in paths:
        per_second = len(path) / wire.frame_seconds(frame, path[0].rate)
        crossings[path[0].id] = max(crossings.get(path[0].id, 0), per_second)
    with_acks = sum(crossings.values()) * (1 + 1 / scenario.nic.ack_every)
    dilation = max(
        with_acks * LINK_CPU_SECONDS[scenario.datapath] / CPU_SHARE,
        BURST_WALL_SECONDS[scenario.datapath] / burst_seconds(scenario, fabric),
    )
    return min(round_up(dilation), slowest_dilation(fabric))


def round_up(dilation: float) -> int:
    """Round up to two significant digits."""
    unit: int = 10 ** max(len(str(int(dilation))) - 2, 0)
    return math.ceil(dilation / unit) * unit
