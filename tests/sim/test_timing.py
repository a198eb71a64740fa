"""Times and rates against closed forms, and against the ns-3 simulator published with HPCC."""

import itertools
import json

import pytest
from helpers import alone_us, exactly, flows, near, times, wire_us
from warm import warm_emulab

ONE_SWITCH = {"leaves": 1, "spines": 0, "hosts_per_leaf": 5}


@pytest.mark.parametrize("gbps", [10, 100, 400])
def test_one_flow_takes_its_wire_time_plus_the_delay(run_lab, gbps):
    run = run_lab("--set", f"topology.link.rate={gbps}G", jobs={"one": flows((0, 4))})
    assert times(run) == near(run, [alone_us(10e6, 4, gbps)], 0.02)
    assert run["totals"]["data_packets"] == 2442


def test_a_small_message_pays_a_frame_time_and_a_delay_on_each_link(run_lab):
    run = run_lab(jobs={"one": flows((0, 1), (0, 4, {"start": "1s"}), size="1kB")})
    link_us = (1000 + 82 + 16) * 8 / 100e3 + 1
    assert times(run) == near(run, [2 * link_us, 4 * link_us], 0.05)
    assert run["fidelity"]["skipped_us"] > 0.9e6 or run["engine"] == "sim"


def test_messages_smaller_than_a_burst_still_queue_behind_each_other(run_lab):
    incast = flows((0, 4), (1, 4), (2, 4), size="16KiB")
    run = run_lab(topology=ONE_SWITCH, jobs={"one": incast})
    assert max(times(run)) == exactly(3 * wire_us(16384) + wire_us(4096) + 2)


def test_pfc_alone_keeps_an_incast_lossless_and_full(run_lab):
    run = run_lab("incast", "--variant", "pfc-only")
    assert max(times(run, "burst")) == pytest.approx(4 * wire_us(10e6, payload=1024) + 2, rel=0.001)
    assert run["totals"]["drops"] == run["totals"]["ecn_marks"] == 0
    assert run["totals"]["peak_queue_bytes"] == pytest.approx(11.2e6, rel=0.1)
    assert run["totals"]["pfc_pauses"] == pytest.approx(708, rel=0.3)


def test_dcqcn_keeps_the_queue_of_an_incast_short_without_pauses(run_lab):
    run = run_lab("incast", "--variant", "dcqcn")
    assert run["totals"]["pfc_pauses"] == run["totals"]["drops"] == 0
    assert run["totals"]["peak_queue_bytes"] < 2e6
    series = run["series"]
    steps_us = [after - before for before, after in itertools.pairwise([0, *series["time_us"]])]
    sizes = series["delivered_bytes"]["burst"]
    blur_us = run["fidelity"]["resolution_us"]
    assert all(size <= (us + blur_us) * 12_500 for size, us in zip(sizes, steps_us, strict=True))
    notices = sum(each["cnps"] for each in run["jobs"]["burst"]["connections"])
    assert notices == run["totals"]["ecn_marks"] > 0


def test_ring_allreduce_nears_the_payload_rate_and_never_passes_it(run_lab):
    run = run_lab("allreduce")
    assert 0.9 <= run["jobs"]["sync"]["busbw_GBps"] / (12.5 * 4096 / 4178) <= 1


def test_each_seed_is_a_run_and_the_table_shows_their_spread(scenario_file, tmp_path):
    path = scenario_file(seed=3, seeds=3, jobs={"one": flows((0, 4), (1, 4), (2, 4), size="3MB")})
    done = warm_emulab("run", "--engine=sim", path, "--out", tmp_path / "out")
    runs = json.loads((tmp_path / "out/result.json").read_text())["runs"]
    assert [(run["seed"], run["scenario"]["seed"]) for run in runs] == [(3, 3), (4, 4), (5, 5)]
    marks = [run["totals"]["ecn_marks"] for run in runs]
    for text in (done.stdout, (tmp_path / "out/report.html").read_text()):
        assert f"{min(marks):,} to {max(marks):,}" in text
