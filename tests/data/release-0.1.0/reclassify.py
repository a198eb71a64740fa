"""Gives DSCP 26 a queue of its own on every port, and reports on it."""

from os_ken.base.app_manager import OSKenApp
from os_ken.controller import ofp_event
from os_ken.controller.handler import MAIN_DISPATCHER, set_ev_cls

from emulab.control import CLASSIFY_TABLE, ROUTE_TABLE, EcnCurve, lab

QUEUE = 5


class Reclassify(OSKenApp):
    tick_seconds = 100e-6

    @set_ev_cls(ofp_event.EventOFPStateChange, MAIN_DISPATCHER)
    def on_switch(self, event):
        datapath, parser = event.datapath, event.datapath.ofproto_parser
        switch = lab().fabric.switch_with(datapath.id)
        ecn = EcnCurve(kmin=200_000, kmax=800_000, pmax=0.2)
        for port in range(1, 9 if switch.startswith("leaf") else 3):
            lab().set_queue(switch, port, QUEUE, weight=50, ecn=ecn)
        actions = parser.OFPInstructionActions(
            datapath.ofproto.OFPIT_APPLY_ACTIONS, [parser.OFPActionSetQueue(QUEUE)]
        )
        datapath.send_msg(
            parser.OFPFlowMod(
                datapath,
                table_id=CLASSIFY_TABLE,
                priority=9,
                match=parser.OFPMatch(eth_type=0x0800, ip_dscp=26),
                instructions=[actions, parser.OFPInstructionGotoTable(ROUTE_TABLE)],
            )
        )

    def on_tick(self, now):
        sent = sum(each.sent_bytes for each in lab().queue_stats("leaf0") if each.queue == QUEUE)
        print(f"tick at {now * 1e6:.0f} us: {sent} bytes")
