"""Hosts, switches and the ports between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Address

# RFC 2544 sets 198.18.0.0/15 aside for network tests. Each network takes a /20 of it.
_FIRST_ADDRESS = IPv4Address("198.18.0.0")
PREFIX_LENGTH = 20


@dataclass(frozen=True)
class Flaws:
    """What a link does to packets, besides carrying them."""

    jitter: float = 0.0
    loss: float = 0.0
    extra_delay: float = 0.0
    # The sending node, and n for its nth data packet or -n for its nth ACK.
    lose_packets: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True)
class Cable:
    """A two-way link. `lower` is the end nearer the hosts."""

    network: str
    lower: str
    upper: str
    rate: float
    delay: float
    flaws: Flaws = Flaws()


@dataclass(frozen=True)
class Port:
    """One end of a cable: a NIC or a switch port."""

    id: int  # in the whole fabric; a node's ports have consecutive ids
    node: str
    number: int  # from 1 on a switch, as OpenFlow counts; from 0 on a host
    peer: int
    network: str
    rate: float
    delay: float
    latency: float  # the delay, and all else that a packet waits here without a queue
    flaws: Flaws
    ip: str | None  # a NIC has one

    def __hash__(self) -> int:
        return self.id

    @property
    def is_nic(self) -> bool:
        return self.ip is not None

    @property
    def mac(self) -> str:
        return (bytes([2, 0, 0]) + self.id.to_bytes(3, "big")).hex(":")


class Fabric:
    def __init__(
        self,
        hosts: Sequence[str],
        switches: Sequence[str],
        cables: Sequence[Cable],
        switch_latency: float = 0.0,
    ):
        self.hosts = tuple(hosts)
        self.switches = tuple(switches)
        self.cables = tuple(cables)
        self.networks = tuple(dict.fromkeys(cable.network for cable in cables))

        ends: dict[str, list[tuple[int, bool]]] = {node: [] for node in (*hosts, *switches)}
        for index, cable in enumerate(cables):
            ends[cable.lower].append((index, False))
            ends[cable.upper].append((index, True))
        ids = {end: n for n, end in enumerate(end for own in ends.values() for end in own)}
        host_index = {host: index for index, host in enumerate(hosts)}

        def port(node: str, position: int, index: int, is_upper: bool) -> Port:
            cable, is_host = cables[index], node in host_index
            subnet = self.networks.index(cable.network) << (32 - PREFIX_LENGTH)
            return Port(
                id=ids[index, is_upper],
                node=node,
                number=position if is_host else position + 1,
                peer=ids[index, not is_upper],
                network=cable.network,
                rate=cable.rate,
                delay=cable.delay,
                latency=cable.delay + cable.flaws.extra_delay + switch_latency * (not is_host),
                flaws=cable.flaws,
                ip=str(_FIRST_ADDRESS + subnet + host_index[node] + 1) if is_host else None,
            )

        self.ports_of = {
            node: tuple(port(node, position, *end) for position, end in enumerate(own))
            for node, own in ends.items()
        }
        self.ports = tuple(port for own in self.ports_of.values() for port in own)

    def peer(self, port: Port) -> Port:
        return self.ports[port.peer]

    def nic(self, host: str, network: str) -> Port:
        return next(port for port in self.ports_of[host] if port.network == network)

    def nics(self, network: str) -> Iterable[Port]:
        return (port for port in self.ports if port.is_nic and port.network == network)

    def port_toward(self, node: str, neighbour: str) -> Port | None:
        return next(
            (p for p in self.ports_of.get(node, ()) if self.peer(p).node == neighbour), None
        )

    def label(self, port: Port) -> str:
        """Name a port by the direction in which it sends."""
        return f"{port.node}>{self.peer(port).node}"

    def datapath_id(self, switch: str) -> int:
        return self._switch_index[switch] + 1

    def switch_with(self, datapath_id: int) -> str:
        return self.switches[datapath_id - 1]

    @cached_property
    def _switch_index(self) -> dict[str, int]:
        return {switch: index for index, switch in enumerate(self.switches)}
