"""Classifies by DSCP, and sets each queue's weight, ECN, and PFC or credits, and the buffer."""

from typing import Any

from os_ken.base.app_manager import OSKenApp
from os_ken.controller import ofp_event
from os_ken.controller.handler import CONFIG_DISPATCHER, set_ev_cls
from os_ken.ofproto import ofproto_v1_3

from emulab.control import CLASSIFY_TABLE, ROUTE_TABLE, lab
from emulab.control.policy.qos import Queues, queues_by_dscp
from emulab.model.addressing import ETHERTYPE_IPV4


class Qos(OSKenApp):
    OFP_VERSIONS = (ofproto_v1_3.OFP_VERSION,)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.queues = Queues(lab())

    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def on_switch(self, event: Any) -> None:
        api, datapath = lab(), event.msg.datapath
        self.queues.configure(api.fabric.switch_with(datapath.id))
        parser = datapath.ofproto_parser
        for dscp, queue in queues_by_dscp(api.scenario).items():
            enqueue = parser.OFPActionSetQueue(queue)
            datapath.send_msg(
                parser.OFPFlowMod(
                    datapath,
                    table_id=CLASSIFY_TABLE,
                    priority=1,
                    match=parser.OFPMatch(eth_type=ETHERTYPE_IPV4, ip_dscp=dscp),
                    instructions=[
                        parser.OFPInstructionActions(ofproto_v1_3.OFPIT_APPLY_ACTIONS, [enqueue]),
                        parser.OFPInstructionGotoTable(ROUTE_TABLE),
                    ],
                )
            )
