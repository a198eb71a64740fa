"""Queue pairs over veths, which carry a packet at once. The pump adds their paths' delays."""

from emulab import wire
from emulab.engine.core.bindings import PS, ps_per_kib
from emulab.engine.mininet.lab import Lab
from emulab.engine.queue_pairs import QueuePairs
from emulab.engine.timeline import Timeline
from emulab.model import delay
from emulab.model.plan import Plan
from emulab.model.topology.paths import Path


class DelayedQueuePairs(QueuePairs):
    def __init__(self, plan: Plan, lab: Lab, timeline: Timeline) -> None:
        super().__init__(plan, lab.datapath, timeline)
        self._lab, self._paths = lab, list(plan.paths)
        self.take_paths()

    def take_paths(self) -> None:
        """Set the delays from the paths that the rules give, or else from a shortest one."""
        lab = self._lab
        for connection, pair in self._pairs.items():
            there, back = lab.cache.paths[connection]
            path = there or self._plan.paths[connection]
            is_moved = pair.sender.packets and path != self._paths[connection]
            if is_moved or any(port.node in lab.cache.balancing for port in path):
                lab.switch.responders[connection].may_reorder = True
            self._paths[connection] = path
            own, payload = lab.pump.delays[connection], self._plan.connections[connection].payload
            own.latency = round(sum(port.latency for port in self._held_for(path)) * PS)
            own.ps_per_kib = sum(ps_per_kib(port.rate) for port in self._held_for(path))
            round_trip = delay.round_trip(path, back or path, payload)
            own.reply = round((round_trip - self._hold(path, payload + wire.DATA_OVERHEAD)) * PS)

    def _held_for(self, path: Path) -> Path:
        """Return the links whose delay passes before a frame is injected."""
        return path[:-1] if self._lab.pump.holds_frames else ()

    def _hold(self, path: Path, frame: int) -> float:
        return sum(p.latency + wire.frame_seconds(frame, p.rate) for p in self._held_for(path))

    def _rest_of_way(self, connection: int, size: int) -> float:
        path, payload = self._paths[connection], self._plan.connections[connection].payload
        frame = wire.largest_frame(min(size, payload))  # the rest travel behind the first
        if size > payload and self._plan.scenario.train_packets(payload) > 1:
            frame = payload + wire.DATA_OVERHEAD
        return delay.one_way(path, size, payload) - self._hold(path, frame)
