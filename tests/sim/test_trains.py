"""Packet trains."""

import pytest
from helpers import flows, near, times

INCAST = {"topology": "one-switch", "jobs": {"one": flows((0, 4), (1, 4), (2, 4), size="5MB")}}
SHAPE = {"leaves": 2, "spines": 1, "hosts_per_leaf": 4}
TRAINS = {"clock.train": "16KiB"}


@pytest.mark.parametrize("payload", [256, 1024, 4096])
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
        assert times(run) == near(run, times(single), 0.02, sim=0.01)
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
    assert "buffers overflowed" in runs["lossy"]["fidelity"]["doubts"][0]
