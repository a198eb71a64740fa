"""A stand-in for the lab, whose network behaves as a test says, and whose clock is a counter."""

from emulab.engine.executor import Executor
from emulab.engine.observation import Observation
from emulab.engine.timeline import Timeline
from emulab.model import delay
from emulab.results.format import Queue
from emulab.results.summarise import summarise
from emulab.tools.advise.consultation import prepare
from emulab.tools.advise.evaluator import Evaluator
from emulab.tools.advise.record import record
from emulab.tools.advise.search import search

TRAIN = {
    "kind": "training",
    "hosts": ["h0", "h4"],
    "steps": 8,
    "compute": "100us",
    "gradients": "1MB",
}
SAVE = {
    "kind": "checkpoint",
    "of": "train",
    "targets": ["h7", "h3"],
    "size_per_rank": "1MB",
    "at_step": 2,
    "class": "rdma",
}
SHARED = {"train": TRAIN, "save": SAVE}


def queue(node="leaf0", toward="spine0", traffic_class="rdma", **counts):
    quiet = dict.fromkeys(("ecn_marks", "drops", "pfc_pauses", "paused_us"), 0)
    keys = {"queue": 3, "sent_packets": 1, "sent_bytes": 1, "peak_bytes": 10**6} | quiet | counts
    return Queue(node=node, toward=toward, traffic_class=traffic_class, **keys)


def pretend(plan, slowdown=lambda plan, job: 1, queues=(), **totals):
    """Return a run in which each send takes `slowdown` times as long as it would alone."""
    timeline = Timeline()

    def send(op, now, delivered):
        own = plan.connections[op.connection]
        alone = delay.alone(plan.paths[own.id], op.size, own.payload, own.transport)
        timeline.at(now + alone * slowdown(plan, own.job), delivered)

    executor = Executor(plan.jobs, timeline, send, lambda *_: None)
    for job in plan.jobs:
        if not job.trigger:
            executor.start(job)
    while not executor.finished:
        timeline.fire()
    run = summarise(plan, Observation("complete", 1, jobs=executor.records))
    run.queues, run.totals = list(queues), run.totals.model_copy(update=totals)
    return run


def searched(path, slowdown, budget=1000, amend=lambda run: None, most_slowdown="2"):
    """Return the findings, their record and the runs of a search whose runs take a second each."""
    found, *_ = prepare(path, [], [], "1h", most_slowdown)
    runs = []

    def run(plans, until):
        (plan,) = plans
        runs.append(pretend(plan, slowdown))
        amend(runs[-1])
        return runs[-1:]

    search(Evaluator(found, run, budget, clock=lambda: float(len(runs)), purpose="plan"))
    return found, record(found, "test", len(runs), budget), runs
