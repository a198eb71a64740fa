import json
import subprocess
import sys
from pathlib import Path

from emulab.engine.executor import Executor
from emulab.engine.observation import Observation
from emulab.engine.timeline import Timeline
from emulab.model.plan import make_plans
from emulab.results.summarise import summarise

CHECKOUT = Path(__file__).resolve().parent.parent
EMULAB = [sys.executable, "-B", "-m", "emulab"]


def emulab(*arguments, before=(), **options):
    command = [*before, *EMULAB, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)


def plan_of(path, *settings):
    (plan,) = make_plans(str(path), settings)
    return plan


def flows(*pairs, size="10MB", **job):
    """A flows job from pairs of host numbers, each with optional further keys."""
    listed = [
        {"src": f"h{src}", "dst": f"h{dst}", "size": size, **(more[0] if more else {})}
        for src, dst, *more in pairs
    ]
    return {"kind": "flows", "flows": listed, **job}


def runs_in(folder):
    return {run["variant"]: run for run in json.loads((folder / "result.json").read_text())["runs"]}


def kernel(name, start, duration, **args):
    return {"ph": "X", "cat": "kernel", "name": name, "ts": start, "dur": duration, "args": args}


def nccl(op, start, duration, floats, **more):
    args = {"Collective name": op, "In msg nelems": floats, "Out msg nelems": floats}
    return kernel(
        "ncclKernel", start, duration, **args | {"dtype": "Float", "Group size": 2} | more
    )


def step(number, start, duration):
    name = f"ProfilerStep#{number}"
    return {"ph": "X", "cat": "user_annotation", "name": name, "ts": start, "dur": duration}


def write_trace(path, *events, ranks=2):
    info = {"rank": 0, "world_size": ranks}
    path.write_text(json.dumps({"distributedInfo": info, "traceEvents": events}))
    return path


def play(path, *settings, byte_seconds=1e-9):
    """Run the jobs on a network in which each send takes a nanosecond for each byte."""
    plan, timeline = plan_of(path, *settings), Timeline()

    def send(op, now, delivered):
        timeline.at(now + op.size * byte_seconds, delivered)

    executor = Executor(plan.jobs, timeline, send, lambda *_: None)
    for job in plan.jobs:
        if not job.trigger:
            executor.start(job)
    while not executor.finished:
        timeline.fire()
    return summarise(plan, Observation("complete", 1, jobs=executor.records))


def hosts(count, first=0):
    return [f"h{n}" for n in range(first, first + count)]
