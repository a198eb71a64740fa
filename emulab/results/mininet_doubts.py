"""The shortcuts that only the Mininet engine takes."""

import re
from collections import defaultdict
from collections.abc import Iterator

from emulab import shipped, wire
from emulab.engine.mininet.delay_check import check_delay, holds_frames
from emulab.engine.observation import Observation
from emulab.model.lint import needed_headroom
from emulab.model.plan import Plan
from emulab.model.topology.buffers import headroom
from emulab.model.topology.fabric import Port
from emulab.model.workload.graph import Connection
from emulab.results.contention import NOTABLE, Contention, Hop
from emulab.units import show_size, show_time

_PFC_FRAME = 60  # bytes, the least that Ethernet allows without its FCS
_LONGEST_HTB_TURN = 4  # frames, as in elastic_clock.c: beyond it the pump queues fairly
_MAX_PAUSE_STRETCH = 10  # of the time in which a NIC sends, as in an incast of that many
_WALL_CLOCK_TCP = ("cubic", "bbr")
_WALL_CLOCK_USES = {
    "acts from a thread of its own": rb"\b(?:hub\.spawn|Thread|Timer)\w*\(",
    "uses meters": rb"OFPMeterMod",
    "sets rule timeouts": rb"(?:idle|hard)_timeout\s*=\s*(?!0\b)\w",
    "reads the durations of rules": rb"\.duration_n?sec\b",
}


def app_with(plan: Plan, pattern: bytes) -> str | None:
    """Name the first of the user's apps whose source matches."""
    own = (path for path in plan.scenario.controller.app_files() if path.is_file())
    for path in own:
        if path not in shipped.controllers().values() and re.search(pattern, path.read_bytes()):
            return path.name
    return None


def mininet_doubts(plan: Plan, seen: Observation) -> Iterator[str]:
    yield from check_delay(plan).doubts
    contention = Contention(plan, seen)
    can_use_sim = not (plan.uses_kernel or plan.scenario.controller.remote)
    way_out = "use --engine sim" if can_use_sim else "compare with RoCE on --engine sim"
    for effect in (
        *_clumps(plan, contention),
        *_short_frames(plan, contention),
        *_paused_holds(plan, seen, contention),
        *_round_robin(plan, contention),
        *_jitter(contention),
        *_instant_pauses(plan, seen),
        *_apps(plan, seen),
    ):
        yield f"on Mininet {effect}; {way_out}"
    yield from _kernel(plan, seen)
    yield from _wall_clock(plan, seen)


def _clumps(plan: Plan, contention: Contention) -> Iterator[str]:
    """One queue keeps its order. Clumps change that between classes, and at the next queue."""
    clump = plan.burst_seconds if plan.keeps_pace else plan.burst_seconds / 2
    goes_singly = not plan.keeps_pace and plan.times_small_messages
    by_flow = {job.name for job in plan.jobs if job.traits.has_flows}

    def error(connection: Connection, hop: Hop) -> float:
        is_reordered = not hop.port.is_nic and (hop.is_downstream or len(hop.classes) > 1)
        # A round lasts until all of its transfers have ended, in whatever order.
        order_matters = len(hop.jobs) > 1 or connection.job in by_flow
        if not (is_reordered and order_matters):
            return 0.0
        frame = wire.frame_seconds(plan.scenario.largest_train, hop.port.rate)
        return frame if goes_singly else clump

    if exposure := contention.worst(error):
        how = "one frame ahead of the clock" if goes_singly else f"in clumps of {show_time(clump)}"
        yield f"frames leave a congested port {how}, so {exposure}"


def _short_frames(plan: Plan, contention: Contention) -> Iterator[str]:
    if not holds_frames(plan):
        return
    first = {own.id: own.payload for own in plan.connections}
    last = dict(first)
    for flow, connection in (each for job in plan.jobs for each in job.flows):
        payload = plan.connections[connection].payload
        first[connection] = min(flow.size, payload)
        last[connection] = flow.size % payload or payload
    errors = {
        connection: sum(
            wire.frame_seconds(largest, port.rate)
            for port, largest in ports
            if largest > last[connection]
        )
        for connection, ports in contention.largest_on_way(first).items()
    }
    if exposure := contention.worst_of(errors):
        yield f"a flow's short last frame can lose or gain a place among full ones, so {exposure}"


def _paused_holds(plan: Plan, seen: Observation, contention: Contention) -> Iterator[str]:
    """A pause of a NIC stops all that is held for it, though a far host's frames are well on."""
    paused: dict[int, float] = defaultdict(float)
    for queue in seen.queues:
        paused[queue.port] = max(paused[queue.port], queue.paused_seconds)
    holds: dict[Port, dict[int, float]] = defaultdict(dict)
    for own in contention.hops if holds_frames(plan) else ():
        path = plan.paths[own.id]
        holds[path[0]][own.id] = sum(port.latency for port in path[:-1])
    errors = dict.fromkeys((own.id for own in contention.hops), 0.0)
    for nic, own_holds in holds.items():
        least = min(own_holds.values())
        for connection, hold in own_holds.items():
            errors[connection] = min(paused[nic.id], (hold - least) * _MAX_PAUSE_STRETCH)
    if exposure := contention.worst_of(errors):
        yield f"a pause also stops the frames that are past the first switch, so {exposure}"


def _round_robin(plan: Plan, contention: Contention) -> Iterator[str]:
    """A class's turn is one frame for each time that the lightest weight goes into its own."""
    classes = plan.scenario.classes

    def further_wait(connection: Connection, hop: Hop) -> float:
        weights = {name: classes[name].weight for name in hop.classes if not classes[name].strict}
        if hop.port.is_nic or connection.traffic_class not in weights:
            return 0.0
        lightest = min(weights.values())
        if not plan.keeps_pace and max(weights.values()) // lightest > _LONGEST_HTB_TURN:
            return 0.0
        del weights[connection.traffic_class]
        frames = sum(weight / lightest - 1 for weight in weights.values())
        return frames * wire.frame_seconds(plan.scenario.largest_train, hop.port.rate)

    if exposure := contention.worst(further_wait):
        yield f"a weighted class waits for the whole turn of a heavier one, so {exposure}"


def _jitter(contention: Contention) -> Iterator[str]:
    """It matters if it would change who comes first, or a depth that a switch acts on."""
    if exposure := contention.worst(lambda _, hop: hop.jitter_before):
        yield f"jitter does not move a packet's arrival at a queue, so {exposure}"
        return
    for hop in (hop for hops in contention.hops.values() for hop in hops):
        swing = hop.jitter_before * hop.port.rate / 8
        for queue in hop.queues:
            if (queue.counts["ecn_marks"] or queue.drops) and swing > NOTABLE * queue.peak_bytes:
                yield (
                    f"jitter does not move queues, but would move one of {hop.port.node} by about "
                    f"{show_size(swing)} of {show_size(queue.peak_bytes)}, and its marks or drops"
                )
                return


def _instant_pauses(plan: Plan, seen: Observation) -> Iterator[str]:
    scenario, fabric = plan.scenario, plan.fabric
    pausing = [(fabric.ports[q.port], n) for q in seen.queues if (n := q.counts["pfc_pauses"])]
    for port, pauses in pausing:
        needed = needed_headroom(scenario, port)
        if not port.is_nic and headroom(scenario, port) < needed:
            yield (
                f"a PFC frame waits for no other, so {port.node} may drop too few packets for want "
                f"of headroom, of which it has less than {show_size(needed)}"
            )
            return
        seconds = 2 * pauses * wire.frame_seconds(_PFC_FRAME, port.rate)
        if seconds > NOTABLE * seen.seconds:
            yield (
                f"PFC frames take no time, but would fill {seconds / seen.seconds:.0%} of the link "
                f"{fabric.label(port)}"
            )
            return


def _apps(plan: Plan, seen: Observation) -> Iterator[str]:
    for what, pattern in _WALL_CLOCK_USES.items():
        if app := app_with(plan, pattern):
            yield f"{app} {what}, and that goes by the wall clock, not by emulated time"
    app = app_with(plan, rb"(?s)\A(?=.*OFPActionSetQueue)(?=.*(?:OFPPacketOut|OFPGT_SELECT))")
    if app and seen.counts.slow_path:
        yield f"a set_queue in a packet-out or a select group is ignored, and {app} may use one"


def _kernel(plan: Plan, seen: Observation) -> Iterator[str]:
    algorithm = plan.scenario.tcp.congestion_control
    # Until its first loss, CUBIC is in slow start. BBR paces by the clock from the start.
    has_lost = any(queue.drops or queue.counts["ecn_marks"] for queue in seen.queues)
    has_lost = has_lost or bool(seen.counts.link_drops)
    if plan.uses_kernel and algorithm in _WALL_CLOCK_TCP and (algorithm == "bbr" or has_lost):
        yield (
            f"the kernel's {algorithm} reads the wall clock, which ran {seen.dilation:,} times too "
            "fast for it; set tcp.congestion_control to reno or dctcp"
        )
    if seen.counts.resent_syns:
        yield (
            "TCP resent a SYN by the wall clock, and so sooner than after the 1 s that a real host "
            "waits; open the connections before the loss begins, as a warm_up does"
        )


def _wall_clock(plan: Plan, seen: Observation) -> Iterator[str]:
    if seen.programs:
        yield (
            f"the program of {next(iter(seen.programs))} reads the wall clock, so its waits and "
            f"work take 1/{seen.dilation:,} of their real time; trust only what the network limits"
        )
    if plan.scenario.controller.remote and any(each.is_failure for each in seen.incidents):
        yield (
            f"the remote controller's time to reroute counts at 1/{seen.dilation:,} of what it "
            "took; add its real time to controller.detection"
        )
    timeouts = seen.counts.tcp_timeouts + sum(each.timeouts or 0 for each in seen.connections)
    if plan.keeps_pace and timeouts and any(queue.drops for queue in seen.queues):
        yield (
            f"at a fixed dilation the machine decides which of two packets comes first, and so who "
            f"suffers the {timeouts:,} timeouts; set seeds, and judge by the spread"
        )
