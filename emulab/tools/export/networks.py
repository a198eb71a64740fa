"""What each Ethernet network carries, and the MTU that this takes."""

from collections.abc import Collection

from emulab.scenario.schema import Scenario
from emulab.tools.export.notes import Notes
from emulab.wire import ROCE, TCP, Transport

ROCE_PAYLOADS = (256, 512, 1024, 2048, 4096)
ROCE_HEADERS = 96  # what Linux takes off an interface's MTU, in iboe_get_mtu


def classes_in_use(
    scenario: Scenario, networks: Collection[str], transport: Transport
) -> list[str]:
    """Return the classes that jobs name on these networks, in the scenario's order of classes."""
    used = {
        job.traffic_class
        for job in scenario.traffic_jobs.values()
        if job.network in networks and scenario.transport(job) == transport.name
    }
    return [name for name in scenario.classes if name in used]


def interface_mtu(scenario: Scenario, network: str, notes: Notes) -> int:
    """The lab may have one limit for TCP and another for RoCE. An interface has one for both."""
    has_tcp, has_roce = (classes_in_use(scenario, [network], each) for each in (TCP, ROCE))
    mtu, payload = scenario.mtu(network), scenario.payload(ROCE.name, network)
    if has_tcp and not has_roce:
        return mtu
    if scenario.network(network).mtu is None:
        mtu = max(mtu, min(size for size in ROCE_PAYLOADS if size >= payload) + ROCE_HEADERS)
    if has_tcp and mtu != scenario.mtu(network):
        notes.add(
            "tcp.mtu",
            f"TCP on {network} gets an MTU of {mtu:,}, not {scenario.mtu(network):,}, since RoCE "
            "needs that much on the same interface",
        )
    if (real := max(size for size in ROCE_PAYLOADS if size + ROCE_HEADERS <= mtu)) != payload:
        notes.add(
            "nic.payload",
            f"with an MTU of {mtu:,} on {network}, RoCE packets carry up to {real:,} bytes, not "
            f"{payload:,}",
        )
    return mtu


def type_of_service(dscp: int) -> int:
    """Return IP's whole byte: the DSCP, then ECT(0)."""
    return dscp << 2 | 0b10


def priorities_by_dscp(scenario: Scenario) -> list[int]:
    """A DSCP that no class has goes to priority 0."""
    own = {each.dscp: each.pfc_priority for each in scenario.classes.values()}
    return [own.get(dscp, 0) for dscp in range(64)]


def lossless_priorities(scenario: Scenario) -> list[int]:
    return sorted(each.pfc_priority for each in scenario.classes.values() if each.pfc)
