"""The queues and buffers of every port, kept alike in tc and in the eBPF switch."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from emulab.control.api import EcnCurve, QueueStats
from emulab.engine.core.bindings import c, ps_per_kib
from emulab.engine.mininet import shaping
from emulab.engine.mininet.network import Network, device_name, representor_name
from emulab.engine.mininet.pump import Pump, Sockets, slack_seconds
from emulab.engine.mininet.switch import BpfSwitch
from emulab.engine.mininet.system import batch, inside
from emulab.model.clock import MAX_BURST_FRAMES
from emulab.model.plan import Plan
from emulab.model.topology.fabric import Port
from emulab.scenario.fields import NVLINK
from emulab.wire import ETHERNET_HEADER

_MAX_ALPHA = 4096
_MAX_BYTES = 10**13


@dataclass(frozen=True)
class _Queue:
    share: shaping.Share
    pfc: bool = False
    ecn: EcnCurve | None = None


def _require(name: str, value: object, kind: type, least: float, most: float) -> None:
    if not isinstance(value, int | float) or kind(value) != value or not least <= value <= most:
        noun = "a whole number" if kind is int else "a number"
        raise ValueError(f"{name} must be {noun} from {least} to {most}, not {value!r}")


class Ports:
    """A switch starts with one lossy queue on each port. The rest is the controller's to set."""

    def __init__(self, plan: Plan, dilation: int, switch: BpfSwitch) -> None:
        self._plan, self._fabric, self._switch = plan, plan.fabric, switch
        self._dilation = dilation
        self._is_metered = plan.is_elastic or bool(plan.scenario.switch.backplane)
        self._frame = plan.scenario.largest_train
        switch.lab.largest_frame = self._frame
        switch.lab.train_extra = self._frame - plan.scenario.largest_frame
        self._queues = {port.id: {0: _Queue(shaping.Share())} for port in plan.fabric.ports}
        self._changed: dict[int, Port] = {}

    def build(self, network: Network, pump: Pump) -> None:
        self._build_switches(network, pump)
        self._build_nics(network, pump)

    def _build_switches(self, network: Network, pump: Pump) -> None:
        pins, sockets = self._switch.pins, Sockets(self._is_metered)
        lines = []
        for name in self._fabric.switches:
            self.set_buffer(name, self._plan.scenario.switch.buffer, _MAX_ALPHA, None)
            backplane = (
                self._fabric.network_of(name) != NVLINK and self._plan.scenario.switch.backplane
            )
            if backplane:
                self._buffer(name).backplane_ps_per_kib = ps_per_kib(backplane)
            mtu = self._plan.scenario.switch.mtu
            for port in self._fabric.ports_of[name]:
                if mtu and not self._plan.scenario.has_credits(self._fabric.network_of(name)):
                    self._switch.ports[port.id].most_frame = mtu + ETHERNET_HEADER
                pump.outlets[port.id].needs_meter = bool(backplane)
                self._switch.set_representor(port, network.representor_index(port))
                pump.attach(port.id, sockets)
                lines += self._root(pump, port)
                lines += shaping.hooks(device_name(self._fabric, port), pins["port_ingress"])
                lines += shaping.hooks(representor_name(port), pins["representor_ingress"])
                self._changed[port.id] = port
        batch("tc", lines)

    def _build_nics(self, network: Network, pump: Pump) -> None:
        """A NIC takes its classes from the scenario, as a real one does from its host."""
        classes = self._plan.scenario.classes
        pins, lab = self._switch.pins, self._switch.lab
        lab.control_tos = classes["control"].dscp << 2
        lab.nic_queue = [classes["default"].pfc_priority] * len(lab.nic_queue)
        queues = {}
        for each in classes.values():
            lab.nic_queue[each.dscp] = each.pfc_priority
            queues[each.pfc_priority] = _Queue(shaping.Share(each.weight, each.strict), each.pfc)
        for host in self._fabric.hosts:
            with inside(network.pid_of(host)):
                sockets, lines = Sockets(), []
                for nic in self._fabric.ports_of[host]:
                    pump.attach(nic.id, sockets)
                    for number, queue in queues.items():
                        pump.outlets[nic.id].weight[number] = queue.share.weight
                    self._queues[nic.id] = queues
                    lines += self._root(pump, nic)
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

    def _size_outlet(self, pump: Pump, port: Port, rate: float) -> int:
        """Return its burst. The pump paces a NIC, and must be free to catch up by all its slack."""
        seconds, outlet = self._plan.burst_seconds, pump.outlets[port.id]
        burst = round((slack_seconds(seconds) if port.is_nic else seconds) * rate / 8)
        outlet.wall_bytes_per_second = min(round(rate / self._dilation / 8), 2**32 - 1)
        outlet.burst = burst = max(burst, self._frame)
        outlet.grant = min(burst, MAX_BURST_FRAMES * self._frame) // 2
        return burst

    def _root(self, pump: Pump, port: Port) -> list[str]:
        device, burst = device_name(self._fabric, port), self._size_outlet(pump, port, port.rate)
        is_metered = self._is_metered and not port.is_nic
        return shaping.root(device, port.rate / self._dilation, burst, self._frame, is_metered)

    def set_rate(self, pump: Pump, port: Port, rate: float) -> None:
        self._switch.ports[port.id].ps_per_kib = ps_per_kib(rate)
        self._size_outlet(pump, port, rate)
        pump.reshape(port.id)

    def _apply(self, ports: Collection[Port], lines: list[str]) -> None:
        """Change tc first: the switch must not pick a queue that is not there yet."""
        for port in ports:
            shared = self._switch.ports[port.id].queue
            shares = {number: queue.share for number, queue in self._queues[port.id].items()}
            existing = [number for number in shares if shared[number].configured]
            lines += shaping.leaves(device_name(self._fabric, port), shares, existing, self._frame)
        batch("tc", lines)
        for port in ports:
            self._publish(port)

    def _publish(self, port: Port) -> None:
        for number, queue in self._queues[port.id].items():
            shared = self._switch.ports[port.id].queue[number]
            if queue.ecn:
                shared.kmin, shared.kmax = int(queue.ecn.kmin), int(queue.ecn.kmax)
                shared.pmax = round(queue.ecn.pmax * c.UNITY)
            shared.ecn, shared.lossless = bool(queue.ecn), bool(queue.pfc)
            shared.strict, shared.configured = bool(queue.share.strict), True

    def flush(self) -> None:
        """Carry out the changes to the switches' schedulers, in one batch."""
        changed, self._changed = self._changed, {}
        self._apply(changed.values(), [])

    def _ports_of(self, switch: str) -> tuple[Port, ...]:
        if switch not in self._fabric.switches:
            raise ValueError(f"there is no switch {switch!r}")
        return self._fabric.ports_of[switch]

    def _port(self, switch: str, number: int) -> Port:
        ports = self._ports_of(switch)
        _require(f"a port of {switch}", number, int, 1, len(ports))
        return ports[int(number) - 1]

    def _buffer(self, switch: str) -> Any:
        return self._switch.buffers[self._switch.ports[self._ports_of(switch)[0].id].node]

    # The calls of emulab.control.LabApi.

    def set_queue(
        self,
        switch: str,
        number: int,
        queue: int,
        weight: int,
        strict: bool,
        pfc: bool,
        ecn: EcnCurve | None,
    ) -> None:
        port = self._port(switch, number)
        _require("queue", queue, int, 0, c.QUEUES - 1)
        _require("weight", weight, int, 1, 1000)
        if ecn:
            _require("kmin", ecn.kmin, int, 0, _MAX_BYTES)
            _require("kmax", ecn.kmax, int, ecn.kmin + 1, _MAX_BYTES)
            _require("pmax", ecn.pmax, float, 0, 1)
        queues, share = self._queues[port.id], shaping.Share(int(weight), strict)
        before = queues.get(queue)
        queues[int(queue)] = _Queue(share, pfc, ecn)
        if before and before.share == share and port.id not in self._changed:
            self._publish(port)
        else:
            self._changed[port.id] = port

    def set_buffer(self, switch: str, pool: int, lossy_alpha: float, limit: int | None) -> None:
        buffer = self._buffer(switch)
        _require("pool", pool, int, 0, self._plan.scenario.switch.buffer)
        _require("lossy_alpha", lossy_alpha, float, 0, _MAX_ALPHA)
        limit = _MAX_BYTES if limit is None else limit
        _require("lossy_limit", limit, int, 1, _MAX_BYTES)
        buffer.pool, buffer.lossy_alpha = int(pool), round(lossy_alpha * c.UNITY)
        buffer.lossy_limit = int(limit)

    def set_pause(self, switch: str, number: int, alpha: float, headroom: int) -> None:
        shared = self._switch.ports[self._port(switch, number).id]
        _require("alpha", alpha, float, 0, _MAX_ALPHA)
        _require("headroom", headroom, int, 0, self._plan.scenario.switch.buffer)
        shared.pfc_alpha, shared.headroom = round(alpha * c.UNITY), int(headroom)

    def set_credits(self, switch: str, number: int, lane_buffer: int) -> None:
        shared = self._switch.ports[self._port(switch, number).id]
        _require("lane_buffer", lane_buffer, int, 2 * self._frame, _MAX_BYTES)
        if self._switch.lab.sent:
            raise ValueError("credits are set before the first packet")
        shared.lane_buffer = int(lane_buffer)

    def queue_stats(self, switch: str) -> list[QueueStats]:
        return [
            QueueStats(
                port=port.number,
                queue=number,
                depth_bytes=queue.bytes,
                sent_bytes=queue.sent_bytes,
                ecn_marks=queue.marks,
                drops=queue.drops + queue.headroom_drops,
                pfc_pauses=queue.pauses,
                paused=bool(queue.closed),
            )
            for port in self._ports_of(switch)
            for number, queue in enumerate(self._switch.ports[port.id].queue)
            if number in self._queues[port.id]
        ]
