"""From quiet steps and one checkpoint to a whole run."""

import math
import statistics

from emulab.engine.observation import JobRecord
from emulab.model.workload.graph import PROJECTION_CHECKPOINTS, Checkpointing, Job
from emulab.results import format as fmt
from emulab.results.metrics import us

HOURS_A_DAY = 24


def project(
    parent: Job, steps: JobRecord, trigger: Checkpointing, written: JobRecord
) -> fmt.Projection | str:
    """Return the projection, or why there is none."""
    assert trigger.every and trigger.horizon  # noqa: PT018
    if steps.end is None or len(written.rounds) < PROJECTION_CHECKPOINTS:
        return "the run ended early"
    measured = written.rounds[-1]
    if measured.end is None:
        return "the run ended early"
    # The first step starts cold. A trace's steps differ, so each is set against its own like.
    kinds = len(parent.graphs)
    quiet = steps.rounds[: parent.rounds]
    times = [[s.seconds for s in quiet[len(quiet) > kinds :] if s.graph == n] for n in range(kinds)]
    if not all(times):
        return f"{parent.name} needs at least {kinds} steps"
    means = list(map(statistics.fmean, times))
    disturbed = [each for each in steps.rounds if each.began >= measured.start]
    step = statistics.fmean(means)
    lost = sum(each.seconds - means[each.graph] for each in disturbed)
    every = trigger.every
    between = every.steps or max(math.ceil((every.seconds - lost) / step), 1)
    cycle = between * step + lost
    if measured.end > steps.end or measured.seconds > cycle:
        return "a checkpoint outlasts its interval, so no step is quiet; run it without a horizon"
    first = trigger.steps_between(step) * step
    checkpoints = max(math.ceil((trigger.horizon - first) / cycle), 0)
    gpu_hours = len(parent.hosts) * HOURS_A_DAY
    computing = statistics.fmean(graph.compute_seconds for graph in parent.graphs)
    busy = between * computing / cycle
    return fmt.Projection(
        horizon_us=us(trigger.horizon),
        quiet_step_us=us(step),
        disturbed_steps=len(disturbed),
        lost_per_checkpoint_us=us(lost),
        cycle_us=us(cycle),
        checkpoints=checkpoints,
        steps=max(round((trigger.horizon - checkpoints * lost) / step), 0),
        gpu_busy=round(busy, 4) if computing else None,
        gpu_hours_lost_per_day=round(gpu_hours * lost / cycle, 4) or 0.0,  # not -0
        idle_gpu_hours_per_day=round(gpu_hours * (1 - busy), 4) if computing else None,
    )
