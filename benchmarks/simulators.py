"""Measures the sim engine beside other simulators, which are built outside this repository.

    python benchmarks/simulators.py [--htsim htsim_roce] [--ns3 third] [--bound bound]

They take turns, one process at a time, so that a noisy machine treats them alike. "Traffic only"
is the wall time of one thread after its set-up. "Whole process" counts every child. Linux only.
"""

import argparse
import contextlib
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from emulab.tools.validate.cases import FLOW_BYTES, permutation
from emulab.tools.validate.cases import REFERENCE_PAYLOAD as PAYLOAD

Shape = tuple[int, int, int]  # leaves, spines, hosts per leaf
REFERENCE: Shape = (4, 2, 4)
SHAPES = (REFERENCE, (8, 8, 16), (32, 16, 32), (128, 32, 64))
SCALE_PACKETS = 2**23
LONG_FLOW_BYTES = 5_000_000 // 16 * PAYLOAD
PAIRS = [(n, (n + 4) % 16) for n in range(16)]
EVERY_ACK = "emulab, an ACK for each packet"  # as htsim and ns-3 send

HTSIM_SEED = 14  # splits the flows over the spines as permutation() does
HTSIM_TOPOLOGY = (
    "Nodes 16\nTiers 2\nPodsize 16\n"
    "Tier 0\nDownlink_speed_Gbps 100\nDownlink_Latency_ns 1000\nRadix_Down 4\n"
    "Radix_Up 2\nOversubscribed 2\n"
    "Tier 1\nDownlink_speed_Gbps 100\nDownlink_Latency_ns 1000\nRadix_Down 4\n"
)
# It prints at each pause, so these thresholds, in packets, are above its default 12 and 15.
HTSIM_OPTIONS = (
    f"-nodes 16 -topo topology -tm flows -strat ecmp_host -paths 1 -seed {HTSIM_SEED}"
    f" -linkspeed 100000 -mtu {PAYLOAD} -q 30000 -pfc_thresholds 40 100"
)

# With these ports its ECMP hash splits the flows over the spines as permutation() does.
NS3_PORTS = (101, 100, 103, 100, 101, 100, 104, 100, 102, 102, 106, 101, 100, 101, 102, 100)
# The queue monitor starts after the stop, so there is no event after the last flow.
NS3_SETTINGS = f"""
TOPOLOGY_FILE topology  FLOW_FILE flows  TRACE_FILE traced  FCT_OUTPUT_FILE fct
TRACE_OUTPUT_FILE /dev/null  PFC_OUTPUT_FILE /dev/null  QLEN_MON_FILE /dev/null
ENABLE_TRACE 0  SIMULATOR_STOP_TIME 4  QLEN_MON_START 5000000000  QLEN_MON_END 5000000000
PACKET_PAYLOAD_SIZE {PAYLOAD}  L2_CHUNK_SIZE 4000  L2_ACK_INTERVAL 1  L2_BACK_TO_ZERO 0
ENABLE_QCN 1  USE_DYNAMIC_PFC_THRESHOLD 1  BUFFER_SIZE 32
KMIN_MAP 1 100000000000 400  KMAX_MAP 1 100000000000 1600  PMAX_MAP 1 100000000000 0.2
ALPHA_RESUME_INTERVAL 1  RATE_DECREASE_INTERVAL 4  RP_TIMER 300  EWMA_GAIN 0.00390625
FAST_RECOVERY_TIMES 1  CLAMP_TARGET_RATE 0  MIN_RATE 1000Mb/s  RATE_BOUND 1
GLOBAL_T 1  U_TARGET 0.95  MI_THRESH 0  MULTI_RATE 0  SAMPLE_FEEDBACK 0
"""
NS3_CC = {
    "dcqcn": "CC_MODE 1  RATE_AI 20Mb/s  RATE_HAI 200Mb/s  HAS_WIN 0  VAR_WIN 0  FAST_REACT 0"
    "  INT_MULTI 1  ACK_HIGH_PRIO 1",
    "hpcc": "CC_MODE 3  RATE_AI 40Mb/s  RATE_HAI 40Mb/s  HAS_WIN 1  VAR_WIN 1  FAST_REACT 1"
    "  INT_MULTI 4  ACK_HIGH_PRIO 0",
}
EMULAB_CC = {
    "dcqcn": {"name": "dcqcn"},
    "hpcc": {"name": "hpcc", "max_stage": 0, "additive_increase": "42B"},  # 40 Mb/s x the RTT
}


@dataclass(frozen=True)
class Usage:
    output: str
    traffic_seconds: float
    wall_seconds: float
    cpu_seconds: float
    memory_bytes: int


@dataclass(frozen=True)
class Sample:
    packets: float
    last_flow_us: float
    traffic_seconds: float
    wall_seconds: float
    cpu_seconds: float
    memory_bytes: float

    @property
    def traffic_rate(self) -> float:
        return self.packets / self.traffic_seconds

    @property
    def process_rate(self) -> float:
        return self.packets / self.cpu_seconds


Contender = Callable[[Path], Sample]


def tree_memory(pid: int) -> int:
    """Sum the peak resident sizes. rusage has only the largest, and never less than our own."""
    total = 0
    with contextlib.suppress(OSError):  # it has just ended
        status = Path(f"/proc/{pid}/status").read_text()
        total += 1024 * sum(map(int, re.findall(r"VmHWM:\s+(\d+)", status)))
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(tree_memory(int(child)) for child in children.read_text().split())
    return total


def execute(command: Sequence[object], folder: Path, traffic_starts: str = "") -> Usage:
    """Run a program, and time its traffic from the line that it prints when that starts."""
    words, memory, ended = [str(word) for word in command], [0], threading.Event()

    def watch(pid: int) -> None:
        while not ended.wait(0.02):
            memory[0] = max(memory[0], tree_memory(pid))

    lines = []
    start = traffic_start = time.perf_counter()
    with subprocess.Popen(
        words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        threading.Thread(target=watch, args=[process.pid], daemon=True).start()
        for line in process.stdout or ():
            lines.append(line)
            if traffic_starts and line.startswith(traffic_starts):
                traffic_start = time.perf_counter()
        _, status, usage = os.wait4(process.pid, 0)
        end = time.perf_counter()
        ended.set()
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(words)} ended with {process.returncode}:\n{''.join(lines[-20:])}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Usage("".join(lines), end - traffic_start, end - start, cpu_seconds, memory[0])


def sample(usage: Usage, packets: int, last_flow_us: float, traffic_seconds: float) -> Sample:
    whole = usage.wall_seconds, usage.cpu_seconds, usage.memory_bytes
    return Sample(packets, last_flow_us, traffic_seconds, *whole)


def finished(name: str, usage: Usage, size: int, times_us: Sequence[float]) -> Sample:
    if len(times_us) != len(PAIRS):
        sys.exit(f"{name} finished {len(times_us)} of {len(PAIRS)} flows")
    packets = len(PAIRS) * math.ceil(size / PAYLOAD)
    return sample(usage, packets, max(times_us), usage.traffic_seconds)


def ecmp_permutation(shape: Shape, size: int) -> dict[str, Any]:
    leaves, spines, per_leaf = shape
    hosts, scenario = leaves * per_leaf, permutation(size)
    scenario["topology"] |= {"leaves": leaves, "spines": spines, "hosts_per_leaf": per_leaf}
    scenario["jobs"]["job"]["flows"] = [
        {"src": f"h{n}", "dst": f"h{(n + per_leaf) % hosts}", "size": size} for n in range(hosts)
    ]
    return scenario | {"controller": {"load_balancing": "ecmp"}}


def emulab(scenario: dict[str, Any], cc: str, folder: Path, **nic: int) -> Sample:
    settings = {
        "nic": {"payload": PAYLOAD, "congestion_control": EMULAB_CC[cc], **nic},
        "clock": {"fast_forward": False},
    }
    (folder / "case.json").write_text(json.dumps(scenario | settings))
    arguments = ["run", "case.json", "--engine", "sim", "--no-report", "--out", "out"]
    usage = execute([sys.executable, "-m", "emulab", *arguments], folder)
    run = json.loads((folder / "out/result.json").read_text())["runs"][0]
    if run["status"] != "complete":
        sys.exit(f"emulab's run is {run['status']}:\n{usage.output}")
    last_flow_us = max(flow["fct_us"] for flow in run["jobs"]["job"]["flows"])
    return sample(usage, run["totals"]["data_packets"], last_flow_us, run["wall_seconds"])


def htsim(program: Path, size: int, end_us: int, folder: Path) -> Sample:
    """RoCE with PFC only: its -dcqcn prints a line for each event, and runs far slower."""
    flows = [f"{src}->{dst} id {src + 1} start 0 size {size}\n" for src, dst in PAIRS]
    (folder / "flows").write_text("".join(["Nodes 16\nConnections 16\n", *flows]))
    (folder / "topology").write_text(HTSIM_TOPOLOGY)
    command = [program, *HTSIM_OPTIONS.split(), "-end", end_us]
    usage = execute(command, folder, "Starting simulation")
    times_us = [float(us) for us in re.findall(r"finished at (\S+)", usage.output)]
    return finished("htsim", usage, size, times_us)


def htsim_end_us(program: Path, size: int) -> int:
    """Its senders keep ticking until -end, so an untimed run finds when the last flow ends."""
    ample_us = 100 + 6 * size * 8 // 100_000  # the busiest link has 4 flows
    with tempfile.TemporaryDirectory() as folder:
        last_flow_us = htsim(program, size, ample_us, Path(folder)).last_flow_us
    return math.ceil(last_flow_us) + 1


def ns3(program: Path, size: int, cc: str, folder: Path) -> Sample:
    links = [(host, 16 + host // 4) for host in range(16)]
    links += [(leaf, spine) for leaf in range(16, 20) for spine in (20, 21)]
    files = {
        "topology": ["22 6 24", "16 17 18 19 20 21"]
        + [f"{a} {b} 100Gbps 0.001ms 0" for a, b in links],
        "flows": ["16"] + [f"{src} {dst} 3 {NS3_PORTS[src]} {size} 2" for src, dst in PAIRS],
        "traced": ["0"],
        "config": [NS3_SETTINGS, NS3_CC[cc]],
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    usage = execute([program, "config"], folder, "Running Simulation")
    times_us = [int(row.split()[6]) / 1e3 for row in (folder / "fct").read_text().splitlines()]
    return finished("ns-3", usage, size, times_us)


def bound(program: Path, shape: Shape, size: int, folder: Path) -> Sample:
    usage = execute([program, *shape, size, PAYLOAD, "dcqcn", "perm"], folder)
    ((last_flow_us, rate),) = re.findall(r"last flow (\d+) us.* (\d+) pkt/s", usage.output)
    packets = shape[0] * shape[2] * math.ceil(size / PAYLOAD)
    return sample(usage, packets, float(last_flow_us), packets / int(rate))


def compare(title: str, contenders: dict[str, Contender], repeat: int) -> dict[str, Sample]:
    """Let them take turns, then print and return the medians."""
    samples: dict[str, list[Sample]] = {name: [] for name in contenders}
    for _ in range(repeat):
        for name, contender in contenders.items():
            with tempfile.TemporaryDirectory() as folder:
                samples[name].append(contender(Path(folder)))
    medians = {
        name: Sample(*map(median, zip(*map(astuple, runs), strict=True)))
        for name, runs in samples.items()
    }
    print(f"\n## {title}\n")
    print(
        "| | data packets | last flow, us | packets a second, traffic only "
        "| packets a CPU-second, whole process | whole process, s | peak memory, MB |"
    )
    print("| --- |" + " ---: |" * 6)
    for name, m in medians.items():
        memory = f"{m.memory_bytes / 1e6:,.0f}" if m.memory_bytes else ""
        print(
            f"| {name} | {m.packets:,.0f} | {m.last_flow_us:,.0f} | {m.traffic_rate:,.0f} "
            f"| {m.process_rate:,.0f} | {m.wall_seconds:.2f} | {memory} |"
        )
    if any(m.wall_seconds > 1.1 * m.cpu_seconds + 0.05 for m in medians.values()):
        print("\nSome runs waited for a core, so only the rates a CPU-second are fair.")
    print(flush=True)
    return medians


def ratio(medians: dict[str, Sample], name: str, over: str, metric: str, goal: str = "") -> None:
    if name in medians and over in medians:
        value = getattr(medians[name], metric) / getattr(medians[over], metric)
        note = f" (goal: {goal})" if goal else ""
        print(f"- {metric.replace('_', ' ')} of {name}, over {over}'s: {value:.3g}{note}")


def on_permutation(options: argparse.Namespace, size: int, cc: str) -> dict[str, Contender]:
    contenders: dict[str, Contender] = {}
    if not options.no_emulab:
        contenders["emulab"] = partial(emulab, permutation(size), cc)
        if cc == "dcqcn":
            contenders[EVERY_ACK] = partial(emulab, permutation(size), cc, ack_every=1)
    if options.htsim and cc == "dcqcn":
        end_us = htsim_end_us(options.htsim, size)
        contenders["htsim"] = partial(htsim, options.htsim, size, end_us)
    if options.ns3 and (size == FLOW_BYTES or options.ns3_long):
        contenders["ns-3"] = partial(ns3, options.ns3, size, cc)
    if options.bound and cc == "dcqcn":
        contenders["bound"] = partial(bound, options.bound, REFERENCE, size)
    return contenders


def rates(options: argparse.Namespace) -> None:
    goals = {
        "dcqcn": {"htsim": "at least 5", "ns-3": "", "bound": "at least 0.25"},
        "hpcc": {"ns-3": "at least 5"},
    }
    for cc, rivals in goals.items():
        contenders = on_permutation(options, FLOW_BYTES, cc)
        medians = compare(f"16 hosts, 10 MB a flow, {cc.upper()}", contenders, options.repeat)
        for rival, goal in rivals.items():
            ratio(medians, "emulab", rival, "traffic_rate", goal)
            ratio(medians, "emulab", rival, "process_rate")
        ratio(medians, EVERY_ACK, "htsim", "traffic_rate")


def whole(options: argparse.Namespace) -> None:
    contenders, longer = on_permutation(options, LONG_FLOW_BYTES, "dcqcn"), "emulab, 10x the bytes"
    if not options.no_emulab:
        contenders[longer] = partial(emulab, permutation(10 * LONG_FLOW_BYTES), "dcqcn")
    medians = compare("16 hosts, 5 million packets, DCQCN", contenders, options.repeat)
    ratio(medians, "emulab", "htsim", "wall_seconds", "at most 0.333")
    ratio(medians, EVERY_ACK, "htsim", "wall_seconds")
    ratio(medians, "emulab", "ns-3", "wall_seconds")
    ratio(medians, "emulab", "htsim", "process_rate")
    ratio(medians, "emulab", "bound", "traffic_rate")
    ratio(medians, longer, "emulab", "wall_seconds", "at most 11")
    ratio(medians, longer, "emulab", "memory_bytes", "1")


def scale(options: argparse.Namespace) -> None:
    contenders: dict[str, Contender] = {}
    for shape in SHAPES:
        hosts = shape[0] * shape[2]
        size = SCALE_PACKETS // hosts * PAYLOAD
        if not options.no_emulab:
            scenario = ecmp_permutation(shape, size)
            contenders[f"emulab, {hosts:,} hosts"] = partial(emulab, scenario, "dcqcn")
        if options.bound:
            contenders[f"bound, {hosts:,} hosts"] = partial(bound, options.bound, shape, size)
    compare("Leaf-spine permutations, 2:1 oversubscribed, ECMP, DCQCN", contenders, options.repeat)


def main() -> None:
    def program(text: str) -> Path:
        if not (Path(text).is_file() and os.access(text, os.X_OK)):
            raise argparse.ArgumentTypeError(f"{text} is not a program")
        return Path(text).absolute()

    parts = {part.__name__: part for part in (rates, whole, scale)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--htsim", type=program, help="htsim_roce, of ultraethernet/uet-htsim")
    parser.add_argument("--ns3", type=program, help="third, of HPCC's ns-3")
    parser.add_argument("--bound", type=program, help="the bare event loop, bound.c")
    parser.add_argument("--repeat", type=int, default=5, help="runs of each; the median counts")
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--ns3-long", action="store_true", help="ns-3 on 5 million packets too")
    parser.add_argument("--no-emulab", action="store_true", help="measure only the others")
    options = parser.parse_args()
    if options.repeat < 1:
        parser.error("--repeat must be at least 1")
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
