"""Remedies for jobs that get in each other's way: classes, weights and networks."""

import itertools
from collections.abc import Collection, Iterator
from typing import Any

from emulab.scenario.document import Key
from emulab.scenario.fields import NVLINK
from emulab.tools.advise.design import Changes, Remedy
from emulab.tools.advise.symptoms import Symptoms

_MAX_WEIGHT, _MIN_WEIGHT = 90, 10


def unused_name(name: str, taken: Collection[str]) -> str:
    names = itertools.chain([name], (f"{name}{number}" for number in itertools.count(2)))
    return next(each for each in names if each not in taken)


def bystanders(symptoms: Symptoms) -> list[str]:
    """Return the rivals that can leave the main network without losing NVLink."""
    specs = symptoms.scenario.jobs
    inside = {each.job for each in symptoms.plan.connections if each.network == NVLINK}
    return [job for job in symptoms.rivals if job not in inside or specs[job].traits.is_storage]


def spare_network(symptoms: Symptoms) -> Iterator[Remedy]:
    scenario, jobs = symptoms.scenario, bystanders(symptoms)
    busy = symptoms.carriers(symptoms.favoured)
    for name in scenario.topologies if jobs else ():
        if name not in busy:
            changes: Changes = {("jobs", job, "network"): name for job in jobs}
            yield Remedy(
                f"to-{name}", "fabric", f"{', '.join(jobs)} on the network {name}", changes
            )


def _move(symptoms: Symptoms) -> tuple[list[str], str, dict[Key, Any]]:
    """Return the rivals that share a favoured job's class, a class for them, and the changes."""
    scenario, own = symptoms.scenario, symptoms.classes(symptoms.favoured)
    jobs = [job for job in symptoms.rivals if scenario.traffic_jobs[job].traffic_class in own]
    changes: dict[Key, Any] = {}
    name = "storage"
    if name in own or not any(scenario.jobs[job].traits.is_storage for job in jobs):
        name, classes = unused_name("bulk", scenario.classes), scenario.classes.values()
        dscps = [n for n in (18, 10, *range(64)) if all(n != c.dscp for c in classes)]
        queues = [n for n in (2, 1, 5, 7, 0, 3, 4, 6) if all(n != c.pfc_priority for c in classes)]
        if not jobs or not queues:
            return [], "", {}
        # As its jobs had it before, so that only the queue is new.
        like = scenario.classes[scenario.traffic_jobs[jobs[0]].traffic_class]
        keys = like.model_dump(mode="json", exclude_none=True, exclude={"congestion_control"})
        keys |= {"dscp": dscps[0], "pfc_priority": queues[0], "weight": like.weight}
        if like.congestion_control:
            keys["congestion_control"] = like.congestion_control.model_dump(mode="json")
        if like.ecn:
            keys["ecn"] = {key: each for key, each in keys["ecn"].items() if each != "auto"}
        changes["classes", name] = {key: each for key, each in keys.items() if key != "strict"}
    return jobs, name, changes | {("jobs", job, "class"): name for job in jobs}


def separation(symptoms: Symptoms) -> Iterator[Remedy]:
    jobs, name, changes = _move(symptoms)
    if jobs:
        yield Remedy("own-class", "classes", f"{', '.join(jobs)} in the class {name}", changes)


def weights(symptoms: Symptoms) -> Iterator[Remedy]:
    """Each also parts the jobs, if they share a class."""
    classes, own = symptoms.scenario.classes, symptoms.classes(symptoms.favoured)
    jobs, moved_to, move = _move(symptoms)
    staying = symptoms.classes([job for job in symptoms.rivals if job not in jobs])
    others = [name for name in staying if name not in own]
    if jobs and moved_to not in others:
        others.append(moved_to)
    if not others:
        return
    parted = f"{', '.join(jobs)} in the class {moved_to}, and " if jobs else ""

    def weigh(wanted: dict[str, int]) -> dict[Key, Any]:
        changes: dict[Key, Any] = {}
        for name, weight in wanted.items():
            if name in classes and classes[name].strict:
                changes["classes", name, "strict"] = False
            elif name in classes and classes[name].weight == weight:
                continue
            changes["classes", name, "weight"] = weight
        return changes

    def split(name: str, ours: int, theirs: int) -> Iterator[Remedy]:
        if changes := weigh(dict.fromkeys(own, ours) | dict.fromkeys(others, theirs)):
            what = f"weights of {ours} for {', '.join(own)} and {theirs} for {', '.join(others)}"
            yield Remedy(name, "weights", parted + what, move | changes)

    strict_rivals = [name for name in others if name in classes and classes[name].strict]
    if strict_rivals or not all(classes[name].strict for name in own):
        yield from split("weights", _MAX_WEIGHT, _MIN_WEIGHT)
        first = weigh(dict.fromkeys(strict_rivals, _MIN_WEIGHT))
        for name in own:
            first |= {("classes", name, "weight"): None, ("classes", name, "strict"): True}
        what = f"strict priority for {', '.join(own)}"
        yield Remedy("strict", "weights", parted + what, move | first)
    if any(map(symptoms.stalls, symptoms.rivals)):  # then the GPUs wait for the rival too
        yield from split("even-weights", 50, 50)
