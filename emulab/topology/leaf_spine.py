"""Builds a scenario's networks, each a leaf-spine."""

from emulab.scenario.fabric import Link, LinkChange
from emulab.scenario.fields import MAIN_NETWORK
from emulab.scenario.schema import Scenario
from emulab.topology.fabric import Cable, Fabric, Flaws


def build_fabric(scenario: Scenario) -> Fabric:
    hosts = [f"h{index}" for index in range(scenario.topology.hosts)]
    switches: list[str] = []
    cables: list[Cable] = []
    for network, shape in scenario.topologies.items():
        prefix = "" if network == MAIN_NETWORK else f"{network}-"
        leaves = [f"{prefix}leaf{index}" for index in range(shape.leaves)]
        spines = [f"{prefix}spine{index}" for index in range(shape.spines)]
        changes = {frozenset(change.between): change for change in shape.links}
        ends = [
            (host, leaves[n // shape.hosts_per_leaf], shape.link) for n, host in enumerate(hosts)
        ]
        ends += [(leaf, spine, shape.uplink) for leaf in leaves for spine in spines]
        switches += leaves + spines
        cables += [
            _cable(network, lower, upper, link, changes.get(frozenset((lower, upper))))
            for lower, upper, link in ends
        ]
    return Fabric(hosts, switches, cables, scenario.switch.latency)


def _cable(network: str, lower: str, upper: str, link: Link, change: LinkChange | None) -> Cable:
    chosen: tuple[tuple[str, int], ...] = ()
    if change:
        changed = {k: v for k, v in change if k in Link.model_fields and v is not None}
        link = link.model_copy(update=changed)
        numbers = [*change.lose_data, *(-number for number in change.lose_acks)]
        chosen = tuple((change.between[0], number) for number in numbers)
    flaws = Flaws(link.jitter, link.loss, link.extra_delay, chosen)
    return Cable(network, lower, upper, link.rate, link.delay, flaws)
