"""The elastic clock, packet trains, and the reuse of a lab."""

from pathlib import Path

import pytest
from helpers import flows

INCAST = {"topology": "one-switch", "jobs": {"one": flows((0, 4), (1, 4), (2, 4), size="5MB")}}
SHAPE = {"leaves": 2, "spines": 1, "hosts_per_leaf": 4}
TRAINS = {"clock.train": "16KiB"}


def measured(run):
    return {key: run[key] for key in ("jobs", "totals", "queues", "series")}


def times(run, job="one"):
    return [flow["fct_us"] for flow in run["jobs"][job]["flows"]]


def test_the_elastic_clock_agrees_with_tc_shaping_by_the_wall_clock(run_lab):
    runs = run_lab(
        **INCAST,
        switch={"buffer": "8MB"},
        classes={"rdma": {"ecn": False}},
        variants={"elastic": {}, "fixed": {"clock.dilation": 3000}},
    )
    elastic, fixed = runs.values()
    assert (elastic["fidelity"]["clock"], fixed["fidelity"]["clock"]) == ("elastic", "fixed")
    assert elastic["fidelity"]["worst_lost_share"] == 0
    assert times(elastic) == pytest.approx(times(fixed), rel=0.02)
    for total, share in (("peak_queue_bytes", 0.03), ("pfc_pauses", 0.3)):
        assert elastic["totals"][total] == pytest.approx(fixed["totals"][total], rel=share)


def test_a_reused_lab_carries_nothing_over(run_lab):
    other = {"classes.rdma.weight": 7, "switch.buffer": "1MB", "topology.link.rate": "25G"}
    bare = {"controller.apps": ["qos"]}
    runs = run_lab(
        **INCAST, variants={"first": {}, "other": other, "again": {}, "bare": bare}, status=1
    )
    assert runs["other"]["totals"]["pfc_pauses"] > 0 < runs["first"]["totals"]["ecn_marks"]
    assert measured(runs["again"]) == measured(runs["first"])
    assert runs["bare"]["totals"]["delivered_packets"] == 0


def test_the_elastic_clock_waits_for_a_slow_law(run_lab, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time\n"
        "from emulab.congestion import CongestionControl\n"
        "class Slow(CongestionControl):\n"
        "    def on_ack(self, now, ack):\n"
        "        time.sleep(0.01)\n"
    )
    variants = {"slow": {"nic.congestion_control": "slow.py"}, "none": {}}
    runs = run_lab(**INCAST, nic={"congestion_control": "none"}, variants=variants)
    assert times(runs["slow"]) == times(runs["none"])


def test_the_elastic_clock_waits_for_open_vswitch(run_lab):
    apps = ["routing", "qos", str(Path(__file__).parent / "apps/remark.py")]
    runs = run_lab(variants={"slow": {"controller.apps": apps}, "cached": {}})
    assert runs["slow"]["totals"]["slow_path_packets"] >= 245
    assert times(runs["slow"]) == times(runs["cached"])


def test_the_clock_keeps_pace_while_tcp_runs_and_is_elastic_around_it(run_lab):
    both = [(0, 4), (1, 4)]
    run = run_lab(
        topology=SHAPE | {"link": {"rate": "10G"}},
        classes={"rdma": {"ecn": False}},
        jobs={
            "before": flows(*both, size="1MB"),
            "tcp": flows((2, 6, {"start": "5ms"}), size="5MB", transport="tcp"),
            "after": flows(*((*pair, {"start": "50ms"}) for pair in both), size="1MB"),
        },
    )
    assert max(times(run, "after")) == pytest.approx(max(times(run, "before")), rel=0.01)
    assert 1 <= times(run, "tcp")[0] / (5e6 * 1538 / 1448 * 8 / 10e3) < 1.05


@pytest.mark.parametrize("payload", [1024, 4096])
def test_a_train_is_accounted_as_its_packets(run_lab, payload):
    runs = run_lab(
        nic={"payload": payload, "congestion_control": "none"},
        topology=SHAPE | {"uplink": {"rate": "40G"}},
        jobs={"one": flows((0, 4), size=300_001)},
        variants={"single": {}, "trains": TRAINS, "long": {"clock.train": "64KiB"}},
    )
    single = runs.pop("single")
    assert runs["trains"]["fidelity"]["train_packets"] == 16384 // payload
    assert "in trains of" in single["printed"]
    for run in runs.values():
        assert times(run) == pytest.approx(times(single), rel=0.02)
        assert run["totals"]["sent_packets"] == single["totals"]["sent_packets"]
        for ours, theirs in zip(run["queues"], single["queues"], strict=True):
            assert ours["sent_bytes"] == theirs["sent_bytes"]


def test_each_packet_of_a_train_is_marked_by_its_own_draw(run_lab):
    runs = run_lab(
        **INCAST,
        nic={"payload": 1024, "congestion_control": "none"},
        classes={"rdma": {"ecn": {"kmin": 0, "kmax": "20MB", "pmax": 0.5}}},
        variants={"single": {}, "trains": TRAINS},
    )
    single, trains = (run["totals"]["ecn_marks"] for run in runs.values())
    assert trains == pytest.approx(single, rel=0.1)
    assert single > 1000


def test_a_link_loses_single_packets_of_a_train(run_lab):
    def links(**flaw):
        return {"topology.links": [{"between": ["h0", "leaf0"], **flaw}]}

    runs = run_lab(
        topology=SHAPE,
        clock={"train": "16KiB"},
        nic={"payload": 1024, "recovery": "selective-repeat", "timeout": "100us"},
        variants={"chosen": links(lose_data=[1, 20, 22, 32]), "drawn": links(loss="10%")},
    )
    chosen, drawn = (run["totals"] for run in runs.values())
    assert (chosen["drops"], chosen["retransmitted_packets"], chosen["timeouts"]) == (4, 4, 0)
    assert drawn["drops"] == pytest.approx(drawn["sent_packets"] / 10, rel=0.25)
    for run in runs.values():
        assert sum(run["series"]["delivered_bytes"]["one"]) == 10**6


def test_trains_keep_pfc_lossless_and_warn_of_a_buffer_that_overflows(run_lab):
    runs = run_lab(
        **INCAST,
        clock={"train": "64KiB"},
        switch={"buffer": "4MB"},
        nic={"timeout": "200us", "retries": 100},
        classes={"rdma": {"ecn": False}},
        variants={"lossless": {}, "lossy": {"classes.rdma.pfc": False}},
    )
    assert runs["lossless"]["totals"]["drops"] == 0 < runs["lossless"]["totals"]["pfc_pauses"]
    assert runs["lossy"]["totals"]["drops"] > 0
    assert "buffers overflowed" in runs["lossy"]["messages"][0]


def test_long_pauses_that_acks_cross_are_no_lost_time(run_lab):
    incast = {"kind": "incast", "size": "3MB"}
    run = run_lab(
        topology={"leaves": 2, "spines": 1, "parallel": 6, "hosts_per_leaf": 13},
        controller={"load_balancing": "pinned"},
        switch={"buffer": "8MiB"},
        classes={"rdma": {"ecn": False}},
        clock={"train": "64KiB"},
        jobs={
            "there": incast | {"sources": ["h1-h12"], "target": "h13"},
            "back": incast | {"sources": ["h14-h25"], "target": "h0"},
        },
    )
    assert run["fidelity"]["lost_us"]["ports"] == 0
    wire_us = 12 * 3e6 * 4178 / 4096 * 8 / 100e3
    assert run["jobs"]["there"]["time_us"][0] == pytest.approx(wire_us, rel=0.01)
