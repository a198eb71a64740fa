"""A slowdown's baseline is a time that no flow can beat, and that an undisturbed one comes near."""

import itertools
import random

import pytest
from helpers import flows, plan_of

from emulab.model import delay
from emulab.model.largest_rtt import largest_rtt
from emulab.model.topology.paths import Paths

THIN_UPLINKS = {"leaves": 2, "spines": 2, "hosts_per_leaf": 1, "uplink": {"rate": "50Gbps"}}
SIZES = (1, 500, 4096, 4097, 9000, 20_000, 100_001, 1_000_000)
NO_CC = {"congestion_control": "none"}


def slowdowns(run):
    return [flow["slowdown"] for flow in run["jobs"]["job"]["flows"]]


def random_fabric(rng):
    def link():
        return {"rate": f"{rng.choice([10, 50, 100, 400])}Gbps", "delay": f"{rng.choice([1, 5])}us"}

    if rng.random() < 0.5:
        shape = {"leaves": 3, "spines": 3, "parallel": rng.choice([1, 2])}
        pairs = [["leaf0", "spine0"], ["leaf1", "spine0"], ["leaf2", "spine1"]]
    else:
        shape = {
            "kind": "fat-tree",
            "pods": 2,
            "leaves_per_pod": 2,
            "spines_per_pod": 2,
            "cores": 4,
        }
        pairs = [["leaf0", "spine0"], ["leaf2", "spine3"], ["spine0", "core0"]]
    odd = rng.sample([*pairs, ["h0", "leaf0"], ["h5", "leaf2"]], rng.randrange(4))
    links = [{"between": ends, **link()} for ends in odd]
    return shape | {"hosts_per_leaf": 2, "link": link(), "uplink": link(), "links": links}


@pytest.mark.parametrize(("balancing", "queue_pairs"), [("spray", 1), ("pinned", 2)])
def test_a_flow_over_two_thin_uplinks_is_measured_against_both(run_lab, balancing, queue_pairs):
    run = run_lab(
        topology=THIN_UPLINKS,
        controller={"load_balancing": balancing},
        nic={"queue_pairs": queue_pairs},
        jobs={"job": flows((0, 1), size="3MB")},
    )
    assert 1 <= slowdowns(run)[0] < 1.01


def test_a_flow_on_one_path_is_measured_against_the_fastest_that_it_could_take(run_lab):
    slow = {"between": ["leaf0", "spine0"], "rate": "25Gbps"}
    pins = [{"start": f"{n}ms"} for n in range(8)] + [{"start": "9ms", "via": "spine0"}]
    run = run_lab(
        topology=THIN_UPLINKS | {"links": [slow]},
        nic=NO_CC,
        jobs={"job": flows(*[(0, 1, each) for each in pins], size="1MB")},
    )
    *hashed, pinned = (round(each, 1) for each in slowdowns(run))
    assert (set(hashed), pinned) == ({1.0, 2.0}, 1.0)


def test_a_detour_that_is_faster_than_the_shortest_path_is_the_baseline(run_lab):
    pairs = [["h0", "a"], ["h1", "b"], ["a", "c"], ["c", "b"]]
    links = [{"between": ["a", "b"], "rate": "10Gbps"}, *({"between": each} for each in pairs)]
    run = run_lab(
        topology={"kind": "graph", "hosts": 2, "switches": list("abc"), "links": links},
        events=[{"at": "1us", "kind": "down", "link": ["a", "b"]}],
        jobs={"job": flows((0, 1, {"start": "1ms"}), size="1MB")},
    )
    assert 1 <= slowdowns(run)[0] < 1.01


@pytest.mark.parametrize("seed", range(20))
def test_no_flow_beats_its_baseline_on_a_random_fabric(run_lab, seed):
    rng = random.Random(seed)
    each = [
        (*rng.sample(range(6), 2), {"size": size, "start": f"{2 * n}ms"})
        for n, size in enumerate(SIZES)
    ]
    run = run_lab(
        topology=random_fabric(rng),
        controller={"load_balancing": ["ecmp", "spray", "adaptive", "flowlet"][seed % 4]},
        nic=NO_CC | {"queue_pairs": rng.choice([1, 1, 3])},
        jobs={"job": flows(*each)},
    )
    assert min(slowdowns(run)) >= 1


@pytest.mark.parametrize("seed", range(20))
def test_the_largest_rtt_is_that_of_a_search_of_all_paths(scenario_file, seed):
    plan = plan_of(scenario_file(topology=random_fabric(random.Random(seed))))
    network, routes = plan.connections[0].network, Paths(plan.fabric)
    pairs = itertools.permutations(plan.fabric.nics(network), 2)
    rtts = [delay.round_trip(path, path, 4096) for ends in pairs for path in routes.between(*ends)]
    assert largest_rtt(plan.fabric, network, 4096) == pytest.approx(max(rtts), rel=1e-9)
