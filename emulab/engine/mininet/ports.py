"""The queues of every port, kept alike in tc and in the eBPF switch."""

from collections import defaultdict
from collections.abc import Collection

from emulab.engine.mininet import shaping
from emulab.engine.mininet.bindings import c
from emulab.engine.mininet.network import Network, device_name, representor_name
from emulab.engine.mininet.pump import Pump, Sockets, slack_seconds
from emulab.engine.mininet.switch import BpfSwitch
from emulab.engine.mininet.system import batch, inside
from emulab.engine.ports import Ports, QueueSettings
from emulab.errors import LabError
from emulab.model.clock import MAX_BURST_FRAMES
from emulab.model.plan import Plan
from emulab.model.topology.fabric import Port


class TcPorts(Ports):
    def __init__(self, plan: Plan, dilation: int, switch: BpfSwitch, pump: Pump) -> None:
        self._switch, self._pump = switch, pump
        self._dilation, self._burst_seconds = dilation, plan.burst_seconds
        self._has_shapers = plan.is_elastic or bool(plan.scenario.switch.backplane)
        switch.lab.may_keep_pace = plan.keeps_pace
        self._queues: dict[int, dict[int, QueueSettings]] = defaultdict(dict)
        self._changed: dict[int, Port] = {}  # whose classes tc does not have yet
        super().__init__(plan, pump)

    def build(self, network: Network) -> None:
        self._build_switches(network)
        self._build_nics(network)

    def _build_switches(self, network: Network) -> None:
        pins, sockets = self._switch.pins, Sockets(self._has_shapers)
        lines = []
        for name in self._fabric.switches:
            if len(self._fabric.ports_of[name]) > c.INGRESS_PORTS:
                raise LabError(
                    f"{name} has more than {c.INGRESS_PORTS:,} ports, which is Mininet's limit; "
                    "use --engine sim"
                )
            for port in self._fabric.ports_of[name]:
                self._pump.io[port.id].needs_shaper = bool(self._buffer(name).backplane_ps_per_kib)
                self._switch.set_representor(port, network.representor_index(port))
                self._pump.attach(port.id, sockets)
                lines += self._root(port)
                lines += shaping.hooks(device_name(self._fabric, port), pins["port_ingress"])
                lines += shaping.hooks(representor_name(port), pins["representor_ingress"])
        batch("tc", lines)

    def _build_nics(self, network: Network) -> None:
        pins = self._switch.pins
        for host in self._fabric.hosts:
            with inside(network.pid_of(host)):
                sockets, lines = Sockets(), []
                for nic in self._fabric.ports_of[host]:
                    self._pump.attach(nic.id, sockets)
                    del self._changed[nic.id]
                    lines += self._root(nic)
                    device = device_name(self._fabric, nic)
                    lines += shaping.hooks(device, pins["port_ingress"], pins["nic_egress"])
                self._apply(self._fabric.ports_of[host], lines)

    def remove(self, network: Network) -> None:
        lines = []
        for port in (port for port in self._fabric.ports if not port.is_nic):
            lines += shaping.removal(device_name(self._fabric, port))
            lines += shaping.removal(representor_name(port), has_root=False)
        batch("tc", lines)
        for host in self._fabric.hosts:
            devices = (device_name(self._fabric, nic) for nic in self._fabric.ports_of[host])
            with inside(network.pid_of(host)):
                batch("tc", (line for device in devices for line in shaping.removal(device)))

    def _size_burst(self, port: Port, rate: float) -> int:
        """Return its burst. The pump paces a NIC, and must be free to catch up by all its slack."""
        seconds, io = self._burst_seconds, self._pump.io[port.id]
        burst = round((slack_seconds(seconds) if port.is_nic else seconds) * rate / 8)
        io.wall_bytes_per_second = min(round(rate / self._dilation / 8), 2**32 - 1)
        io.burst = burst = max(burst, self._frame)
        io.grant = min(burst, MAX_BURST_FRAMES * self._frame) // 2
        return burst

    def _root(self, port: Port) -> list[str]:
        device, burst = device_name(self._fabric, port), self._size_burst(port, port.rate)
        has_shaper = self._has_shapers and not port.is_nic
        return shaping.root(device, port.rate / self._dilation, burst, self._frame, has_shaper)

    def set_rate(self, port: Port, rate: float) -> None:
        super().set_rate(port, rate)
        self._size_burst(port, rate)
        self._pump.reshape(port.id)

    def _put_queue(self, port: Port, number: int, settings: QueueSettings) -> None:
        before, self._queues[port.id][number] = self._queues[port.id].get(number), settings
        same = before and (before.weight, before.strict) == (settings.weight, settings.strict)
        if same and port.id not in self._changed:
            super()._put_queue(port, number, settings)
        else:
            self._changed[port.id] = port

    def _has_queue(self, port: Port, number: int) -> bool:
        return number in self._queues[port.id]

    def _apply(self, ports: Collection[Port], lines: list[str]) -> None:
        """Change tc first: the switch must not pick a queue that is not there yet."""
        for port in ports:
            queues, device = self._datapath.ports[port.id].queue, device_name(self._fabric, port)
            for number in self._queues[port.id]:
                if not queues[number].configured:
                    lines += shaping.leaf(device, number, self._frame)
        batch("tc", lines)
        for port in ports:
            for number, settings in self._queues[port.id].items():
                super()._put_queue(port, number, settings)
            self._pump.reshape(port.id)

    def flush(self) -> None:
        """Carry out the changes to the switches' schedulers, in one batch."""
        changed, self._changed = self._changed, {}
        self._apply(changed.values(), [])
