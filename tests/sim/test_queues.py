"""Weights, priority, the shared buffer, PFC and recovery from loss."""

from helpers import flows, near

ONE_SWITCH = {"leaves": 1, "spines": 0, "hosts_per_leaf": 5}
NO_ECN = {"ecn": False}


def last_us(run, job):
    return max(flow["fct_us"] for flow in run["jobs"][job]["flows"])


def test_weights_share_a_full_link_at_the_nic_and_at_the_switch(run_lab):
    runs = run_lab(
        topology=ONE_SWITCH,
        classes={"rdma": {"weight": 70, **NO_ECN}, "storage": {"weight": 30, **NO_ECN}},
        jobs={"heavy": flows((0, 4)), "light": flows((0, 4), **{"class": "storage"})},
        variants={"at the NIC": {}, "at the switch": {"jobs.light.flows.0.src": "h1"}},
    )
    # Both need the same time on the wire, and the link is full until the second ends.
    for run in runs.values():
        assert last_us(run, "light") / 2 / last_us(run, "heavy") == near(run, 0.7, 0.028, sim=0.003)


def test_a_strict_class_passes_a_deep_queue(run_lab):
    probe = flows((2, 4, {"start": "200us"}), size="1kB")
    run = run_lab(
        topology=ONE_SWITCH,
        classes={"rdma": NO_ECN, "storage": {"strict": True}},
        jobs={
            "flood": flows((0, 4), (1, 4)),
            "shared": probe,
            "strict": probe | {"class": "storage"},
        },
    )
    assert last_us(run, "shared") > 150
    assert last_us(run, "strict") < 2.2 + 3 * 0.34  # an idle path, and three full frames


def test_pause_spreads_upstream_and_slows_a_victim_flow(run_lab):
    runs = run_lab(
        topology={"leaves": 2, "spines": 1, "hosts_per_leaf": 4, "uplink": {"rate": "200G"}},
        switch={"buffer": "2MB"},
        classes={"rdma": NO_ECN, "storage": NO_ECN},
        jobs={
            "incast": flows((0, 4), (6, 4), (7, 4), size="5MB"),
            "victim": flows((1, 5), size="5MB"),
        },
        variants={"same class": {}, "own class": {"jobs.victim.class": "storage"}},
    )
    assert last_us(runs["same class"], "victim") > 1.5 * last_us(runs["own class"], "victim")
    paused = {(q["node"], q["toward"]) for q in runs["same class"]["queues"] if q["paused_us"]}
    assert {("spine0", "leaf1"), ("leaf0", "spine0"), ("h1", "leaf0")} <= paused
    assert runs["same class"]["totals"]["drops"] == 0


def test_too_little_headroom_drops_packets_of_a_lossless_class(run_lab):
    run = run_lab(
        topology=ONE_SWITCH,
        switch={"buffer": "1MB", "headroom": "4kB"},
        nic={"timeout": "200us"},
        classes={"rdma": NO_ECN},
        jobs={"incast": flows((0, 4), (1, 4), (2, 4), size="1MB")},
    )
    assert run["totals"]["drops_by_cause"]["headroom"] == run["totals"]["drops"] > 0


def test_a_lossy_queue_drops_at_its_dynamic_threshold_and_each_recovery_copes(run_lab):
    recoveries = ("go-back-n", "selective-repeat", "out-of-order")
    runs = run_lab(
        topology=ONE_SWITCH,
        switch={"buffer": "4MB", "headroom": 0},
        classes={"rdma": {"pfc": False, **NO_ECN}},
        jobs={"incast": flows((0, 4), (1, 4), size="3MB")},
        variants={each: {"nic.recovery": each} for each in recoveries},
    )
    for run in runs.values():
        totals, connections = run["totals"], run["jobs"]["incast"]["connections"]
        assert totals["peak_queue_bytes"] == near(run, 4e6 / 9, 0.1, sim=0.02)
        assert totals["retransmitted_packets"] >= totals["drops"] > 0
        assert totals["data_packets"] - totals["retransmitted_packets"] == 2 * 733
        assert sum(each["naks"] + each["timeouts"] for each in connections) > 0
        assert sum(run["series"]["delivered_bytes"]["incast"]) == 6e6
