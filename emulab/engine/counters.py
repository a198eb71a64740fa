"""Copies the data path's counters out at the end of a run."""

from emulab.engine.core.bindings import PS
from emulab.engine.mininet.lab import Lab
from emulab.engine.observation import Counts, QueueRecord
from emulab.model.plan import Plan


def queue_records(plan: Plan, lab: Lab) -> list[QueueRecord]:
    """Return the queues that saw any traffic."""
    now = lab.switch.lab.seen
    return [
        QueueRecord(
            port=port.id,
            queue=number,
            sent_packets=queue.sent_packets,
            sent_bytes=queue.sent_bytes,
            peak_bytes=queue.peak,
            marks=queue.marks,
            drops=queue.drops,
            headroom_drops=queue.headroom_drops,
            watchdog_drops=queue.watchdog_drops,
            pauses=queue.pauses,
            paused_seconds=(queue.closed_for + queue.closed * (now - queue.closed_at)) / PS,
        )
        for port in plan.fabric.ports
        for number, queue in enumerate(lab.switch.ports[port.id].queue)
        if queue.sent_packets
        or queue.drops
        or queue.pauses
        or queue.headroom_drops
        or queue.closed_for
        or queue.closed
    ]


def counts(lab: Lab, drained: bool, tcp_timeouts: int) -> Counts:
    """Once the fabric has drained, a packet that is neither delivered nor dropped has vanished."""
    shared = lab.switch.lab
    in_slow_path = max(shared.slow_sent - shared.slow_returned, 0)
    overflowed = min(lab.network.slow_path_overflows(), in_slow_path)
    refused = (in_slow_path - overflowed) * drained  # by Open vSwitch's rules
    vanished = overflowed + shared.queued * drained
    return Counts(
        sent=shared.sent,
        delivered=shared.delivered,
        rule_drops=sum(port.rule_drops for port in lab.switch.ports) + refused,
        link_drops=sum(port.link_drops for port in lab.switch.ports),
        tcp_timeouts=tcp_timeouts,
        in_flight=shared.queued + in_slow_path - refused - vanished,
        slow_path=shared.slow_sent,
        unaccounted=vanished,
        reordered=shared.reordered,
        lost_events=shared.lost_events,
        late_pause_bytes=shared.late_pause_bytes,
        credit_overshoot=shared.credit_overshoot,
    )
