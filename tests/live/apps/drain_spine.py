"""At its first tick, takes leaf1's port to spine0 out of service."""

import time

from os_ken.base.app_manager import OSKenApp
from os_ken.controller import ofp_event
from os_ken.controller.handler import MAIN_DISPATCHER, set_ev_cls

from emulab.control import lab

UPLINK = 5


class DrainSpine(OSKenApp):
    tick_seconds = 0.6

    @set_ev_cls(ofp_event.EventOFPStateChange, MAIN_DISPATCHER)
    def on_switch(self, event):
        if lab().fabric.switch_with(event.datapath.id) == "leaf1":
            self.leaf = event.datapath

    def on_tick(self, _now):
        down = self.leaf.ofproto.OFPPC_PORT_DOWN
        address = self.leaf.ports[UPLINK].hw_addr
        self.leaf.send_msg(
            self.leaf.ofproto_parser.OFPPortMod(self.leaf, UPLINK, address, down, down)
        )
        for _ in range(1000):  # until the switch has told the apps
            if self.leaf.ports[UPLINK].config & down:
                break
            time.sleep(0.01)
