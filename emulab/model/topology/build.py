"""Builds the fabric of all of a scenario's networks."""

import functools
from dataclasses import replace

from emulab.model.topology.fabric import Cable, Fabric, Flaws, Segment
from emulab.model.topology.shapes import Wire, nvlink_wiring, wiring
from emulab.scenario.fields import MAIN_NETWORK, NVLINK
from emulab.scenario.schema import Scenario
from emulab.scenario.topologies import Graph

_flaws = functools.lru_cache(Flaws)  # most cables share theirs


def build_fabric(scenario: Scenario) -> Fabric:
    hosts = [f"h{index}" for index in range(scenario.topology.hosts)]
    wirings = {
        name: wiring(shape, hosts, "" if name == MAIN_NETWORK else f"{name}-")
        for name, shape in scenario.topologies.items()
    }
    if (nvlink := nvlink_wiring(scenario.topology, hosts)).switches:
        wirings[NVLINK] = nvlink
    cables, on_hosts = [], set(hosts)
    for name, own in wirings.items():
        shape = scenario.topologies.get(name, scenario.topology)
        changes = [] if isinstance(shape, Graph) else shape.links
        by_ends = {frozenset(change.between): change for change in changes}
        for wire in own.wires:
            change = wire.change or by_ends.get(frozenset(wire[:2]))
            cables.append(_cable(name, name, wire._replace(change=change)))
    segments = []
    for name in dict.fromkeys([*wirings, *scenario.networks]):
        network, carrier = scenario.network(name), scenario.carrier(name)
        shape = scenario.topologies.get(carrier, scenario.topology)
        sharers = 1 if isinstance(shape, Graph) or name == NVLINK else shape.gpus_per_nic
        members = tuple(network.hosts or hosts)
        segment = Segment(name, carrier, network.vlan or 0, members, sharers, bool(network.link))
        segments.append(segment)
        if network.link:
            owners = {segment.owner(host) for host in members}
            seats = (wire for wire in wirings[carrier].wires if wire.lower in owners)
            link = shape.link.changed_by(network.link)
            cables += [_cable(carrier, name, Wire(*seat[:2], link)) for seat in seats]
    cables = [_limited(scenario, cable) if cable.lower in on_hosts else cable for cable in cables]
    switches = [switch for own in wirings.values() for switch in own.switches]
    return Fabric(hosts, switches, cables, scenario.switch.latency, segments)


def _limited(scenario: Scenario, cable: Cable) -> Cable:
    """A NIC that cannot keep up pushes back on its switch, so the link is as slow both ways."""
    if cable.network == NVLINK:
        return cable
    rate, cause = scenario.host.nic_rate(cable.lower, cable.rate)
    return replace(cable, rate=rate, limit=cause) if cause else cable


def _cable(network: str, segment: str, wire: Wire) -> Cable:
    link, chosen = wire.link, []
    if change := wire.change:
        link = link.changed_by(change)
        numbers = [*change.lose_data, *(-number for number in change.lose_acks)]
        chosen = [(change.between[0], number) for number in numbers]
    flaws = _flaws(link.jitter, link.loss, link.extra_delay, tuple(chosen))
    return Cable(network, wire.lower, wire.upper, link.rate, link.delay, flaws, segment)
