"""A learning switch that logs its ports' byte counts, written for Ryu."""

import learning
from ryu.controller import ofp_event
from ryu.controller.handler import MAIN_DISPATCHER, set_ev_cls
from ryu.lib import hub


class Monitor(learning.Learning):
    @set_ev_cls(ofp_event.EventOFPStateChange, MAIN_DISPATCHER)
    def on_ready(self, event):
        hub.spawn(self.poll, event.datapath)

    def poll(self, datapath):
        for _ in range(3000):
            parser = datapath.ofproto_parser
            datapath.send_msg(parser.OFPPortStatsRequest(datapath, 0, datapath.ofproto.OFPP_ANY))
            hub.sleep(0.2)

    @set_ev_cls(ofp_event.EventOFPPortStatsReply, MAIN_DISPATCHER)
    def on_ports(self, event):
        for port in event.msg.body:
            self.logger.info("port %d rx %d tx %d", port.port_no, port.rx_bytes, port.tx_bytes)
