import functools
import struct
import textwrap
from pathlib import Path

import pytest

from emulab.engine.openflow.ovs import is_installed
from emulab.model.addressing import streams

APPS = Path(__file__).parent / "live/apps"
needs_open_vswitch = pytest.mark.skipif(not is_installed(), reason="Open vSwitch is not installed")

_APP = """
from os_ken.base.app_manager import OSKenApp
from os_ken.controller import ofp_event
from os_ken.controller.handler import MAIN_DISPATCHER, set_ev_cls
from os_ken.ofproto.ofproto_v1_3 import *
from os_ken.ofproto.ofproto_v1_3_parser import *

from emulab.control import lab


def rule(dp, *actions, first=(), match={}, priority=9, **more):
    steps = [*first, OFPInstructionActions(OFPIT_APPLY_ACTIONS, actions)]
    match = OFPMatch(eth_type=0x0800, **match)
    dp.send_msg(OFPFlowMod(dp, priority=priority, match=match, instructions=steps, **more))


def packet_out(dp, data, *actions):
    dp.send_msg(OFPPacketOut(dp, OFP_NO_BUFFER, OFPP_CONTROLLER, actions, data))


class Mine(OSKenApp):
    switches = {}

    @set_ev_cls(ofp_event.EventOFPStateChange, MAIN_DISPATCHER)
    def on_ready(self, event):
        self.switches[lab().fabric.switch_with(event.datapath.id)] = event.datapath
        self.on_switch(event.datapath)

    @set_ev_cls(ofp_event.EventOFPPacketIn, MAIN_DISPATCHER)
    def on_packet_in(self, event):
        self.on_packet(event.msg.datapath, event.msg.data)
"""


def write_app(folder, on_switch, on_packet="pass", more=""):
    """Write an app from the bodies of two handlers, which have `dp`, and for a packet `data`."""
    handlers = {"on_switch(self, dp)": on_switch, "on_packet(self, dp, data)": on_packet}
    members = [
        f"def {name}:\n{textwrap.indent(textwrap.dedent(body), '    ')}"
        for name, body in handlers.items()
    ]
    path = folder / "mine.py"
    path.write_text(_APP + textwrap.indent("\n".join([*members, textwrap.dedent(more)]), "    "))
    return str(path)


class RecordedCalls:
    """Stands where the data path does: keeps the last arguments of each setting."""

    def __init__(self):
        self.made, self.stats, self.now = {}, {}, 0.0
        places = {"set_buffer": 1, "set_pause": 2, "set_credits": 2, "set_queue": 3}
        self.methods = {name: functools.partial(self._set, name, n) for name, n in places.items()}
        self.methods |= {"now": lambda: self.now, "queue_stats": lambda s: self.stats.get(s, [])}

    def _set(self, name, place, *arguments):
        self.made[(name, *arguments[:place])] = arguments[place:]


def both_ways(plan):
    return [s for each in plan.connections for s in streams(plan.scenario, plan.fabric, each)]


def frame_of(stream, payload=bytes(958)):
    frame = bytearray(stream.headers() + payload)
    struct.pack_into("!H", frame, 16, len(frame) - 14)
    struct.pack_into("!H", frame, 38, len(frame) - 34)
    tag = struct.pack("!HH", 0x8100, stream.vlan) if stream.vlan else b""
    return bytes(frame[:12] + tag + frame[12:])
