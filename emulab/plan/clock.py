"""Chooses how much slower than life the lab runs."""

import math
from collections.abc import Sequence

from emulab import wire
from emulab.scenario.schema import Scenario
from emulab.topology.buffers import shared_pool
from emulab.topology.fabric import Fabric, Port
from emulab.topology.paths import Path
from emulab.workload.graph import Connection

# CPU time to take a packet over one link, on a current x86-64 core. A slower machine finds out in
# its first attempt, which is then repeated at a slower clock.
LINK_CPU_SECONDS = {"cache": 3e-6, "ovs": 60e-6}
BACKLOG_CPU_SECONDS = 15e-6  # for each frame that a port holds back: HTB needs a timer interrupt
CPU_SHARE = 0.4  # the rest is for catching up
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


def _backlogged_rate(
    scenario: Scenario, connections: Sequence[Connection], paths: Sequence[Path]
) -> float:
    """Return the total rate of the switch ports that may hold a queue at the same time."""
    senders: dict[Port, set[Port]] = {}  # by the last port of a path
    climbers: dict[str, set[Port]] = {}  # by leaf: the NICs that send over its uplinks
    spreads = False
    for connection, path in zip(connections, paths, strict=True):
        senders.setdefault(path[-1], set()).add(path[0])
        if len(path) > 2:
            climbers.setdefault(path[1].node, set()).add(path[0])
        own = scenario.classes[connection.traffic_class]
        slows = own.ecn and scenario.congestion_control(connection.traffic_class).name != "none"
        spreads |= own.pfc and not slows
    uplinks = 0.0
    for nics in climbers.values():
        shape = scenario.topologies[next(iter(nics)).network]
        if len(nics) * shape.link.rate > shape.uplink.rate:
            uplinks += min(len(nics), shape.spines) * shape.uplink.rate
    # If only pauses hold the senders back, the spines fill up as well.
    return uplinks * (1 + spreads) + sum(p.rate for p, nics in senders.items() if len(nics) > 1)


def automatic_dilation(
    scenario: Scenario, fabric: Fabric, connections: Sequence[Connection], paths: Sequence[Path]
) -> int:
    """Return a dilation that covers both peaks: all senders at line rate, and all queues full."""
    frames_per_bit = 1 / wire.frame_seconds(wire.largest_frame(scenario.nic.payload), 1)
    longest: dict[Port, int] = {}
    for path in paths:
        longest[path[0]] = max(longest.get(path[0], 0), len(path))
    crossings = sum(nic.rate * links for nic, links in longest.items()) * frames_per_bit
    crossings *= 1 + 1 / scenario.nic.ack_every
    dequeues = _backlogged_rate(scenario, connections, paths) * frames_per_bit
    dilation = max(
        crossings * LINK_CPU_SECONDS[scenario.datapath] / CPU_SHARE,
        dequeues * BACKLOG_CPU_SECONDS / CPU_SHARE,
        BURST_WALL_SECONDS[scenario.datapath] / burst_seconds(scenario, fabric),
    )
    return min(round_up(dilation), slowest_dilation(fabric))


def round_up(dilation: float) -> int:
    """Round up to two significant digits."""
    unit: int = 10 ** max(len(str(int(dilation))) - 2, 0)
    return math.ceil(dilation / unit) * unit
