"""At its first tick, moves DSCP 26 to queue 4."""

from os_ken.base.app_manager import OSKenApp
from os_ken.controller import ofp_event
from os_ken.controller.handler import CONFIG_DISPATCHER, set_ev_cls

from emulab.control import CLASSIFY_TABLE, ROUTE_TABLE, lab


class Reclassify(OSKenApp):
    tick_seconds = 0.6

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.datapaths = []

    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def on_switch(self, event):
        self.datapaths.append(event.msg.datapath)

    def on_tick(self, now):
        sent = sum(each.sent_bytes for each in lab().queue_stats("leaf1") if each.queue == 3)
        print(f"tick at {now:.1f} s, now {lab().now():.1f} s, {sent} bytes")
        for datapath in self.datapaths:
            parser = datapath.ofproto_parser
            actions = parser.OFPInstructionActions(
                datapath.ofproto.OFPIT_APPLY_ACTIONS, [parser.OFPActionSetQueue(4)]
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
