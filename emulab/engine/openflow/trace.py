"""Reads what Open vSwitch would do with a packet, from the output of `ofproto/trace`."""

import re
from dataclasses import dataclass

from emulab.errors import LabError
from emulab.model.addressing import PROTOCOL_TCP, PROTOCOL_UDP, TTL, Stream
from emulab.model.topology.fabric import Port


@dataclass(frozen=True)
class Actions:
    outputs: dict[str, int]  # the queue on each datapath port, which goes by number or by name
    queue: int  # at the first output
    dscp: int | None  # if it is rewritten
    plain: bool  # nothing but a queue, a DSCP and at most one output
    members: tuple[int, ...] = ()  # the OpenFlow ports of the bundle that chose the output
    learns: bool = False  # a packet would teach the switch something, which a trace does not
    hashes: bool = False  # a select group leaves the choice to the datapath


def describe(ingress: Port, stream: Stream, dp_hash: int = 0) -> str:
    transport = f"ip,nw_proto={stream.protocol}"
    if name := {PROTOCOL_TCP: "tcp", PROTOCOL_UDP: "udp"}.get(stream.protocol):
        transport = f"{name},{name}_src={stream.src_port},{name}_dst={stream.dst_port}"
    flow = (
        f"in_port={ingress.number},{transport},dl_src={stream.src.mac},dl_dst={stream.dst.mac},"
        f"nw_src={stream.src.ip},nw_dst={stream.dst.ip},nw_tos={stream.dscp << 2},"
        f"nw_ecn={stream.ecn},nw_ttl={TTL}"
    )
    if stream.vlan:
        flow += f",dl_vlan={stream.vlan},dl_vlan_pcp=0"
    return f"{flow},dp_hash={dp_hash}" if dp_hash else flow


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
    outputs: dict[str, int] = {}
    queue, dscp, copies = 0, None, 0
    plain = len(lines) == 1 and "slow path" not in trace
    for action in _split(",".join(line.strip() for line in lines)):
        if priority := re.fullmatch(r"set\(skb_priority\((\w+)(/\w+)?\)\)", action):
            queue = int(priority[1], 0)
        elif re.fullmatch(r"\d+|rep\d+", action):
            outputs.setdefault(action, queue)
            copies += 1
        elif tos := re.match(r"set\(ipv4\(.*tos=(\w+)", action):
            dscp = int(tos[1], 0) >> 2
            plain = plain and action == f"set(ipv4(tos={tos[1]}/0xfc))"
        elif not action.startswith("drop"):
            plain = False
    bundles = re.findall(r"^\s+bundle\(.*(?:members|slaves):([\d,]+)\)", trace, re.MULTILINE)
    return Actions(
        outputs,
        next(iter(outputs.values()), queue),
        dscp,
        plain and copies <= 1,
        members=tuple(map(int, bundles[0].split(","))) if len(bundles) == 1 else (),
        learns=bool(re.search(r"^\s+(NORMAL$|learn\()", trace, re.MULTILINE)),
        hashes="hash(" in lines[0],
    )
