"""Each kind of topology as switches and the links between its nodes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from emulab.scenario.topologies import FatTree, Graph, LeafSpine, Link, LinkChange, Rail, Shape


class Wire(NamedTuple):
    lower: str
    upper: str
    link: Link
    change: LinkChange | None = None


class Wiring(NamedTuple):
    switches: list[str]
    wires: list[Wire]


def _names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{index}" for index in range(count)]


def _mesh(lower: Sequence[str], upper: Sequence[str], link: Link, parallel: int) -> Iterator[Wire]:
    return (Wire(a, b, link) for a in lower for b in upper for _ in range(parallel))


def _seat(shape: LeafSpine | FatTree | Rail, hosts: Sequence[str], leaves: list[str]) -> list[Wire]:
    """Of the GPUs that share a NIC, the first has it."""

    def leaf(n: int) -> int:
        if not isinstance(shape, Rail):
            return n // shape.hosts_per_leaf
        server, gpu = divmod(n, shape.gpus_per_server)
        return server // shape.servers_per_leaf * shape.rails + gpu // shape.gpus_per_nic

    owners = range(0, len(hosts), shape.gpus_per_nic)
    return [Wire(hosts[n], leaves[leaf(n)], shape.link) for n in owners]


def _two_tiers(shape: LeafSpine | Rail, hosts: Sequence[str], prefix: str) -> Wiring:
    leaves, spines = _names(f"{prefix}leaf", shape.leaves), _names(f"{prefix}spine", shape.spines)
    trunks = _mesh(leaves, spines, shape.uplink, shape.parallel)
    return Wiring(leaves + spines, [*_seat(shape, hosts, leaves), *trunks])


def _fat_tree(shape: FatTree, hosts: Sequence[str], prefix: str) -> Wiring:
    """The nth spine of every pod has the same share of the cores."""
    low, high = shape.leaves_per_pod, shape.spines_per_pod
    leaves, spines = (
        _names(f"{prefix}leaf", shape.pods * low),
        _names(f"{prefix}spine", shape.pods * high),
    )
    cores, plane = _names(f"{prefix}core", shape.cores), shape.cores // high
    wires = _seat(shape, hosts, leaves)
    for pod in range(shape.pods):
        own = leaves[pod * low :][:low], spines[pod * high :][:high]
        wires += _mesh(*own, shape.uplink, shape.parallel)
    for index, spine in enumerate(spines):
        wires += _mesh(
            [spine], cores[index % high * plane :][:plane], shape.core_link, shape.parallel
        )
    return Wiring(leaves + spines + cores, wires)


def _graph(shape: Graph, switches: list[str], hosts: Sequence[str], prefix: str) -> Wiring:
    names = {host: host for host in hosts} | {switch: prefix + switch for switch in switches}
    wires, on_hosts = [], set(hosts)
    for each in shape.links:
        if all(end in names for end in each.between):
            ends = [names[end] for end in each.between]
            lower, upper = ends[::-1] if ends[1] in on_hosts else ends
            wires.append(Wire(lower, upper, shape.link, each.model_copy(update={"between": ends})))
    return Wiring([names[switch] for switch in switches], wires)


def wiring(shape: Shape, hosts: Sequence[str], prefix: str) -> Wiring:
    """`prefix` goes before the name of each switch."""
    if isinstance(shape, Graph):
        return _graph(shape, shape.switches, hosts, prefix)
    if isinstance(shape, FatTree):
        return _fat_tree(shape, hosts, prefix)
    return _two_tiers(shape, hosts, prefix)


def nvlink_wiring(shape: Shape, hosts: Sequence[str]) -> Wiring:
    """One switch stands for all the NVSwitches of a server."""
    if isinstance(shape, Graph):
        return _graph(shape, shape.nvswitches, hosts, "")
    if not shape.nvlink:
        return Wiring([], [])
    gpus = shape.gpus_per_server
    switches = _names("nvswitch", len(hosts) // gpus)
    return Wiring(
        switches, [Wire(h, switches[n // gpus], shape.nvlink) for n, h in enumerate(hosts)]
    )
