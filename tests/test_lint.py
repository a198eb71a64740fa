"""The plan's warnings about designs that are legal but wrong."""

import json

import pytest
from helpers import plan_of
from warm import warm_emulab

from emulab.model.lint import lint

JOBS = {
    "train": {"kind": "collective", "hosts": ["h0", "h4"], "size": "1MB"},
    "save": {
        "kind": "checkpoint",
        "of": "train",
        "targets": ["h5"],
        "size_per_rank": 1,
        "every": 1,
    },
}


@pytest.fixture
def sound(scenario_file):
    return scenario_file(topology={"leaves": 2, "spines": 4, "hosts_per_leaf": 4}, jobs=JOBS)


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["jobs.save.class=default", "jobs.save.transport=tcp"],
        ["jobs.save.class=rdma", "networks.storage={}", "jobs.save.network=storage"],
        ["topology.spines=1", "jobs.train.hosts=[h4, h6]"],
        ["host.pcie.generation=5"],
        ["nic.timeout=10us", "switch.headroom=38kB"],
        ["topology.link.delay=0us"],
        ["switch.mtu=1500", "networks.compute.mtu=1500", "classes.rdma.switch_dscp=26"],
    ],
)
def test_a_sound_design_gets_no_warning(sound, settings):
    assert lint(plan_of(sound, *settings)) == []


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("classes.rdma.pfc=false", "set classes.rdma.pfc to true"),
        ("classes.rdma.ecn={kmin: 8MB, kmax: 9MB}", "PFC stops two senders at a queue of 6.62 MB"),
        ("switch.headroom=37kB", "less than the 37.5 kB"),
        ("classes.rdma.switch_dscp=24", "DSCP 26, but the switches expect 24"),
        ("switch.mtu=1500", "up to 4,156 bytes on compute, but the switches take 1,500"),
        ("nic.timeout=9us", "nic.timeout (9 us) is shorter than the round trip of 9.36 us"),
        ("jobs.save.class=rdma", "save shares the class rdma with train"),
        ("networks.compute.vlan=7", "save shares VLAN 7 with train"),
        ("topology.spines=1", "leaf0 is oversubscribed 4:1"),
        ("host.pcie={generation: 3, lanes: 8}", "PCIe 3.0 x8 holds the NIC of h0 and 2 more"),
        ("host.cross_numa={hosts: [h4], penalty: 30%}", "holds the NIC of h4 to 70 Gb/s"),
    ],
)
def test_each_pitfall_is_named_alone(sound, setting, words):
    (finding,) = lint(plan_of(sound, setting))
    assert words in finding


def test_plan_prints_them_and_still_succeeds(sound):
    done = warm_emulab("plan", sound, "--set", "topology.spines=1")
    assert (done.returncode, "warning: leaf0 is oversubscribed" in done.stdout) == (0, True)
    facts = json.loads(warm_emulab("plan", sound, "--set", "topology.spines=1", "--json").stdout)
    assert len(facts["variants"][0]["warnings"]) == 1


def test_run_prints_each_once(sound, tmp_path):
    options = ("--set", "topology.spines=1", "--set", "seeds=2", "--engine", "sim", "--no-report")
    done = warm_emulab("run", sound, *options, "--out", tmp_path / "out")
    assert (done.returncode, done.stdout.count("warning: leaf0 is oversubscribed")) == (0, 1)


def test_a_tcp_timeout_below_the_round_trip(sound):
    tcp = ("jobs.save.class=default", "jobs.save.transport=tcp", "engine=mininet")
    (finding,) = lint(plan_of(sound, *tcp, "topology.link.delay=10us", "tcp.min_timeout=70us"))
    assert "tcp.min_timeout (70 us) is shorter than the round trip" in finding
    assert lint(plan_of(sound, *tcp, "topology.link.delay=10us", "tcp.min_timeout=90us")) == []
