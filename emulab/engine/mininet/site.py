"""The slow part of a bring-up, which labs on the same wiring can share: hosts, links, bridges."""

from emulab import wire
from emulab.engine.mininet import sandbox, stacks
from emulab.engine.mininet.network import Network
from emulab.engine.openflow.ovs import OpenVSwitch
from emulab.model.plan import Plan


class Site:
    """There is no teardown: it all ends with the sandbox."""

    def __init__(self, plan: Plan, cpu: int) -> None:
        sandbox.furnish()
        if plan.has_programs:
            stacks.name_hosts(plan.fabric)  # before the hosts copy the mounts
        self.ovs = OpenVSwitch(sandbox.SCRATCH / "ovs")
        self.network = Network(plan.fabric, plan.scenario.largest_train - wire.ETHERNET_HEADER)
        self.network.steer_representors(cpu)
