"""Draws flows, runs them on the ns-3 simulator published with HPCC, and prints them as a CSV.

    python benchmarks/ns3_workload.py PATH/TO/third SIZES.txt --load 0.3 > flows.csv

The fabric has 4 leaves of 4 hosts and 4 spines, with links of 100 Gb/s and 1 us. The settings are
those that the simulator's run.py writes for that rate. benchmarks/ns3_agreement.py reads the CSV.
"""

import argparse
import csv
import itertools
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from emulab.formats.hpcc_flows import parse_sizes
from emulab.wire import PROTOCOL_UDP

HOSTS, LEAVES, SPINES = 16, 4, 4
RATE, DELAY_NS, PAYLOAD, HEADERS = 100e9, 1000, 1000, 36
FIRST_SOURCE_PORT, START_NS = 10_000, 2 * 10**9
RECEIVED = 0
TRACE_EVENT = np.dtype(  # the simulator's struct TraceFormat
    {
        "names": ["time", "src", "dst", "protocol", "kind", "source_port"],
        "formats": ["u8", "u4", "u4", "u1", "u1", "u2"],
        "offsets": [0, 16, 20, 26, 27, 32],
        "itemsize": 56,
    }
)
COMMON = """
TOPOLOGY_FILE topology  FLOW_FILE flows  TRACE_FILE traced  FCT_OUTPUT_FILE /dev/null
TRACE_OUTPUT_FILE trace  PFC_OUTPUT_FILE /dev/null  QLEN_MON_FILE /dev/null
ENABLE_TRACE 1  SIMULATOR_STOP_TIME 4  QLEN_MON_START 5000000000  QLEN_MON_END 5000000000
PACKET_PAYLOAD_SIZE 1000  L2_CHUNK_SIZE 4000  L2_ACK_INTERVAL 1  L2_BACK_TO_ZERO 0
ENABLE_QCN 1  USE_DYNAMIC_PFC_THRESHOLD 1  BUFFER_SIZE 32
KMIN_MAP 1 100000000000 400  KMAX_MAP 1 100000000000 1600  PMAX_MAP 1 100000000000 0.2
ALPHA_RESUME_INTERVAL 1  RATE_DECREASE_INTERVAL 4  RP_TIMER 300  EWMA_GAIN 0.00390625
FAST_RECOVERY_TIMES 1  CLAMP_TARGET_RATE 0  MIN_RATE 1000Mb/s  RATE_BOUND 1
GLOBAL_T 1  U_TARGET 0.95  MI_THRESH 0  MULTI_RATE 0  SAMPLE_FEEDBACK 0
HAS_WIN 0  VAR_WIN 0  FAST_REACT 0  INT_MULTI 1  ACK_HIGH_PRIO 1
"""
ALGORITHMS = {  # a later key overrides an earlier one
    "dcqcn": "CC_MODE 1  RATE_AI 20Mb/s  RATE_HAI 200Mb/s",
    "hpcc": "CC_MODE 3  RATE_AI 40Mb/s  HAS_WIN 1  VAR_WIN 1  FAST_REACT 1  INT_MULTI 4"
    "  ACK_HIGH_PRIO 0",
    "timely": "CC_MODE 7  RATE_AI 100Mb/s  RATE_HAI 500Mb/s",
    "dctcp": "CC_MODE 8  DCTCP_RATE_AI 615Mb/s  EWMA_GAIN 0.0625  HAS_WIN 1  VAR_WIN 1"
    "  KMIN_MAP 1 100000000000 300  KMAX_MAP 1 100000000000 300  PMAX_MAP 1 100000000000 1"
    "  ACK_HIGH_PRIO 0",
}


class Flow(NamedTuple):
    src: int
    dst: int
    size: int
    start_ns: int
    spine: int | None


def leaf_of(host: int) -> int:
    return HOSTS + host // (HOSTS // LEAVES)


def address_of(host: int) -> int:
    return 0x0B000001 + (host << 8)


def ecmp_hash(words: tuple[int, ...], seed: int) -> int:
    """MurmurHash3, which the simulator's switches seed with their own ids."""
    mask, h = 2**32 - 1, seed
    for word in words:
        k = word * 0xCC9E2D51 & mask
        h ^= (k << 15 | k >> 17) * 0x1B873593 & mask
        h = ((h << 13 | h >> 19) * 5 + 0xE6546B64) & mask
    h ^= 4 * len(words)
    h = (h ^ h >> 16) * 0x85EBCA6B & mask
    h = (h ^ h >> 13) * 0xC2B2AE35 & mask
    return h ^ h >> 16


def destination_port(flow: Flow, source_port: int) -> int:
    """Return the first that hashes the flow to its spine."""
    ends, leaf = (address_of(flow.src), address_of(flow.dst)), leaf_of(flow.src)
    return next(
        port
        for port in range(100, 2**16)
        if flow.spine in (None, ecmp_hash((*ends, source_port | port << 16), leaf) % SPINES)
    )


def draw(sizes_file: Path, load: float, seconds: float, seed: int) -> list[Flow]:
    """Return Poisson arrivals between random hosts, each over a random spine."""
    sizes, rng = parse_sizes(sizes_file.read_bytes(), str(sizes_file)), random.Random(seed)
    flows_a_second, now, flows = HOSTS * load * RATE / 8 / sizes.mean, 0.0, []
    while now < seconds:
        src, dst = rng.sample(range(HOSTS), 2)
        spine = None if leaf_of(src) == leaf_of(dst) else rng.randrange(SPINES)
        flows.append(Flow(src, dst, max(round(sizes.at(rng.random())), 1), round(now * 1e9), spine))
        now += rng.expovariate(flows_a_second)
    return flows


def links_of(flow: Flow) -> int:
    return 2 if flow.spine is None else 4


def alone_ns(flow: Flow) -> int:
    """The simulator rounds each frame's time to whole nanoseconds."""
    full, rest = divmod(flow.size - 1, PAYLOAD)
    first, last = (
        round((size + HEADERS) * 8e9 / RATE) for size in (min(flow.size, PAYLOAD), rest + 1)
    )
    return links_of(flow) * DELAY_NS + (links_of(flow) - 1 + full) * first + last


def last_arrivals(trace: Path) -> dict[tuple[int, ...], int]:
    """Return when each flow's last data packet came, by its addresses and source port."""
    ports = int(np.fromfile(trace, "u4", count=1)[0])
    events = np.fromfile(trace, TRACE_EVENT, offset=4 + 11 * ports + 4)  # after the ports' rates
    arrivals = events[(events["kind"] == RECEIVED) & (events["protocol"] == PROTOCOL_UDP)]
    keys = arrivals[["src", "dst", "source_port"]].tolist()
    return dict(zip(keys, arrivals["time"].tolist(), strict=True))


def simulate(program: Path, flows: list[Flow], settings: str) -> list[int]:
    """Return each flow's time. The simulator's own ends with an ACK, so it is read from a trace."""
    switches = range(HOSTS, HOSTS + LEAVES + SPINES)
    links = [(host, leaf_of(host)) for host in range(HOSTS)]
    links += itertools.product(switches[:LEAVES], switches[LEAVES:])
    topology = [f"{switches.stop} {len(switches)} {len(links)}", " ".join(map(str, switches))]
    topology += [f"{a} {b} {RATE / 1e9:.0f}Gbps {DELAY_NS}ns 0" for a, b in links]
    rows, keys, opened = [str(len(flows))], [], Counter[tuple[int, int]]()
    for flow in flows:
        port = FIRST_SOURCE_PORT + opened[flow.src, flow.dst]
        opened[flow.src, flow.dst] += 1
        keys.append((address_of(flow.src), address_of(flow.dst), port))
        start = f"{(START_NS + flow.start_ns) / 1e9:.9f}"
        rows.append(f"{flow.src} {flow.dst} 3 {destination_port(flow, port)} {flow.size} {start}")
    traced = [str(HOSTS), *map(str, range(HOSTS))]
    files = {"topology": topology, "flows": rows, "traced": traced, "conf": [COMMON, settings]}
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in files.items():
            Path(folder, name).write_text("\n".join(lines) + "\n")
        subprocess.run([program, "conf"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        ends = last_arrivals(Path(folder, "trace"))
    return [ends[key] - START_NS - flow.start_ns for key, flow in zip(keys, flows, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("program", type=Path, help="the simulator's scratch/third, built")
    parser.add_argument("sizes", type=Path, help="a distribution from its traffic_gen folder")
    parser.add_argument("--load", type=float, default=0.5, help="of each host's link")
    parser.add_argument("--ms", type=float, default=3.0, help="for how long flows start")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    flows = draw(given.sizes, given.load, given.ms / 1e3, given.seed)
    times = [simulate(given.program.resolve(), flows, each) for each in ALGORITHMS.values()]
    out = csv.writer(sys.stdout)
    columns = [f"{name}_fct_ns" for name in ALGORITHMS]
    out.writerow(["src", "dst", "bytes", "start_ns", "via", "alone_ns", *columns])
    for flow, *own in zip(flows, *times, strict=True):
        via = "" if flow.spine is None else f"spine{flow.spine}"
        ends = f"h{flow.src}", f"h{flow.dst}"
        out.writerow([*ends, flow.size, flow.start_ns, via, alone_ns(flow), *own])


if __name__ == "__main__":
    main()
