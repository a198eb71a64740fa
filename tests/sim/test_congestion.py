"""Congestion control, and the published effects that it mends."""

import json
import statistics

import pytest
from helpers import flows, measured

from emulab.congestion.registry import find_algorithm

HALVE = """\
from emulab.congestion import CongestionControl, Rate


class Halve(CongestionControl):
    floor: Rate = 1e9

    def on_cnp(self, now):
        self.rate = max(self.rate / 2, self.floor)
"""
INCAST = {"topology": "one-switch", "jobs": {"one": flows((0, 4), (1, 4))}}


def share_of_link_while_all_send(run, job):
    first_end = min(flow["fct_us"] for flow in run["jobs"][job]["flows"])
    series = run["series"]
    samples = sum(time <= first_end for time in series["time_us"])
    bits = sum(series["delivered_bytes"][job][:samples]) * 8 * 4178 / 4096
    return bits / series["time_us"][samples - 1] / 100e3


@pytest.mark.parametrize("name", ["dcqcn", "mellanox", "dcqcn-2015", "timely", "dctcp", "hpcc"])
def test_each_algorithm_fills_the_link_and_shares_it(run_lab, name):
    # The 2015 rules take milliseconds to climb back from their first cuts.
    longer = [f"--set=jobs.burst.flows.{n}.size=150MB" for n in range(4) if name == "dcqcn-2015"]
    run = run_lab("congestion-control", "--variant", name, *longer)
    assert share_of_link_while_all_send(run, "burst") >= 0.8
    assert run["jobs"]["burst"]["jain_index"] > 0.9 or name == "timely"
    assert run["totals"]["pfc_pauses"] == 0 or name == "timely"
    assert run["totals"]["drops"] == 0


def test_dcqcn_mends_the_unfairness_of_pfc(run_lab):
    paused, slowed = (run["jobs"]["senders"] for run in run_lab("pfc-unfairness").values())
    *far, near = (flow["fct_us"] for flow in paused["flows"])
    assert near == pytest.approx(min(far) / 2, rel=0.1)
    assert paused["jain_index"] < 0.85
    assert slowed["jain_index"] > 0.95


def test_dcqcn_frees_the_victim_of_pfc(run_lab):
    times = {
        name: run["jobs"]["victim"]["duration_us"] for name, run in run_lab("pfc-victim").items()
    }
    assert times["pfc-only"] > 2 * times["alone"]
    assert times["dcqcn"] == pytest.approx(times["alone"], rel=0.1)


def test_a_plug_in_sets_the_rate_of_its_class_alone(run_lab, tmp_path):
    (tmp_path / "halve.py").write_text(HALVE)
    run = run_lab(
        topology="one-switch",
        classes={"rdma": {"congestion_control": {"name": "halve.py", "floor": "30Gbps"}}},
        jobs={"one": flows((0, 4), (1, 4)), "other": flows((2, 3), **{"class": "storage"})},
    )
    job = run["jobs"]["one"]
    assert sum(connection["cnps"] for connection in job["connections"]) >= 2
    for flow, connection in zip(job["flows"], job["connections"], strict=True):
        wanted = max(100 / 2 ** connection["cnps"], 30)
        moving = [rate for rate in flow["rate_Gbps"] if rate]
        assert statistics.median(moving) == pytest.approx(wanted * 4096 / 4178, rel=0.15)
    assert run["jobs"]["other"]["duration_us"] < 840
    assert not (tmp_path / "__pycache__").exists()


def test_an_exception_in_a_plug_in_fails_the_run(run_lab, tmp_path):
    (tmp_path / "halve.py").write_text(HALVE.replace("/ 2", "/ 0"))
    run = run_lab(**INCAST, nic={"congestion_control": "halve.py"}, status=1)
    assert "halve.py" in run["printed"]
    assert "ZeroDivisionError" in run["printed"]


@pytest.mark.parametrize(
    "name",
    [
        "dcqcn",
        "dcqcn-mellanox",
        "dcqcn-2015",
        "timely",
        "timely-ns3",
        "dctcp",
        "hpcc",
        "infiniband",
    ],
)
def test_a_compiled_algorithm_and_its_class_as_a_plug_in_give_one_result(run_lab, tmp_path, name):
    shipped = find_algorithm(name)
    (tmp_path / "mine.py").write_text(
        f"import {shipped.__module__} as shipped\nclass Mine(shipped.{shipped.__name__}): pass\n"
    )
    runs = run_lab(
        topology={"leaves": 2, "spines": 1, "hosts_per_leaf": 4},
        classes={"rdma": {"ecn": {"kmin": "20kB", "kmax": "200kB"}}},
        nic={"timeout": "1ms"},
        jobs={"one": flows((0, 4), (1, 4), (2, 4), (5, 4, {"start": "30us"}), size="2MB")},
        events=[{"at": "50us", "kind": "loss", "link": ["h1", "leaf0"], "loss": "5%"}],
        variants={each: {"nic.congestion_control": each} for each in (name, "mine.py", "none")},
    )
    compiled, plug_in, none = map(measured, runs.values())
    assert compiled == plug_in != none


def test_a_plug_in_reads_each_switchs_telemetry_from_its_acks(run_lab, tmp_path):
    (tmp_path / "listen.py").write_text(
        "import json\n"
        "from emulab.congestion import CongestionControl\n"
        "class Listen(CongestionControl):\n"
        "    def on_ack(self, now, ack):\n"
        "        hops = [[hop.rate, hop.queue_bytes] for hop in ack.hops]\n"
        f"        with open({str(tmp_path / 'acks')!r}, 'a') as file:\n"
        "            print(json.dumps([ack.new_bytes, ack.marked_bytes, hops]), file=file)\n"
    )
    slow = {"between": ["spine0", "leaf1"], "rate": "50G"}
    run = run_lab(
        topology={"leaves": 2, "spines": 1, "hosts_per_leaf": 4, "links": [slow]},
        classes={"rdma": {"ecn": {"kmin": "100kB", "kmax": "200kB"}}},
        nic={"congestion_control": "listen.py", "ack_every": 1},
        jobs={"one": flows((0, 4), size="1MiB"), "later": flows((1, 2, {"start": "1ms"}), size=4)},
    )
    acks = map(json.loads, (tmp_path / "acks").read_text().splitlines()[:256])
    new, marked, hops = zip(*acks, strict=True)
    assert new == (4096,) * 256
    assert sum(marked) == 4096 * run["totals"]["ecn_marks"] > 0
    assert {tuple(round(rate / 1e9) for rate, _ in each) for each in hops} == {(100, 50, 100)}
    # Half of the message has left the spine when the last of it comes.
    assert max(each[1][1] for each in hops) == pytest.approx(128 * 4154, abs=2 * 4154)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("self.rate = 0", "set a rate of 0.0"),
        ("self.rate = float('nan')", "set a rate of nan"),
        ("self.window = -1", "a window of -1.0"),
        ("self.timer_at = now", "a time that is not ahead"),
    ],
)
def test_what_no_nic_can_obey_fails_the_run(run_lab, tmp_path, statement, words):
    (tmp_path / "halve.py").write_text(f"{HALVE}        {statement}\n")
    run = run_lab(**INCAST, nic={"congestion_control": "halve.py"}, status=1)
    assert words in run["messages"][0]


@pytest.mark.parametrize("huge", ["1e300", "float('inf')"])
def test_a_huge_rate_window_or_timer_is_no_limit(run_lab, tmp_path, huge):
    statement = f"self.rate = self.window = self.timer_at = {huge}"
    (tmp_path / "halve.py").write_text(f"{HALVE}        {statement}\n")
    variants = {name: {"nic.congestion_control": name} for name in ("halve.py", "none")}
    unlimited, none = run_lab(**INCAST, variants=variants).values()
    assert unlimited["jobs"]["one"]["flows"] == none["jobs"]["one"]["flows"]
