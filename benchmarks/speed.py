"""Measures Mininet's speed and scale: sudo .venv/bin/python benchmarks/speed.py

The lab, stock Mininet, the kernel's own limit and, if given, a simulator take turns, so that a
noisy machine treats them alike. Only valid runs count. It takes about eight minutes.
"""

import argparse
import json
import mmap
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from emulab.engine.mininet import sandbox
from emulab.results.format import Result, Run
from emulab.tools.validate.cases import FLOW_BYTES, REFERENCE_PAYLOAD, permutation

ROUNDS = 5
EMULAB = [sys.executable, "-B", "-m", "emulab"]
SIMULATOR_STARTS = "Running Simulation"
_SETTLING_WALL_SECONDS = 1.5  # for the kernel to free the lab before


@dataclass(frozen=True)
class Measured:
    runs: list[Run]
    command_wall_seconds: float
    memory: int  # by how much the machine's available memory fell, so with the kernel's share
    predicted: list[float]

    @property
    def run(self) -> Run:
        return self.runs[0]


def _available_memory() -> int:
    """MemAvailable leaves out the free pages on each CPU's own lists, which can be many."""
    (kib,) = re.findall(r"MemAvailable: +(\d+)", Path("/proc/meminfo").read_text())
    pages = re.findall(r" count: +(\d+)", Path("/proc/zoneinfo").read_text())
    return int(kib) * 1024 + sum(map(int, pages)) * mmap.PAGESIZE


def lab(scenario: dict[str, Any] | str, *settings: str) -> Measured:
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(scenario, dict):
            Path(folder, "case.json").write_text(json.dumps(scenario))
            scenario = f"{folder}/case.json"
        arguments = [scenario, "--engine=mininet", *(f"--set={setting}" for setting in settings)]
        plans = json.loads(subprocess.check_output([*EMULAB, "plan", "--json", *arguments]))
        time.sleep(_SETTLING_WALL_SECONDS)
        before = least = _available_memory()
        began, log = time.monotonic(), Path(folder, "log")
        command = [*EMULAB, "run", *arguments, "--out", f"{folder}/out"]
        with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
            while process.poll() is None:
                least = min(least, _available_memory())
                time.sleep(0.1)
        wall_seconds = time.monotonic() - began
        if process.returncode:
            sys.exit(f"a run was not complete and valid:\n{log.read_text()}")
        runs = Result.model_validate_json(Path(folder, "out/result.json").read_bytes()).runs
    predicted = [each["expected_wall_seconds"] for each in plans["variants"]]
    return Measured(runs, wall_seconds, before - least, predicted)


def in_sandbox(script: str) -> dict[str, float]:
    command = [*sandbox.WRAPPER, sys.executable, "-B", str(Path(__file__).with_name(script))]
    done = subprocess.run(command, env=sandbox.environment(), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{script} failed:\n{done.stderr}")
    return dict(json.loads(done.stdout.splitlines()[-1]))


def simulator(command: str) -> float:
    """Return its wall time without set-up."""
    with subprocess.Popen(shlex.split(command), stdout=subprocess.PIPE, text=True) as process:
        starts = [time.monotonic() for line in process.stdout or () if SIMULATOR_STARTS in line]
    if process.returncode or not starts:
        sys.exit(f"the simulator failed, or never printed {SIMULATOR_STARTS!r}")
    return time.monotonic() - starts[0]


def show(label: str, values: list[float], spelling: str = "{:,.2f} s") -> None:
    middle, least, most = (spelling.format(pick(values)) for pick in (median, min, max))
    spread = "" if least == most else f"   ({least} to {most})"
    print(f"  {label:<46}{middle:>12}{spread}", flush=True)


def _permutation(size: int, seed: int) -> dict[str, Any]:
    return permutation(size) | {"nic": {"payload": REFERENCE_PAYLOAD}, "seed": seed}


def _last_us(measured: Measured) -> float:
    return max(flow.fct_us or 0.0 for flow in measured.run.jobs["job"].flows or ())


def side_by_side(simulator_command: str | None) -> list[Measured]:
    plain, trains, simulated = [], [], []
    rates: dict[str, list[float]] = defaultdict(list)
    for seed in range(1, ROUNDS + 1):
        plain.append(lab(_permutation(FLOW_BYTES, seed)))
        simulated += [simulator(simulator_command)] if simulator_command else []
        trains.append(lab(_permutation(FLOW_BYTES, seed), "clock.train=16KiB"))
        for name, rate in (in_sandbox("bare.py") | in_sandbox("stock.py")).items():
            rates[name].append(rate)
    print(f"The DCQCN permutation, medians of {ROUNDS}")
    for name, runs in (("lab", plain), ("lab with 16 KiB trains", trains)):
        seconds = [each.run.wall_seconds for each in runs]
        show(name, seconds)
        show("  its last flow", list(map(_last_us, runs)), "{:,.0f} us")
        if simulated:
            show("  times the simulator's speed", [median(simulated) / median(seconds)], "{:.2f}")
    if simulated:
        show("simulator", simulated)
    show("bring-up of the 16 hosts", [each.run.setup_wall_seconds for each in plain])
    print("Data packets a second")
    ours = [each.run.totals.data_packets / each.run.wall_seconds for each in plain]
    show("lab", ours, "{:,.0f}")
    for name, theirs in rates.items():
        show(name, theirs, "{:,.0f}")
        show("  the lab's, over that", [median(ours) / median(theirs)], "{:.2f}")
    return plain + trains


def commands() -> list[Measured]:
    print("Whole commands")
    storm = lab("checkpoint-storm")
    show("run checkpoint-storm", [storm.command_wall_seconds])
    show("  bring-up of a variant", [run.setup_wall_seconds for run in storm.runs])
    for arguments in (["plan", "checkpoint-storm"], ["--help"]):
        seconds = []
        for _ in range(ROUNDS):
            began = time.monotonic()
            subprocess.check_output([*EMULAB, *arguments])
            seconds.append(time.monotonic() - began)
        show(" ".join(arguments), seconds)
    return [storm]


def ten_times_the_bytes() -> list[Measured]:
    print("Ten times the bytes, over the permutation before and after it")
    small, large = [lab(_permutation(FLOW_BYTES, 1))], []
    for _ in range(3):
        large.append(lab(_permutation(10 * FLOW_BYTES, 1)))
        small.append(lab(_permutation(FLOW_BYTES, 1)))
    times, memories = (
        [median(map(figure, large)) / median(map(figure, small))]
        for figure in (lambda each: each.run.wall_seconds, lambda each: each.memory)
    )
    show("wall time", times, "{:.2f}")
    show("memory", memories, "{:.2f}")
    return large


def ring(side: int) -> list[Measured]:
    hosts = [f"h{number}" for number in range(side * side)]
    print(f"A ring AllReduce of 4 MiB on {len(hosts):,} hosts, {side} leaves and {side} spines")
    topology = {"leaves": side, "spines": side, "hosts_per_leaf": side}
    job = {"kind": "collective", "hosts": hosts, "size": "4MiB"}
    measured = lab({"topology": topology, "jobs": {"sync": job}})
    show("bring-up", [measured.run.setup_wall_seconds])
    show("traffic", [measured.run.wall_seconds])
    show("memory", [measured.memory / 2**30], "{:.2f} GiB")
    return [measured]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--simulator",
        metavar="COMMAND",
        help=f"runs the permutation in HPCC's simulator; timed from its line {SIMULATOR_STARTS!r}",
    )
    parser.add_argument("--large", action="store_true", help="try 1,024 hosts too")
    options = parser.parse_args()
    every = [*side_by_side(options.simulator), *commands(), *ten_times_the_bytes(), *ring(16)]
    every += ring(32) if options.large else []
    print("Every run above")
    pairs = (pair for each in every for pair in zip(each.runs, each.predicted, strict=True))
    show("wall time, over the plan's", [run.wall_seconds / plan for run, plan in pairs], "{:.2f}")


if __name__ == "__main__":
    main()
