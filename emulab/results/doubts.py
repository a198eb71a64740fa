"""The shortcuts of the model that a run may have felt. Each doubt names one, and the way out."""

from collections.abc import Iterator

from emulab.engine.observation import Observation
from emulab.model.distortions import is_distortion
from emulab.model.plan import Plan


def doubts(plan: Plan, seen: Observation) -> list[str]:
    found = [*seen.doubts, *filter(is_distortion, plan.notes)]
    if seen.jobs:
        found += [doubt for check in (_trains, _scaled_control) for doubt in check(plan, seen)]
    return list(dict.fromkeys(found))


def _trains(plan: Plan, seen: Observation) -> Iterator[str]:
    if plan.train_packets > 1 and any(
        q.counts["buffer_drops"] or q.counts["headroom_drops"] for q in seen.queues
    ):
        yield "buffers overflowed, and then trains can double a time; run it without them"


def _scaled_control(plan: Plan, seen: Observation) -> Iterator[str]:
    slowed = {c.job for c, own in zip(plan.connections, seen.connections, strict=True) if own.cnps}
    for job in plan.jobs:
        if job.scale < 1 and job.traits.is_stepped and job.name in slowed:
            yield (
                f"congestion control slowed {job.name}, and its timers do not shrink with the "
                "scale; run a second scale to see whether the figures hold"
            )
