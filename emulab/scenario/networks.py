"""A scenario's networks: fabrics of their own, or VLANs on another's switches."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, ValidationInfo

from emulab import wire
from emulab.quantities import ANY_CASE, AUTO, Bytes, Section, Size, count
from emulab.scenario.fields import Hosts, NetworkName
from emulab.scenario.laws import LawChoice
from emulab.scenario.topologies import Link, Shape, Topology

_ROCE_HEADERS = wire.DATA_OVERHEAD + wire.RETH_BYTES - wire.ETHERNET_HEADER


def _mtu(size: int) -> int:
    if not 576 <= size <= 9000:
        raise ValueError(f"must be from 576 to 9000 bytes, not {size}")
    return size


Mtu = Annotated[Size, AfterValidator(_mtu)]


def _seats_every_host(topology: Shape, info: ValidationInfo) -> Shape:
    if info.context and topology.hosts < (hosts := info.context.hosts or 0):
        raise ValueError(f"has ports for {topology.hosts} hosts, and each of the {hosts} needs one")
    return topology


class Network(Section):
    """The main network has neither `topology` nor `shares`, and each further one has either."""

    topology: Annotated[Topology, AfterValidator(_seats_every_host)] | None = None
    type: Annotated[Literal["ethernet", "infiniband"], ANY_CASE] = "ethernet"
    lane_buffer: Annotated[Bytes | None, AUTO] = None
    shares: NetworkName | None = None
    link: Link | None = None  # of a NIC of its own, on the switches that it shares
    vlan: Annotated[int, count(1, 4094)] | None = None
    hosts: Annotated[Hosts, Field(min_length=1)] | None = None
    mtu: Mtu | None = None
    congestion_control: LawChoice | None = None

    def most_payload(self) -> int:
        """RDMA's own MTUs are powers of two. On Ethernet its headers must fit beside one."""
        if self.mtu is None:
            return 4096
        room = self.mtu - _ROCE_HEADERS * (self.type == "ethernet")
        return 1 << (room.bit_length() - 1)
