"""Every link has its own delay, and a packet is at one place at one time."""

import pytest
from helpers import alone_us, captured_writes, exactly, flows, times, wire_us

NO_CONTROL = {"congestion_control": "none"}
FIRST_US, FULL_US = wire_us(4096), 4178 * 8 / 100e3  # a message's first packet, and a later one
# h1 is behind 60 km of cable. h0 and the receiver h2 are 1 us from the switch.
NEAR_AND_FAR = {
    "topology": {"leaves": 1, "spines": 0, "hosts_per_leaf": 3}
    | {"links": [{"between": ["h1", "leaf0"], "delay": "300us"}]},
    "switch": {"buffer": "128MiB"},
}
SIZE = 512 * 4096


def test_flows_that_are_sent_together_but_arrive_apart_never_queue(run_lab):
    runs = run_lab(
        **NEAR_AND_FAR,
        jobs={"one": flows((0, 2), (1, 2), size=SIZE)},
        variants={"dcqcn": {}, "lossy": {"classes.rdma.pfc": False, "switch.lossy_limit": "20kB"}},
    )
    for run in runs.values():
        assert times(run) == exactly([alone_us(SIZE, 2), alone_us(SIZE, 2) + 299])
        assert run["totals"]["peak_queue_bytes"] == 4170
        assert run["totals"]["ecn_marks"] == run["totals"]["drops"] == 0


def test_flows_that_are_sent_apart_but_arrive_together_share_the_link(run_lab):
    job = flows((0, 2, {"start": "299us"}), (1, 2), size=SIZE)
    run = run_lab(**NEAR_AND_FAR, nic=NO_CONTROL, jobs={"one": job})
    near, far = times(run)
    last = 300 + FIRST_US + 2 * wire_us(SIZE) + 1
    assert sorted([near + 299, far]) == exactly([last - FULL_US, last])
    assert run["totals"]["peak_queue_bytes"] == pytest.approx(512 * 4154, abs=2 * 4154)


def test_two_hops_more_keep_small_messages_apart_on_the_default_fabric(run_lab):
    size, head_start = 7 * 4096, 2 * (FIRST_US + 1)
    runs = run_lab(
        topology={"leaves": 2, "spines": 1, "hosts_per_leaf": 2},
        jobs={"one": flows((1, 0), (2, 0), size=size)},
        variants={"apart": {}, "meet": {"jobs.one.flows.0.start": "2671ns"}},
    )
    assert times(runs["apart"]) == exactly([alone_us(size, 2), alone_us(size, 4)])
    near, far = times(runs["meet"])
    last = alone_us(size, 4) + wire_us(size)
    assert sorted([near + head_start, far]) == exactly([last - FULL_US, last])


def test_a_link_that_is_down_while_a_flow_arrives_loses_all_of_it(run_lab):
    down = {"kind": "down", "link": ["leaf0", "h2"]}
    runs = run_lab(
        **NEAR_AND_FAR,
        nic={"timeout": "2ms"},
        jobs={"one": flows((1, 2), size=SIZE)},
        variants={
            "on arrival": {"events": [down | {"at": "250us", "duration": "300us"}]},
            "on sending": {"events": [down | {"at": "10us", "duration": "100us"}]},
        },
    )
    lost, spared = runs.values()
    assert (lost["totals"]["drops"], lost["totals"]["retransmitted_packets"]) == (512, 512)
    # The timer starts with the 16th packet, which is the first to ask for an ACK.
    assert times(lost) == exactly([wire_us(15 * 4096) + 2000 + alone_us(SIZE, 2) + 299])
    assert spared["totals"]["drops"] == 0
    assert times(spared) == exactly([alone_us(SIZE, 2) + 299])


def test_a_link_that_fails_for_a_moment_loses_the_packets_that_are_on_it(run_lab):
    """From 100 us to 101 us. The first packet would have left the cable at 300 us."""
    run = run_lab(
        **NEAR_AND_FAR,
        nic={"recovery": "selective-repeat"},
        jobs={"one": flows((1, 2), size=SIZE)},
        events=[{"at": "100us", "kind": "down", "link": ["h1", "leaf0"], "duration": "1us"}],
    )
    begun = 2 + int((101 - FIRST_US) / FULL_US)
    assert run["totals"]["drops"] == run["totals"]["retransmitted_packets"] == begun


@pytest.mark.parametrize(("packets", "size", "long_us"), [(245, 10**6, 50), (401, 401 * 4096, 30)])
def test_a_sprayed_flow_ends_when_its_last_packet_has_come(run_lab, packets, size, long_us):
    def over(spine, recovery):
        long = {"between": ["leaf0", spine], "delay": f"{long_us}us"}
        return {"topology.links": [long], "nic.recovery": recovery}

    runs = run_lab(
        topology={"leaves": 2, "spines": 2, "hosts_per_leaf": 1},
        controller={"load_balancing": "spray"},
        nic=NO_CONTROL | {"timeout": "1ms"},
        capture=[{"link": ["leaf1", "h1"], "packets": 100_000}],
        jobs={"one": flows((0, 1), size=size)},
        variants={
            "placed": over("spine1", "out-of-order"),
            "mirrored": over("spine0", "out-of-order"),
            "selective": over("spine1", "selective-repeat"),
            "back": over("spine1", "go-back-n"),
        },
    )
    placed, mirrored, selective, back = runs.values()
    short_us = alone_us(size, 4)
    for run in (placed, mirrored):
        assert times(run) == [pytest.approx(short_us + long_us - 1, abs=2 * FULL_US)]
        assert run["totals"]["retransmitted_packets"] == 0
    for run in (placed, mirrored, selective):
        arrived = {}
        for each in captured_writes(run):
            arrived.setdefault(each.psn, each.start_us + (each.bytes + 24) * 8 / 100e3 + 1)
        assert sorted(arrived) == list(range(packets))
        assert times(run) == [pytest.approx(max(arrived.values()), abs=0.002)]
    # Selective repeat takes a late packet for lost, and its copy may come first, by the short path.
    assert times(selective)[0] > short_us
    assert selective["totals"]["retransmitted_packets"] > 0 == selective["totals"]["drops"]
    if size == 10**6:
        assert times(selective)[0] < times(placed)[0]
    assert times(back)[0] > 2 * times(placed)[0]


PIPELINES = {
    "latency": {"switch.latency": "50us"},
    "extra_delay": {"topology.link.extra_delay": "50us"},
    "jitter": {"topology.link.jitter": "50us"},
}


def test_latency_that_is_no_cable_needs_no_headroom(run_lab):
    """50 us are 625 kB, against a headroom of 50 kB. As a cable they overflow it."""
    runs = run_lab(
        topology={"leaves": 2, "spines": 1, "hosts_per_leaf": 4},
        switch={"buffer": "2MB", "headroom": "50kB"},
        classes={"rdma": {"ecn": False}},
        nic={"timeout": "2ms", "retries": 100},
        jobs={"one": flows((0, 4), (1, 4), (5, 4), (6, 4), size="4MB")},
        variants=PIPELINES | {"cable": {"topology.link.delay": "50us"}},
    )
    assert runs.pop("cable")["totals"]["drops_by_cause"]["headroom"] > 0
    for run in runs.values():
        assert run["totals"]["drops"] == 0 < run["totals"]["pfc_pauses"]


def test_latency_that_is_no_cable_does_not_starve_credits(run_lab):
    runs = run_lab(
        topology={"leaves": 2, "spines": 1, "hosts_per_leaf": 4},
        networks={"compute": {"type": "infiniband", "lane_buffer": "128kB"}},
        jobs={"one": flows((0, 4))},
        variants={"plain": {}} | PIPELINES,
    )
    plain, latency, extra_delay, jitter = (times(run)[0] for run in runs.values())
    assert [latency, extra_delay] == exactly([plain + 3 * 50, plain + 4 * 50])
    assert plain < jitter <= plain + 4 * 50
