"""A run that is invalid, stalled or slow names its cause."""

import dataclasses

import pytest
from helpers import flows, plan_of

from emulab.engine.mininet.verdict import Losses, judge
from emulab.engine.observation import Attempt, Counts, Verdict
from emulab.engine.sim.run import simulate
from emulab.results.report.summary import remarks
from emulab.results.summarise import summarise

INCAST = {"in": flows((0, 3), (1, 3), (2, 3), size="4MB")}
LOSSY = ("classes.rdma={pfc: false, ecn: false}", "switch.buffer=1MB")
LATE = Verdict(["the lab did not keep up with the clock"], 0.5, was_late=True)


def observed(plan):
    return simulate(Attempt(plan.on("sim"), 1, 0, False), lambda _: False)


def said(plan, seen, engine="mininet", **changes):
    return "\n".join(remarks(summarise(plan.on(engine), dataclasses.replace(seen, **changes))))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "at a dilation of 100 there is too much work for one CPU"),
        ({"cpu_wait_wall_seconds": 0.01}, "too much work for one CPU"),
        ({"cpu_wait_wall_seconds": 0.4}, "for 400 ms of wall time; free a CPU"),
        ({"cpu_wait_wall_seconds": 0.4, "cpu_seconds": 0.6}, "too much work for one CPU"),
        ({"plug_in_wall_seconds": 0.6}, "congestion control took 60% of the wall time"),
        ({"lost_seconds": {"ports": 1e-6, "controller apps": 5e-3}}, "apps overran their ticks"),
        ({"counts": Counts(sent=100, slow_path=300)}, "300 slow trips through Open vSwitch"),
    ],
)
def test_the_cpu_is_blamed_for_a_late_run_only_if_it_was_taken(scenario_file, changes, words):
    plan = plan_of(scenario_file())
    late = {"verdict": LATE, "dilation": 100, "wall_seconds": 1, "lost_seconds": {"ports": 5e-3}}
    late |= {"seconds": 10e-3, "cpu_seconds": 0.2}
    text = said(plan, observed(plan), **late | changes)
    assert words in text
    assert ("free a CPU" in text) == ("free a CPU" in words)


@pytest.mark.parametrize(
    ("counts", "words"),
    [
        (Counts(reordered=3), "a fault in emulab"),
        (Counts(unaccounted=3), "a fault in emulab"),
        (Counts(reordered=3, slow_path=9), "passed those that went through Open vSwitch"),
        (Counts(unaccounted=3, slow_path=9), "Open vSwitch could not take packets"),
        (Counts(lost_events=3), "than a table of the eBPF switch holds"),
    ],
)
def test_a_fault_in_the_packets_is_not_blamed_on_the_cpu(scenario_file, counts, words):
    plan = plan_of(scenario_file())
    seen = observed(plan)
    verdict = judge(plan.jobs, seen.jobs, Losses(), {}, counts, seen.seconds)
    text = said(plan, seen, counts=counts, verdict=verdict, cpu_wait_wall_seconds=9)
    assert words in text
    assert "CPU" not in text


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["switch.mtu=1500"], "dropped for exceeding switch.mtu (1,500); raise it to 4,156"),
        (["controller.apps=[qos]"], "dropped since no rule forwards them"),
        (
            ["topology.link.extra_delay=1ms", "nic.timeout=100us"],
            "round trip of 4 ms outlasts nic.timeout",
        ),
        (["classes.rdma.ecn=false", "nic={timeout: 10us, retries: 0}"], "no packet was dropped"),
        ([*LOSSY, "nic={timeout: 1ms, retries: 0}"], "dropped by full lossy queues"),
        (["topology.link.loss=90%", "nic.retries=1"], "by links that lose packets"),
    ],
)
def test_a_queue_pair_that_gives_up_says_why(scenario_file, settings, words):
    seen = observed(plan_of(scenario_file(jobs=INCAST), *settings))
    assert seen.status == "stalled"
    assert words in seen.messages[0]


def test_a_failure_that_is_detected_too_late_is_named(scenario_file):
    path = scenario_file(
        controller={"detection": "1s", "load_balancing": "pinned"},
        jobs={"out": flows((0, 4), (1, 5))},
        events=[{"at": "10us", "kind": "down", "link": ["leaf0", "spine0"]}],
    )
    seen = observed(plan_of(path, "nic.timeout=1ms"))
    assert "leaf0>spine0 is down: no app rerouted" in seen.messages[0]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"plug_in_wall_seconds": 45}, "the congestion-control plug-in took 75% of that"),
        ({"controller_wall_seconds": 30}, "the controller took 50% of that"),
        ({"cpu_wait_wall_seconds": 30}, "other work had the CPU for 50% of that"),
        ({"counts": Counts(sent=9, slow_path=27)}, "packets made 27 trips through Open vSwitch"),
        ({}, "this machine is slower than the estimate assumes"),
    ],
)
def test_a_slow_run_says_where_its_time_went(scenario_file, changes, words):
    plan = plan_of(scenario_file())
    seen = observed(plan)
    assert said(plan, seen, "sim", wall_seconds=60, **changes).endswith(f"s: {words}")
    assert said(plan, seen, "sim", wall_seconds=4, **changes) == ""


def test_a_slow_run_counts_its_resent_packets(scenario_file):
    plan = plan_of(scenario_file(jobs=INCAST), *LOSSY, "nic.timeout=1ms")
    assert "data packets were resent" in said(plan, observed(plan), "sim", wall_seconds=60)
