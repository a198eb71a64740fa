"""Frames that Open vSwitch must see one by one."""

import pytest
from helpers import flows, times

from emulab.engine.sim.engine import missing_ovs

pytestmark = pytest.mark.skipif(bool(missing_ovs()), reason="needs Open vSwitch")

HUB = """\
from os_ken.base.app_manager import OSKenApp
from os_ken.controller import ofp_event
from os_ken.controller.handler import CONFIG_DISPATCHER, set_ev_cls


class Hub(OSKenApp):
    OFP_VERSIONS = [4]

    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def flood(self, event):
        switch = event.msg.datapath
        openflow, parser = switch.ofproto, switch.ofproto_parser
        actions = [parser.OFPActionOutput(openflow.OFPP_FLOOD)]
        apply = parser.OFPInstructionActions(openflow.OFPIT_APPLY_ACTIONS, actions)
        switch.send_msg(parser.OFPFlowMod(switch, instructions=[apply]))
"""


@pytest.mark.parametrize("kind", ["ethernet", "infiniband"])
def test_a_flooded_frame_reaches_every_nic_and_only_its_own_takes_it(run_lab, tmp_path, kind):
    (tmp_path / "hub.py").write_text(HUB)
    runs = run_lab(
        topology={"leaves": 1, "spines": 0, "hosts_per_leaf": 4},
        networks={"compute": {"type": kind}},
        nic={"congestion_control": "hpcc"},
        jobs={"one": flows((0, 1), size=8 * 4096)},
        variants={"routed": {}, "flooded": {"controller.apps": ["qos", "hub.py"]}},
    )
    routed, flooded = runs.values()
    assert times(flooded) == times(routed)
    assert flooded["totals"]["slow_path_packets"] == routed["totals"]["sent_packets"]
    assert flooded["totals"]["delivered_packets"] == 3 * routed["totals"]["delivered_packets"]


def test_a_frame_that_open_vswitch_drops_is_counted(run_lab):
    run = run_lab(
        datapath="ovs",
        controller={"apps": ["qos"]},
        nic={"retries": 0},
        jobs={"one": flows((0, 1), size=8 * 4096)},
        status=1,
    )
    assert run["totals"]["drops_by_cause"]["rule"] == run["totals"]["sent_packets"] == 8
