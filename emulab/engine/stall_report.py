"""Names the flows and ports that keep a run from going on."""

from collections.abc import Iterator

from emulab.engine.mininet.lab import Lab
from emulab.engine.transfers import Transfers
from emulab.model.plan import Plan
from emulab.units import show_size

MAX_LISTED = 8


def _some(heading: str, items: list[str]) -> list[str]:
    rest = [f"and {len(items) - MAX_LISTED} more"] if len(items) > MAX_LISTED else []
    return [f"{heading}: {'; '.join(items[:MAX_LISTED] + rest)}"] if items else []


def _ports(plan: Plan, lab: Lab) -> Iterator[str]:
    fabric = plan.fabric
    for port in fabric.ports:
        shared = lab.switch.ports[port.id]
        if shared.rule_drops:
            yield (
                f"{port.node} has no rule that forwards {shared.rule_drops:,} packets from "
                f"{fabric.peer(port).node}"
            )
        if shared.link_drops:
            yield f"the link {fabric.label(port)} lost {shared.link_drops:,} packets"
        for number, queue in enumerate(shared.queue):
            facts = {
                "is paused" if queue.is_asked else "has no credit": queue.closed,
                f"holds {show_size(queue.bytes)}": queue.bytes,
                f"dropped {queue.drops:,} packets": queue.drops,
                f"had no headroom for {queue.headroom_drops:,} packets": queue.headroom_drops,
            }
            if true := [fact for fact, holds in facts.items() if holds]:
                yield f"{fabric.label(port)} queue {number} {' and '.join(true)}"


def describe(plan: Plan, lab: Lab, transfers: Transfers, causes: list[str]) -> list[str]:
    def name(index: int) -> str:
        connection = plan.connections[index]
        return f"{connection.src}>{connection.dst} of {connection.job}"

    flows = [f"{name(index)}, {show_size(size)} short" for index, size in transfers.outstanding()]
    nouns = {"roce": "queue pair", "tcp": "TCP connection"}
    failed = [
        f"{nouns[plan.connections[index].transport]} {name(index)} failed {how}"
        for index, how in transfers.failed
    ]
    return [
        *((causes + failed[:MAX_LISTED]) or ["no packet moves any more"]),
        *_some("stuck flows", flows),
        *_some("stuck ports", list(_ports(plan, lab))),
    ]
