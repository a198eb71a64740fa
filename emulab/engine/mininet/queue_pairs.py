"""Queue pairs over veths, which carry a packet at once. A path's delay is added in one lump."""

from emulab.engine.core.bindings import PS
from emulab.engine.mininet.lab import Lab
from emulab.engine.queue_pairs import QueuePairs
from emulab.engine.timeline import Timeline
from emulab.model import delay
from emulab.model.plan import Plan


class LumpedQueuePairs(QueuePairs):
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
            payload = self._plan.connections[connection].payload
            lab.pump.round_trips[connection] = round(
                delay.round_trip(path, back or path, payload) * PS
            )

    def _rest_of_way(self, connection: int, size: int) -> float:
        payload = self._plan.connections[connection].payload
        return delay.one_way(self._paths[connection], size, payload)
