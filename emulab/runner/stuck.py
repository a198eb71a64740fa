"""Names the flows and ports that keep a run from going on."""

from collections.abc import Iterator

from emulab.lab.lab import Lab
from emulab.plan.plan import Plan
from emulab.runner.queue_pairs import QueuePairs
from emulab.units import show_size

MOST_LISTED = 8


def _some(heading: str, items: list[str]) -> list[str]:
    rest = [f"and {len(items) - MOST_LISTED} more"] if len(items) > MOST_LISTED else []
    return [f"{heading}: {'; '.join(items[:MOST_LISTED] + rest)}"] if items else []


def _ports(plan: Plan, lab: Lab) -> Iterator[str]:
    fabric = plan.fabric
    for port in fabric.ports:
        shared = lab.switch.ports[port.id]
        if shared.rule_drops:
            yield (
                f"{port.node} has no rule that forwards {shared.rule_drops:,} packets from "
                f"{fabric.peer(port).node}"
            )
        for number, queue in enumerate(shared.queue):
            facts = {
                "is paused": queue.closed,
                f"holds {show_size(queue.bytes)}": queue.bytes,
                f"dropped {queue.drops:,} packets": queue.drops,
                f"had no headroom for {queue.headroom_drops:,} packets": queue.headroom_drops,
            }
            if true := [fact for fact, holds in facts.items() if holds]:
                yield f"{fabric.label(port)} queue {number} {' and '.join(true)}"


def describe(plan: Plan, lab: Lab, queue_pairs: QueuePairs) -> list[str]:
    def name(index: int) -> str:
        connection = plan.connections[index]
        return f"{connection.src}>{connection.dst} of {connection.job}"

    received = lab.switch.received_bytes()
    flows = [
        f"{name(index)}, {show_size(queue_pairs.posted_bytes[index] - received[index])} short"
        for index in queue_pairs.waiting()
    ]
    retries = plan.scenario.nic.retries
    failed = [f"queue pair {name(i)} failed after {retries} retries" for i in queue_pairs.failed]
    return [
        *(failed or ["no packet moves any more"]),
        *_some("stuck flows", flows),
        *_some("stuck ports", list(_ports(plan, lab))),
    ]
