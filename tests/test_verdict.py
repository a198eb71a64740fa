import pytest
from helpers import flows, plan_of

from emulab.engine.mininet.verdict import Losses, judge
from emulab.engine.observation import Counts, JobRecord, RoundRecord, Span

TRAIN = {
    "kind": "training",
    "hosts": ["h0", "h4"],
    "steps": 9,
    "compute": "1ms",
    "gradients": "2MB",
}


def verdict(plan, record, lost=(), **counts):
    losses = Losses()
    for end, seconds in lost:
        losses.add(end, seconds)
    lost_by = {"senders": 0.0, "ports": 1.0}
    return judge(plan.jobs, {"job": record}, losses, lost_by, Counts(**counts), record.end)


def test_losses_that_overlap_count_once():
    losses = Losses()
    losses.add(end=3, seconds=2)
    losses.add(end=4, seconds=2)
    losses.add(end=9, seconds=1)
    assert losses.within(Span(0, 10)) == 4
    assert losses.within(Span(2, 8.5)) == 2.5


def test_one_distorted_step_spoils_a_run_whose_total_is_near_enough(scenario_file):
    plan = plan_of(scenario_file(jobs={"job": TRAIN}))
    record = JobRecord([RoundRecord(n, n + 1) for n in range(9)], end=9)
    assert verdict(plan, record, [(4.5, 0.03)]).is_valid
    (reason,) = verdict(plan, record, [(4.5, 0.05)]).reasons
    assert "step 4 of job" in reason
    assert "ports were late" in reason


def test_idle_time_does_not_hide_a_loss_in_small_flows(scenario_file):
    plan = plan_of(scenario_file(jobs={"job": flows((0, 1), (0, 1), size="1kB")}))
    record = JobRecord([RoundRecord(0, 1001, {0: Span(0, 1), 1: Span(1000, 1001)})], end=1001)
    assert verdict(plan, record, [(500, 1)]).is_valid
    assert "small transfers" in verdict(plan, record, [(0.5, 0.2)]).reasons[0]


@pytest.mark.parametrize("fault", ["unaccounted", "reordered", "lost_events"])
def test_one_packet_without_a_modelled_cause_spoils_a_run(scenario_file, fault):
    plan = plan_of(scenario_file(jobs={"job": TRAIN}))
    assert not verdict(plan, JobRecord([RoundRecord(0, 1)], end=1), **{fault: 1}).is_valid
