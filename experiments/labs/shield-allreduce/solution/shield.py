"""Gives AllReduce a queue of its own with nine tenths of each port, and lets ACKs go first."""

from ryu.base.app_manager import RyuApp
from ryu.controller import ofp_event
from ryu.controller.handler import CONFIG_DISPATCHER, set_ev_cls
from ryu.ofproto import ofproto_v1_3

from emulab.control import CLASSIFY_TABLE, ROUTE_TABLE, lab

IPV4 = 0x0800
RDMA_DSCP, CONTROL_DSCP = 26, 48


class Shield(RyuApp):
    OFP_VERSIONS = (ofproto_v1_3.OFP_VERSION,)

    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def on_switch(self, event):
        """Called once for each switch, before any traffic."""
        datapath = event.msg.datapath
        switch = lab().fabric.switch_with(datapath.id)

        for port in lab().fabric.ports_of[switch]:
            lab().set_queue(switch, port.number, 0, weight=10)
            lab().set_queue(switch, port.number, 3, weight=90)
            lab().set_queue(switch, port.number, 6, strict=True)

        self.enqueue(datapath, queue=0, priority=1, eth_type=IPV4)
        self.enqueue(datapath, queue=3, priority=2, eth_type=IPV4, ip_dscp=RDMA_DSCP)
        self.enqueue(datapath, queue=6, priority=2, eth_type=IPV4, ip_dscp=CONTROL_DSCP)

    def enqueue(self, datapath, queue, priority, **match):
        """Add a rule: packets that match get this queue, and go on to be routed."""
        parser = datapath.ofproto_parser
        actions = [parser.OFPActionSetQueue(queue)]
        rule = parser.OFPFlowMod(
            datapath,
            table_id=CLASSIFY_TABLE,
            priority=priority,
            match=parser.OFPMatch(**match),
            instructions=[
                parser.OFPInstructionActions(ofproto_v1_3.OFPIT_APPLY_ACTIONS, actions),
                parser.OFPInstructionGotoTable(ROUTE_TABLE),
            ],
        )
        datapath.send_msg(rule)
