"""Against the ns-3 simulator published with HPCC (commit 9f4be2a), with its settings."""

import runpy
import statistics
from types import SimpleNamespace

import pytest
from helpers import CHECKOUT, flows

BENCHMARK = SimpleNamespace(**runpy.run_path(str(CHECKOUT / "benchmarks/ns3_agreement.py")))
HADOOP = CHECKOUT.parent / "shared/reference/hadoop-50.csv"
IN_A_ROW = [("h0", "a"), ("h1", "a"), ("h2", "b"), ("h3", "b"), ("h4", "b"), ("a", "b")]
IN_A_ROW += [("h5", "c"), ("h6", "c"), ("h7", "c"), ("b", "c")]


def slowdowns(run):
    (job,) = run["jobs"].values()
    return [flow["slowdown"] for flow in job["flows"]]


@pytest.mark.parametrize(
    ("name", "ratio", "peak_bytes"),
    [("hpcc", 1.11, 0.17e6), ("dctcp", 1.00, 0.17e6), ("timely-ns3", 1.18, 3.40e6)],
)
def test_a_4_to_1_incast(run_lab, name, ratio, peak_bytes):
    run = run_lab(
        topology={"leaves": 1, "spines": 0, "hosts_per_leaf": 5},
        jobs={"incast": flows(*[(n, 4) for n in range(4)])},
        **BENCHMARK.settings_for(name, as_ns3=True, links=2),
    )
    assert max(slowdowns(run)) / 4 == pytest.approx(ratio, rel=0.1)
    assert run["totals"]["peak_queue_bytes"] == pytest.approx(peak_bytes, rel=0.1)


@pytest.mark.parametrize(
    ("name", "slowdown"),
    [("none", 2.99), ("dcqcn", 3.94), ("hpcc", 3.40), ("dctcp", 2.99), ("timely-ns3", 3.84)],
)
def test_the_long_flow_of_a_parking_lot(run_lab, name, slowdown):
    links = [{"between": list(ends)} for ends in IN_A_ROW]
    scenario = {
        "topology": {"kind": "graph", "hosts": 8, "switches": list("abc"), "links": links},
        "jobs": {"lot": flows((0, 5), (1, 2), (3, 6), (4, 7), size="20MB")},
        **BENCHMARK.settings_for(name, as_ns3=True, links=4),
    }
    longs = [slowdowns(run_lab(**scenario, seed=seed))[0] for seed in range(1, 6)]
    assert statistics.median(longs) == pytest.approx(slowdown, rel=0.1)


@pytest.mark.parametrize(("start", "slowdown"), [("0us", 1.00), ("49us", 1.91)])
def test_a_near_flow_meets_a_far_one_only_if_they_arrive_together(run_lab, start, slowdown):
    far = {"between": ["h1", "leaf0"], "delay": "50us"}
    run = run_lab(
        topology={"leaves": 1, "spines": 0, "hosts_per_leaf": 3, "links": [far]},
        jobs={"two": flows((0, 2, {"start": start}), (1, 2), size="256kB")},
        **BENCHMARK.settings_for("none", as_ns3=True, links=2),
    )
    assert slowdowns(run)[0] == pytest.approx(slowdown, rel=0.1)


@pytest.mark.skipif(not HADOOP.exists(), reason="ns-3's results are not here")
@pytest.mark.parametrize(("as_ns3", "limit"), [(True, 0.10), (False, 0.12)])
@pytest.mark.parametrize("name", BENCHMARK.COLUMNS)
def test_the_percentiles_of_a_hadoop_workload(run_lab, name, as_ns3, limit):
    rows = BENCHMARK.read_rows(HADOOP)
    run = run_lab(**BENCHMARK.scenario(rows, name, as_ns3))
    assert BENCHMARK.median_error(BENCHMARK.compare(rows, name, [slowdowns(run)])) <= limit
