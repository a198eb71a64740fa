"""Compares slowdowns with those of the ns-3 simulator published with HPCC, for the same flows.

    python benchmarks/ns3_agreement.py flows.csv

The CSV is what benchmarks/ns3_workload.py prints. Each algorithm runs on `sim`, with ns-3's
settings and with its own defaults. The exit status is 1 if a median error is above its limit.
"""

import argparse
import csv
import itertools
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import emulab

Row = dict[str, str]
Pairs = dict[tuple[str, int], tuple[float, float]]  # by size and percentile: ns-3's, and ours

TOPOLOGY = {"leaves": 4, "spines": 4, "hosts_per_leaf": 4}
PAYLOAD = 1024
SIZES = {"under 10 kB": (0, 10**4), "to 1 MB": (10**4, 10**6), "above": (10**6, 2**63)}
PERCENTILES = (50, 95, 99)
COLUMNS = {"dcqcn": "dcqcn", "hpcc": "hpcc", "dctcp": "dctcp", "timely-ns3": "timely"}
ECN = {"dcqcn": True, "dctcp": {"kmin": "300kB", "kmax": "300kB", "pmax": 1}}
MAX_ERROR, MAX_ERROR_WITH_DEFAULTS = 0.10, 0.12


def settings_for(name: str, as_ns3: bool, links: int) -> dict[str, Any]:
    """Return a scenario's NICs and classes, for a fabric whose longest path has so many links."""
    choice: dict[str, Any] = {"name": name}
    classes: dict[str, Any] = {"rdma": {"ecn": ECN.get(name, False)}}
    if as_ns3:
        rtt = links * (2e-6 + 1000 * 8 / 100e9)
        if name == "hpcc":
            choice |= {"max_stage": 0, "additive_increase": round(40e6 / 8 * rtt)}
        elif name == "dctcp":
            choice |= {"ack_every": 1, "additive_increase": round(615e6 / 8 * rtt)}
            choice |= {"max_window": round(100e9 / 8 * rtt)}
        # ACKs and CNPs queue with the data: switches put what matches no class into queue 0.
        classes["rdma"]["pfc_priority"] = 0
        classes |= {"default": {"pfc_priority": 1}, "control": {"switch_dscp": 63}}
    return {"nic": {"payload": PAYLOAD, "congestion_control": choice}, "classes": classes}


def scenario(rows: list[Row], name: str, as_ns3: bool) -> dict[str, Any]:
    flows = [
        {"src": row["src"], "dst": row["dst"], "size": int(row["bytes"])}
        | {"start": f"{row['start_ns']}ns", "via": row["via"] or None}
        for row in rows
    ]
    jobs = {"all": {"kind": "flows", "flows": flows}}
    return {"topology": TOPOLOGY, **settings_for(name, as_ns3, links=4), "jobs": jobs}


def percentiles(rows: list[Row], slowdowns: Sequence[float]) -> dict[tuple[str, int], float]:
    sizes = np.array([int(row["bytes"]) for row in rows])
    values = np.array(slowdowns)
    groups = {name: values[(low <= sizes) & (sizes < high)] for name, (low, high) in SIZES.items()}
    return {
        (name, percent): float(np.percentile(own, percent))
        for name, own in groups.items()
        if own.size
        for percent in PERCENTILES
    }


def compare(rows: list[Row], name: str, runs: Sequence[Sequence[float]]) -> Pairs:
    """Each of `runs` has the slowdown of every flow. Their percentiles' medians count."""
    theirs = [int(row[f"{COLUMNS[name]}_fct_ns"]) / int(row["alone_ns"]) for row in rows]
    ours = [percentiles(rows, each) for each in runs]
    return {
        key: (value, statistics.median(each[key] for each in ours))
        for key, value in percentiles(rows, theirs).items()
    }


def median_error(pairs: Pairs) -> float:
    return statistics.median(abs(ours / theirs - 1) for theirs, ours in pairs.values())


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("flows", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    rows, is_met = read_rows(given.flows), True
    sizes = [f"{name}, p{percent}" for name, percent in percentiles(rows, [1] * len(rows))]
    table = [["algorithm", "settings", *sizes, "median error"], ["---"] * (len(sizes) + 3)]
    for name, as_ns3 in itertools.product(COLUMNS, (True, False)):
        experiment = emulab.load(scenario(rows, name, as_ns3) | {"seeds": given.seeds})
        runs = [run.array("jobs.all.flows.slowdown") for run in experiment.run(engine="sim")]
        pairs = compare(rows, name, [each.tolist() for each in runs])
        cells = [f"{theirs:.3g}, {ours:.3g}" for theirs, ours in pairs.values()]
        table.append(
            [name, "ns-3's" if as_ns3 else "default", *cells, f"{median_error(pairs):.1%}"]
        )
        is_met &= median_error(pairs) <= (MAX_ERROR if as_ns3 else MAX_ERROR_WITH_DEFAULTS)
    print("Each cell is ns-3's slowdown, then emulab's.\n")
    for line in table:
        print(f"| {' | '.join(line)} |")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
