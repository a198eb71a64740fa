"""Mechanisms in drawn combinations, against what must hold in every run."""

import os
import random

import pytest
from helpers import flows, measured, times, wire_us

COUNT = int(os.environ.get("EMULAB_RANDOM_SCENARIOS", 40))
ALGORITHMS = ["none", "dcqcn", "dcqcn-mellanox", "dcqcn-2015", "timely", "dctcp", "hpcc"]


def draw(seed):
    """Return a scenario's keys, and whether its fabric may drop packets."""
    source = random.Random(seed)
    pick = source.choice
    link = {"rate": pick(["25G", "100G"]), "delay": pick(["0us", "1us", "1us", "20us"])}
    link |= pick([{}, {}, {"jitter": "5us"}, {"extra_delay": "10us"}])
    uplink = {"rate": pick(["10G", "100G", "400G"]), "loss": pick([0, 0, 0, "1%"])}
    is_lossless, is_infiniband = pick([True, True, False]), pick([False, False, False, True])
    outage = {"at": f"{source.randrange(1, 100)}us", "duration": pick(["1us", "30us", "500us"])}
    trunk = {"link": ["leaf0", "spine0"]}
    event = pick(
        [
            *[None] * 3,
            {"kind": "down", "switch": "spine1"},
            {"kind": "down", "link": ["h0", "leaf0"]},
            {"kind": "slow", "rate": "1G"} | trunk,
            {"kind": "loss", "loss": "50%"} | trunk,
            None if is_infiniband or not is_lossless else {"kind": "pause-storm", "host": "h0"},
        ]
    )

    def transfer():
        src, dst = source.sample(range(9), 2)
        size = pick([1, 4096, 4097, source.randrange(1, 600_000), 10**6])
        return src, pick([dst, 0]) if src else dst, {"size": size, "start": pick(["0us", "7us"])}

    keys = {
        "seed": seed,
        "topology": {"leaves": 3, "spines": 2, "hosts_per_leaf": 3, "link": link, "uplink": uplink},
        "controller": {"load_balancing": pick(["ecmp", "pinned", "flowlet", "spray", "adaptive"])},
        "nic": {"payload": pick([256, 1024, 4096, 4096]), "ack_every": pick([1, 16, 4096])}
        | {"recovery": pick(["auto", "selective-repeat", "out-of-order"]), "retries": 1000}
        | {"timeout": pick(["1ms", "20ms"]), "queue_pairs": pick([1, 1, 3])},
        "clock": {"train": pick([0, 0, "16KiB", "64KiB"])},
        "switch": {"latency": pick(["0us", "3us"]), "backplane": pick(["auto", "auto", "150G"])},
        "jobs": {
            "one": flows(*(transfer() for _ in range(source.randrange(1, 12)))),
            "other": flows(transfer(), transfer(), **{"class": "storage"}),
        },
        "events": [event | outage] if event else [],
    }
    if is_infiniband:
        keys["networks"] = {"compute": {"type": "infiniband"}}
    else:
        keys["nic"]["congestion_control"] = pick(ALGORITHMS)
        keys["classes"] = {"rdma": {"pfc": is_lossless}, "storage": pick([{}, {"strict": True}])}
        keys["switch"]["buffer"] = "32MiB" if link["delay"] == "20us" else "3MB"
    return keys, not (is_lossless or is_infiniband)


@pytest.mark.parametrize("seed", range(COUNT))
def test_every_byte_arrives_once_no_sooner_than_it_can_and_the_run_repeats(run_lab, seed):
    keys, is_lossy = draw(seed)
    run = run_lab(**keys)
    gbps, payload = int(keys["topology"]["link"]["rate"][:-1]), keys["nic"]["payload"]
    for name, job in keys["jobs"].items():
        sizes = [flow["size"] for flow in job["flows"]]
        assert sum(run["series"]["delivered_bytes"][name]) == sum(sizes)
        for size, time in zip(sizes, times(run, name), strict=True):
            assert time >= wire_us(size, gbps, payload)
    causes = run["totals"]["drops_by_cause"]
    assert causes["headroom"] == 0
    assert causes["buffer"] == 0 or is_lossy
    assert measured(run_lab(**keys)) == measured(run)
