"""Reads what Open vSwitch would do with a packet, from the output of `ofproto/trace`."""

import re
from dataclasses import dataclass

from emulab.errors import LabError
from emulab.model.addressing import PROTOCOL_TCP, PROTOCOL_UDP, TTL, Stream
from emulab.model.topology.fabric import Port


@dataclass(frozen=True)
class Actions:
    outputs: tuple[str, ...]  # datapath ports, by number or by name
    queue: int
    dscp: int | None  # if it is rewritten
    plain: bool  # nothing but a queue and at most one output, so the cache can do it
    members: tuple[int, ...] = ()  # the OpenFlow ports of the bundle that chose the output


def describe(ingress: Port, stream: Stream) -> str:
    transport = f"ip,nw_proto={stream.protocol}"
    if name := {PROTOCOL_TCP: "tcp", PROTOCOL_UDP: "udp"}.get(stream.protocol):
        transport = f"{name},{name}_src={stream.src_port},{name}_dst={stream.dst_port}"
    return (
        f"in_port={ingress.number},{transport},dl_src={stream.src.mac},dl_dst={stream.dst.mac},"
        f"nw_src={stream.src.ip},nw_dst={stream.dst.ip},nw_tos={stream.dscp << 2},"
        f"nw_ecn={stream.ecn},nw_ttl={TTL}"
        + f",dl_vlan={stream.vlan},dl_vlan_pcp=0"
        * bool(stream.vlan)
    )


def _split(text: str) -> list[str]:
    """Split at the commas that are outside parentheses."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def parse_actions(trace: str) -> Actions:
    lines = re.findall(r"^Datapath actions: (.*)$", trace, re.MULTILINE)
    if not lines:
        raise LabError(f"cannot read this ofproto/trace: {trace}")
    outputs: list[str] = []
    queue, dscp = 0, None
    plain = len(lines) == 1 and "slow path" not in trace
    for action in _split(lines[-1].strip()):
        if priority := re.fullmatch(r"set\(skb_priority\((\w+)(/\w+)?\)\)", action):
            queue = queue if outputs else int(priority[1], 0)
        elif re.fullmatch(r"\d+|rep\d+", action):
            outputs.append(action)
        elif not action.startswith("drop"):
            plain = False
            if tos := re.match(r"set\(ipv4\(.*tos=(\w+)", action):
                dscp = int(tos[1], 0) >> 2
    bundles = re.findall(r"^\s+bundle\(.*(?:members|slaves):([\d,]+)\)", trace, re.MULTILINE)
    members = tuple(map(int, bundles[0].split(","))) if len(bundles) == 1 else ()
    return Actions(tuple(outputs), queue, dscp, plain and len(outputs) <= 1, members)
