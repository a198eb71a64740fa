"""Brings a lab up. There is no teardown: it all ends with the sandbox."""

import os
from pathlib import Path

from emulab import wire
from emulab.datapath.bindings import PS
from emulab.datapath.pump import Pump
from emulab.datapath.switch import BpfSwitch
from emulab.lab import cpus, sandbox
from emulab.lab.cache import FlowCache
from emulab.lab.controller import Controller
from emulab.lab.network import Network
from emulab.lab.ovs import OpenVSwitch
from emulab.lab.ports import Ports
from emulab.plan.plan import Plan

_ETHERNET_MTU = 1500


class Lab:
    """Once made, every rule and queue that the controller wants is in place."""

    def __init__(self, plan: Plan, dilation: int, cpu: int) -> None:
        sandbox.furnish()
        self.controller = Controller(plan)  # first, since os-ken takes long to import
        self.ovs = OpenVSwitch(sandbox.SCRATCH / "ovs")
        self.switch = BpfSwitch(
            plan.fabric, len(plan.connections), plan.scenario.seed, sandbox.PINS
        )
        self.pump = Pump(self.switch, len(plan.connections))
        mtu = wire.largest_frame(plan.scenario.nic.payload) - wire.ETHERNET_HEADER
        self.network = Network(plan.fabric, max(mtu, _ETHERNET_MTU))
        self.network.steer_representors(cpu)
        self.ports = Ports(plan, dilation, self.switch)
        self.ports.build(self.network, self.pump)

        calls = ("set_queue", "set_buffer", "set_pause", "queue_stats")
        self.controller.methods = {name: getattr(self.ports, name) for name in calls}
        self.controller.methods["now"] = self.now
        self.controller.brief()
        self.network.connect_controller()
        self.controller.await_answer()
        self.ports.flush()
        self.cache = FlowCache(plan, self.ovs, self.switch)
        self.cache.refresh()

        for task in Path("/proc").glob("[0-9]*/task/*"):
            if int(task.name) != os.getpid():
                cpus.keep_off(cpu, int(task.name))

    def now(self) -> float:
        """Return the data path's latest reading of the emulated clock."""
        return float(self.switch.lab.seen / PS)
