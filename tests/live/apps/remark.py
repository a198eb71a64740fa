"""Has leaf0 rewrite DSCP 26 to 34, which the cache cannot do."""

from os_ken.base.app_manager import OSKenApp
from os_ken.controller import ofp_event
from os_ken.controller.handler import CONFIG_DISPATCHER, set_ev_cls

from emulab.control import CLASSIFY_TABLE, ROUTE_TABLE


class Remark(OSKenApp):
    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def on_switch(self, event):
        datapath = event.msg.datapath
        parser, apply = datapath.ofproto_parser, datapath.ofproto.OFPIT_APPLY_ACTIONS
        remark = parser.OFPInstructionActions(apply, [parser.OFPActionSetField(ip_dscp=34)])
        datapath.send_msg(
            parser.OFPFlowMod(
                datapath,
                table_id=CLASSIFY_TABLE,
                priority=9,
                match=parser.OFPMatch(eth_type=0x0800, ip_dscp=26),
                instructions=[remark, parser.OFPInstructionGotoTable(ROUTE_TABLE)],
            )
        )
