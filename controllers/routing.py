"""Routes by shortest paths, balances the load over them, and keeps VLANs apart."""

from typing import Any

from os_ken.base.app_manager import OSKenApp
from os_ken.controller import ofp_event
from os_ken.controller.handler import CONFIG_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from os_ken.ofproto import nicira_ext, ofproto_v1_3

from emulab.control import CLASSIFY_TABLE, ROUTE_TABLE, lab
from emulab.control.policy.hashing import basis_of
from emulab.control.policy.routing import Route, Routes, configure_balancing

# Open vSwitch's symmetric_l3l4+udp. Its default hash ignores UDP ports, and so queue pairs.
HASH_WITH_UDP_PORTS = 3


class Routing(OSKenApp):
    OFP_VERSIONS = (ofproto_v1_3.OFP_VERSION,)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.lab = lab()
        self.datapaths: dict[str, Any] = {}
        self.down: set[int] = set()
        self.tables = self.wanted()

    def wanted(self) -> dict[str, dict[Route, tuple[int, ...]]]:
        routes = Routes(self.lab, self.down)
        return {switch: routes.table(switch) for switch in self.lab.fabric.switches}

    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def on_switch(self, event: Any) -> None:
        datapath = event.msg.datapath
        switch = self.lab.fabric.switch_with(datapath.id)
        self.datapaths[switch] = datapath
        configure_balancing(self.lab, switch)
        parser = datapath.ofproto_parser
        onward = [parser.OFPInstructionGotoTable(ROUTE_TABLE)]
        datapath.send_msg(
            parser.OFPFlowMod(datapath, table_id=CLASSIFY_TABLE, priority=0, instructions=onward)
        )
        for route, ports in self.tables[switch].items():
            self.install(switch, route, ports)

    @set_ev_cls(ofp_event.EventOFPPortStatus, MAIN_DISPATCHER)
    def on_port_status(self, event: Any) -> None:
        status = event.msg.desc
        ports = self.lab.fabric.ports_of[self.lab.fabric.switch_with(event.msg.datapath.id)]
        changed = {port.id for port in ports if port.number == status.port_no}
        is_down = status.state & ofproto_v1_3.OFPPS_LINK_DOWN
        is_down |= status.config & ofproto_v1_3.OFPPC_PORT_DOWN
        if (down := self.down | changed if is_down else self.down - changed) == self.down:
            return
        self.down = down
        before, self.tables = self.tables, self.wanted()
        for switch in self.datapaths:
            for route in self.tables[switch] | before[switch]:
                if (now := self.tables[switch].get(route)) != before[switch].get(route):
                    self.install(switch, route, now)

    def install(self, switch: str, route: Route, ports: tuple[int, ...] | None) -> None:
        """Add or replace a route, or with None remove it."""
        datapath = self.datapaths[switch]
        parser = datapath.ofproto_parser
        if ports and len(ports) > 1:
            bundle = parser.NXActionBundle(
                algorithm=nicira_ext.NX_BD_ALG_HRW,
                fields=HASH_WITH_UDP_PORTS,
                basis=basis_of(self.lab.scenario.seed, switch),
                slave_type=nicira_ext.NXM_OF_IN_PORT,
                n_slaves=len(ports),
                ofs_nbits=0,
                dst=0,
                slaves=ports,
            )
            actions = [bundle]
        else:
            actions = [parser.OFPActionOutput(port) for port in ports or ()]
        apply = parser.OFPInstructionActions(ofproto_v1_3.OFPIT_APPLY_ACTIONS, actions)
        datapath.send_msg(
            parser.OFPFlowMod(
                datapath,
                command=ofproto_v1_3.OFPFC_ADD
                if ports is not None
                else ofproto_v1_3.OFPFC_DELETE_STRICT,
                table_id=ROUTE_TABLE,
                priority=route.priority,
                out_port=ofproto_v1_3.OFPP_ANY,
                out_group=ofproto_v1_3.OFPG_ANY,
                match=parser.OFPMatch(**dict(route.match)),
                instructions=[apply],
            )
        )
