"""The controller's policy and the cache's reading of it, with no switch."""

from collections import Counter

import pytest
from helpers import flows, plan_of

from emulab.control import LabApi
from emulab.control.policy.routing import Routes, pinned_paths
from emulab.engine.openflow.trace import Actions, parse_actions
from emulab.engine.sim import control
from emulab.model.plan import make_plans
from emulab.model.topology.paths import Paths


def ports_toward(plan, switch, nic, down=()):
    table = Routes(LabApi(None, plan.scenario, plan.fabric, plan.connections), down).table(switch)
    return [ports for route, ports in table.items() if ("ipv4_dst", nic.ip) in route.match]


def test_a_leaf_spreads_remote_hosts_over_the_uplinks_that_lead_there(scenario_file):
    plan = plan_of(scenario_file())
    near, far = plan.fabric.nic("h1", "compute"), plan.fabric.nic("h4", "compute")
    assert ports_toward(plan, "leaf0", near) == [(2,)]
    assert ports_toward(plan, "leaf0", far) == [(5, 6)]
    assert ports_toward(plan, "leaf0", far, [plan.fabric.ports_of["leaf1"][4].id]) == [(6,)]


def test_the_apps_in_controllers_are_those_that_sim_runs_without_open_vswitch():
    """After a change to one, see that sim/shipped_apps.py does the same, and note its checksum."""
    assert control.app_checksums() == control.SHIPPED_CHECKSUMS


def test_pinning_loads_every_uplink_alike():
    (plan,) = make_plans("checkpoint-storm", [], ["qos"])
    pinned = pinned_paths(plan.fabric, Paths(plan.fabric), plan.connections, True)
    uplinks = Counter(path[1].id for c, path in pinned.items() if c.job == "save")
    assert list(uplinks.values()) == [2, 2, 2, 2]


def test_via_is_kept_and_the_other_connections_avoid_it(scenario_file):
    plan = plan_of(scenario_file(jobs={"two": flows((0, 4), (1, 5, {"via": "spine0"}))}))
    pinned = pinned_paths(plan.fabric, Paths(plan.fabric), plan.connections, True)
    assert [pinned[c][2].node for c in plan.connections] == ["spine1", "spine0"]


@pytest.mark.parametrize(
    ("text", "actions"),
    [
        ("7", Actions(("7",), 0, None, plain=True)),
        ("set(skb_priority(0x3)),rep7", Actions(("rep7",), 3, None, plain=True)),
        ("drop", Actions((), 0, None, plain=True)),
        ("2,3", Actions(("2", "3"), 0, None, plain=False)),
        ("set(ipv4(tos=0x88/0xfc)),2", Actions(("2",), 0, 34, plain=False)),
        ("userspace(pid=0,controller(reason=1,max_len=128))", Actions((), 0, None, plain=False)),
    ],
)
def test_only_a_queue_and_one_output_are_cached(text, actions):
    assert parse_actions(f"Final flow: unchanged\nDatapath actions: {text}\n") == actions
