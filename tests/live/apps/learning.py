"""A learning switch, written for Ryu."""

from ryu.base import app_manager
from ryu.controller import ofp_event
from ryu.controller.handler import CONFIG_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from ryu.lib.packet import ethernet, packet
from ryu.ofproto import ofproto_v1_3


class Learning(app_manager.RyuApp):
    OFP_VERSIONS = [ofproto_v1_3.OFP_VERSION]

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.seen_at = {}

    def install(self, datapath, priority, actions, **match):
        parser = datapath.ofproto_parser
        apply = parser.OFPInstructionActions(ofproto_v1_3.OFPIT_APPLY_ACTIONS, actions)
        rule = {"priority": priority, "match": parser.OFPMatch(**match), "instructions": [apply]}
        datapath.send_msg(parser.OFPFlowMod(datapath, **rule))

    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def on_switch(self, event):
        datapath = event.msg.datapath
        to_us = (ofproto_v1_3.OFPP_CONTROLLER, ofproto_v1_3.OFPCML_NO_BUFFER)
        self.install(datapath, 0, [datapath.ofproto_parser.OFPActionOutput(*to_us)])

    @set_ev_cls(ofp_event.EventOFPPacketIn, MAIN_DISPATCHER)
    def on_packet(self, event):
        message, datapath = event.msg, event.msg.datapath
        parser, ingress = datapath.ofproto_parser, message.match["in_port"]
        frame = packet.Packet(message.data).get_protocol(ethernet.ethernet)
        self.seen_at[datapath.id, frame.src] = ingress
        egress = self.seen_at.get((datapath.id, frame.dst))
        actions = [parser.OFPActionOutput(egress or ofproto_v1_3.OFPP_FLOOD)]
        if egress:
            self.install(datapath, 1, actions, in_port=ingress, eth_dst=frame.dst)
        out = parser.OFPPacketOut(datapath, message.buffer_id, ingress, actions, message.data)
        datapath.send_msg(out)
