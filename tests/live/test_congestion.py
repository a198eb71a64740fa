"""The laws on a live lab, and the published effects that they mend."""

import statistics

import pytest
from helpers import flows

HALVE = """\
import time

from emulab.congestion import CongestionControl, Rate, Time


class Halve(CongestionControl):
    floor: Rate = 1e9
    dawdle: Time = 0.0

    def on_cnp(self, now):
        self.rate = max(self.rate / 2, self.floor)
        if self.dawdle:
            time.sleep(self.dawdle)
"""
INCAST = {"topology": "one-switch", "jobs": {"one": flows((0, 4), (1, 4))}}


def share_of_link_while_all_send(run, job):
    first_end = min(flow["fct_us"] for flow in run["jobs"][job]["flows"])
    series = run["series"]
    samples = sum(time <= first_end for time in series["time_us"])
    bits = sum(series["delivered_bytes"][job][:samples]) * 8 * 4178 / 4096
    return bits / series["time_us"][samples - 1] / 100e3


@pytest.mark.parametrize("law", ["dcqcn", "mellanox", "dcqcn-2015", "timely", "dctcp", "hpcc"])
def test_each_law_fills_the_link_and_shares_it(run_lab, law):
    # The 2015 rules take milliseconds to climb back from their first cuts.
    longer = [f"--set=jobs.burst.flows.{n}.size=150MB" for n in range(4) if law == "dcqcn-2015"]
    run = run_lab("congestion-control", "--variant", law, *longer)
    assert share_of_link_while_all_send(run, "burst") >= 0.8
    assert run["jobs"]["burst"]["jain_index"] > 0.9 or law == "timely"
    assert run["totals"]["pfc_pauses"] == 0 or law == "timely"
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


def test_a_slow_plug_in_spoils_the_verdict(run_lab, tmp_path):
    (tmp_path / "halve.py").write_text(HALVE)
    law = {"name": "halve.py", "floor": "60Gbps", "dawdle": "20ms"}
    run = run_lab(**INCAST, nic={"congestion_control": law}, clock={"dilation": 500}, status=3)
    assert "congestion control took" in run["fidelity"]["reasons"][-1]


def test_an_exception_in_a_plug_in_fails_the_run(run_lab, tmp_path):
    (tmp_path / "halve.py").write_text(HALVE.replace("/ 2", "/ 0"))
    run = run_lab(**INCAST, nic={"congestion_control": "halve.py"}, status=1)
    assert "halve.py" in run["printed"]
    assert "ZeroDivisionError" in run["printed"]
