"""Builds a scenario's networks, each a leaf-spine."""

from emulab.scenario.fields import MAIN_NETWORK
from emulab.scenario.schema import Scenario
from emulab.topology.fabric import Cable, Fabric


def build_fabric(scenario: Scenario) -> Fabric:
    hosts = [f"h{index}" for index in range(scenario.topology.hosts)]
    switches: list[str] = []
    cables: list[Cable] = []
    for network, shape in scenario.topologies.items():
        prefix = "" if network == MAIN_NETWORK else f"{network}-"
        leaves = [f"{prefix}leaf{index}" for index in range(shape.leaves)]
        spines = [f"{prefix}spine{index}" for index in range(shape.spines)]
        link, uplink = shape.link, shape.uplink
        switches += leaves + spines
        cables += [
            Cable(network, host, leaves[index // shape.hosts_per_leaf], link.rate, link.delay)
            for index, host in enumerate(hosts)
        ]
        cables += [
            Cable(network, leaf, spine, uplink.rate, uplink.delay)
            for leaf in leaves
            for spine in spines
        ]
    return Fabric(hosts, switches, cables)
