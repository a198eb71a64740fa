"""Checks without which the fabric cannot be built."""

import functools
from collections import Counter
from collections.abc import Iterator

from emulab.errors import suggest
from emulab.scenario.document import Key
from emulab.scenario.fields import MAIN_NETWORK
from emulab.scenario.messages import Problem
from emulab.scenario.schema import Scenario
from emulab.scenario.topologies import MAX_HOSTS, Graph


def topology_key(network: str) -> Key:
    return ("topology",) if network == MAIN_NETWORK else ("networks", network, "topology")


def check_networks(scenario: Scenario) -> Iterator[Problem]:
    main = scenario.topology
    for name in scenario.networks:
        yield from (
            Problem(("networks", name, key), cause) for key, cause in _faults(scenario, name)
        )
    for name, shape in scenario.topologies.items():
        if isinstance(shape, Graph):
            yield from _graph(shape, topology_key(name))
        elif name != MAIN_NETWORK and shape.nvlink:
            yield Problem((*topology_key(name), "nvlink"), "belongs to the main topology")
        elif not isinstance(main, Graph) and shape.gpus_per_server != main.gpus_per_server:
            yield Problem(
                (*topology_key(name), "gpus_per_server"), "must be as in the main topology"
            )


def _faults(scenario: Scenario, name: str) -> Iterator[tuple[str, str]]:
    network = scenario.networks[name]
    if name == MAIN_NETWORK:
        for key in ("topology", "shares", "link"):
            if getattr(network, key):
                yield key, f"{name} is the network that the top-level `topology` describes"
    elif network.shares and network.topology:
        yield "shares", "a network has a topology of its own or shares another's, not both"
    elif network.shares and network.shares not in scenario.topologies:
        yield "shares", f"{network.shares} has no switches of its own"
    elif network.shares and not network.vlan:
        yield "vlan", "is missing; it keeps the network apart on the switches that it shares"
    elif network.link and not network.shares:
        yield "link", "is for a VLAN with NICs of its own; here, set topology.link"
    if network.shares and network.type != "ethernet":
        yield "type", f"is that of {network.shares}, whose switches it shares"
    elif network.vlan and scenario.has_credits(name):
        yield "vlan", "InfiniBand has no VLANs"
    if network.lane_buffer and network.type != "infiniband":
        yield "lane_buffer", "is for type infiniband"
    for other, earlier in scenario.networks.items():
        if other == name:
            break
        if earlier.vlan == (network.vlan or 0) and scenario.carrier(other) == scenario.carrier(
            name
        ):
            yield "vlan", f"{other} has VLAN {network.vlan} too"


def _graph(shape: Graph, key: Key) -> Iterator[Problem]:
    switches, inside = [*shape.switches, *shape.nvswitches], set(shape.nvswitches)
    hosts = {f"h{index}" for index in range(shape.hosts)}
    known, all_ends = hosts.union(switches), [set(link.between) for link in shape.links]
    if len(set(switches)) < len(switches):
        ((commonest, _),) = Counter(switches).most_common(1)
        yield Problem((*key, "switches"), f"{commonest} is listed twice")
    if lonely := sorted(known.difference(*all_ends)):
        yield Problem((*key, "links"), f"none leads to {', '.join(lonely[:5])}")
    if (ids := shape.host_ids) is not None and not len(set(ids)) == len(ids) == shape.hosts:
        yield Problem((*key, "host_ids"), f"must be {shape.hosts} different numbers")
    to_nics = [bool(ends & inside) for ends in all_ends if ends & hosts]
    if max(to_nics.count(True), to_nics.count(False)) > MAX_HOSTS:
        yield Problem((*key, "links"), f"a network has at most {MAX_HOSTS:,} NICs")
    if all(to_nics):
        yield Problem((*key, "links"), "none joins a host to one of the switches")
    hint = functools.cache(lambda node: suggest(node, [*switches, f"h0 to h{shape.hosts - 1}"]))
    for index, ends in enumerate(all_ends):
        if unknown := ends - known:
            cause = f"there is no node {min(unknown)}; {hint(min(unknown))}"
        elif len(ends) == 1 or ends <= hosts:
            cause = "a link joins a switch to a host or to another switch"
        elif ends & inside and ends - inside - hosts:
            cause = "an NVSwitch is linked only to hosts and other NVSwitches"
        else:
            continue
        yield Problem((*key, "links", index, "between"), cause)
