"""A scenario and a seed settle the result, and each mechanism has random draws of its own."""

import os
import socket

import pytest
from helpers import captured_writes, emulab, flows, measured, runs_in, times

NAP = """\
import time

from emulab.congestion import CongestionControl


class Nap(CongestionControl):
    seconds: float = 0.0

    def start(self):
        self.timer_at = 97e-6

    def on_timer(self, now):
        time.sleep(self.seconds)
"""
PAUSED = {
    "topology": {"leaves": 4, "spines": 2, "hosts_per_leaf": 6},
    "switch": {"buffer": "2MiB"},
    "classes": {"rdma": {"ecn": False}},
    "jobs": {"one": flows(*((n, 18 + n % 2) for n in range(18)), size="1MB")},
}
TRAIN = {"kind": "training", "hosts": ["h0", "h7", "h14", "h21"], "steps": 3}
VARIANTS = {
    "paused": {},
    "marked": {"classes.rdma.ecn": {"kmin": "20kB"}, "controller.load_balancing": "flowlet"},
    "lossy": {"classes.rdma.pfc": False, "nic.timeout": "300us", "nic.retries": 100}
    | {"topology.link": {"loss": "0.1%", "jitter": "2us"}, "clock.train": "16KiB"},
    "failed": {"controller.load_balancing": "adaptive", "nic.timeout": "1ms"}
    | {"events": [{"at": "200us", "kind": "down", "switch": "spine0"}]}
    | {"jobs.train": TRAIN | {"compute": "100us", "gradients": "1MB"}},
}


def test_a_seed_gives_one_result_in_any_process_and_whether_or_not_it_is_watched(
    run_lab, scenario_file, tmp_path
):
    path = scenario_file(**PAUSED, variants=VARIANTS)
    first = {name: measured(run) for name, run in run_lab(path).items()}
    assert first["paused"]["totals"]["pfc_pauses"] > 500
    assert {name: measured(run) for name, run in run_lab(path).items()} == first
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for hash_seed, options in (("1", []), ("2", ["--metrics", port])):
        out, environment = tmp_path / hash_seed, os.environ | {"PYTHONHASHSEED": hash_seed}
        arguments = "run", path, "--engine=sim", "--no-report", "--out", out, *options
        assert emulab(*arguments, env=environment).returncode == 0
        assert {name: measured(run) for name, run in runs_in(out).items()} == first
    for name, run in run_lab(path, "--set=seed=2").items():
        assert run["queues"] != first[name]["queues"]


def test_wall_time_in_a_plug_in_changes_nothing(run_lab, tmp_path):
    """Its naps add up to several of the intervals at which the loop reports its progress."""
    (tmp_path / "nap.py").write_text(NAP)
    runs = run_lab(
        **PAUSED,
        nic={"congestion_control": {"name": "nap.py"}},
        variants={"fast": {}, "slow": {"nic.congestion_control.seconds": 0.06}},
    )
    assert measured(runs["fast"]) == measured(runs["slow"])


def links(*flaws):
    return {"topology.links": [{"between": list(ends), **flaw} for ends, flaw in flaws]}


@pytest.mark.parametrize("train", [0, "16KiB"])
def test_loss_or_jitter_on_one_link_leaves_other_traffic_as_it_was(run_lab, train):
    """One switch marks, drops and loses packets of two jobs, which share no port or buffer."""
    own = (("h1", "leaf0"), {"loss": "0.5%", "jitter": "1us"})
    runs = run_lab(
        topology={"leaves": 1, "spines": 0, "hosts_per_leaf": 6},
        switch={"lossy_limit": "300kB"},
        classes={"rdma": {"pfc": False, "ecn": {"kmin": "50kB", "kmax": "400kB"}}},
        nic={"timeout": "200us", "recovery": "selective-repeat"},
        clock={"train": train},
        jobs={"one": flows((0, 3), (1, 3), (2, 3), size="3MB"), "other": flows((4, 5), size="1MB")},
        variants={
            "plain": links(own),
            "loss": links(own, (("h4", "leaf0"), {"loss": "3%"})),
            "jitter": links(own, (("leaf0", "h5"), {"jitter": "5us"})),
        },
    )

    def of_one(run):
        queues = [q for q in run["queues"] if not {q["node"], q["toward"]} & {"h4", "h5"}]
        return times(run), run["jobs"]["one"]["connections"], queues

    plain = runs.pop("plain")
    causes = plain["totals"]["drops_by_cause"]
    assert min(plain["totals"]["ecn_marks"], causes["buffer"], causes["link"]) > 0
    for run in runs.values():
        assert of_one(run) == of_one(plain)
        assert times(run, "other") != times(plain, "other")


def test_marking_loss_and_jitter_on_one_port_do_not_change_each_others_draws(run_lab):
    """The sender ignores marks, and resends nothing before its timeout of 67 ms."""
    trunk, slow, loss = ("leaf0", "spine0"), {"rate": "50G"}, {"loss": "5%"}
    runs = run_lab(
        topology={"leaves": 2, "spines": 1, "hosts_per_leaf": 4},
        classes={"rdma": {"ecn": {"kmin": 0, "kmax": "4MB", "pmax": 0.8}}},
        nic={"congestion_control": "none", "recovery": "out-of-order"},
        capture=[{"link": ["leaf1", "h4"], "packets": 2000}],
        jobs={"one": flows((0, 4), size="4MB")},
        variants={
            "marks": links((trunk, slow)),
            "loss": links((trunk, slow | loss)) | {"classes.rdma.ecn": False},
            "all": links((trunk, slow | loss | {"jitter": "3us"})),
        },
    )
    marks, survivors, every = (
        {each.psn: each.is_marked for each in captured_writes(run) if each.start_us < 60_000}
        for run in runs.values()
    )
    assert 100 < sum(marks.values()) < len(survivors) < len(marks)
    assert every == {psn: marks[psn] for psn in survivors}
