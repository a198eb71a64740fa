"""Notices when a run can no longer get on."""

import time

from emulab import wire
from emulab.engine.core.bindings import PS
from emulab.engine.faults import Faults
from emulab.engine.mininet.lab import Lab
from emulab.engine.observation import Attempt
from emulab.engine.pauses import Pauses

_STILL_WALL_SECONDS = 3.0  # at the plan's dilation, with packets queued and none moving
_STUCK_WALL_SECONDS = 10.0  # for which an elastic clock waits for packets that never come
_CYCLE_WALL_SECONDS = 0.2  # between two searches for a deadlock


class Stillness:
    def __init__(self, attempt: Attempt, lab: Lab, faults: Faults, pauses: Pauses) -> None:
        self._lab, self._shared, self._faults, self._pauses = lab, lab.switch.lab, faults, pauses
        plan = attempt.plan
        self._fabric, self._timeout = plan.fabric, plan.scenario.nic.timeout
        slowed = (change.value for change in plan.changes if change.kind == "rate" and change.value)
        slowest = min([*(port.rate for port in plan.fabric.ports), *slowed])
        frame = wire.frame_seconds(plan.scenario.largest_train, slowest)
        # A gate reopens two link delays after its queue has drained.
        longest_rest = 2 * (frame + max(port.delay for port in plan.fabric.ports))
        self._patience = longest_rest + _STILL_WALL_SECONDS / attempt.dilation
        self._moved, self._moved_at = (-1, -1), 0.0
        self._changed_wall = self._searched_wall = 0.0

    def is_still(self) -> bool:
        """Whether packets have been waiting for long, with none of them moving."""
        shared, wall = self._shared, time.monotonic()
        moved, seen = shared.moved, shared.seen
        if moved != self._moved[0] or not shared.queued:
            self._moved_at = seen / PS
        if (moved, seen) != self._moved or not shared.queued or self._lab.pump.awaits_controller:
            self._moved, self._changed_wall = (moved, seen), wall
        if shared.is_elastic and wall - self._changed_wall > _STUCK_WALL_SECONDS:
            return True
        since = max([self._moved_at, *(each.began.time for each in self._faults.incidents[-1:])])
        return bool(seen / PS - since > self._patience) and not self._relief_is_due()

    def _relief_is_due(self) -> bool:
        if self._shared.halted:  # then the timeline no longer runs
            return False
        storm_ends = any(each.kind == "resume" for each in self._faults.to_come)
        return storm_ends or self._pauses.watchdog_will_act(self._lab.now())

    def _deadlock(self, lasting: float) -> str | None:
        """Behind a storm, queues may stand still in a ring though none waits for another."""
        return None if self._faults.storms else self._pauses.deadlock(self._lab.now() - lasting)

    def is_stalled(self) -> bool:
        if self._faults.is_cut_for_good or self.is_still():
            return True
        if self._changed_wall < self._searched_wall + _CYCLE_WALL_SECONDS:
            return False
        self._searched_wall = self._changed_wall  # other traffic may go on beside a deadlock
        return bool(self._deadlock(self._patience)) and not self._relief_is_due()

    def causes(self) -> list[str]:
        """Return what is known to have stalled the run."""
        fabric = self._fabric
        hosts = sorted({fabric.peer(fabric.ports[port]).node for port, _ in self._faults.storms})
        storms = [f"{host} sends a pause storm; switch.watchdog would contain it" for host in hosts]
        cycle = self._deadlock(min(self._patience, self._timeout) / 2)
        return [*storms, *filter(None, (self._faults.partition, cycle))]
