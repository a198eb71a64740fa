"""The headers that a connection's packets carry."""

import struct
from dataclasses import dataclass
from ipaddress import IPv4Address

from emulab.model.topology.fabric import Fabric, Port
from emulab.model.workload.graph import Connection
from emulab.scenario.schema import Scenario
from emulab.wire import ROCE_PORT

ETHERTYPE_IPV4 = 0x0800
PROTOCOL_TCP, PROTOCOL_UDP = 6, 17
FIRST_TCP_PORT = 1024  # a connection's receiver listens here, plus the connection's id
ECN_CAPABLE = 0b10
TTL = 64
_DONT_FRAGMENT = 0x4000


@dataclass(frozen=True)
class Stream:
    """One direction of a connection."""

    src: Port
    dst: Port
    protocol: int
    src_port: int
    dst_port: int
    dscp: int
    ecn: int
    vlan: int

    @property
    def tos(self) -> int:
        return self.dscp << 2 | self.ecn

    def headers(self) -> bytes:
        """Return Ethernet, IP and UDP headers, with no lengths or checksums yet."""
        macs = bytes.fromhex((self.dst.mac + self.src.mac).replace(":", ""))
        ip = struct.pack("!BBHHHBBH", 0x45, self.tos, 0, 0, _DONT_FRAGMENT, TTL, PROTOCOL_UDP, 0)
        addresses = IPv4Address(self.src.ip).packed + IPv4Address(self.dst.ip).packed
        udp = struct.pack("!HHHH", self.src_port, self.dst_port, 0, 0)
        return macs + struct.pack("!H", ETHERTYPE_IPV4) + ip + addresses + udp


def streams(scenario: Scenario, fabric: Fabric, connection: Connection) -> tuple[Stream, Stream]:
    """Return the stream of the data, and that of its ACKs and CNPs."""
    src, dst = connection.ends(fabric)
    dscp, ours = scenario.classes[connection.traffic_class].dscp, connection.src_port
    if connection.transport == "tcp":
        theirs = FIRST_TCP_PORT + connection.id
        return (
            Stream(src, dst, PROTOCOL_TCP, ours, theirs, dscp, ECN_CAPABLE, src.vlan),
            Stream(dst, src, PROTOCOL_TCP, theirs, ours, dscp, 0, src.vlan),
        )
    return (
        Stream(src, dst, PROTOCOL_UDP, ours, ROCE_PORT, dscp, ECN_CAPABLE, src.vlan),
        Stream(
            dst, src, PROTOCOL_UDP, ours, ROCE_PORT, scenario.classes["control"].dscp, 0, src.vlan
        ),
    )
