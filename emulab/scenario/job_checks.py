"""Checks of a job against the jobs and the storage that it names."""

from collections.abc import Iterator, Sequence

from emulab.errors import suggest
from emulab.scenario.jobs import AttachedJob, SteppedJob, StorageJob
from emulab.scenario.messages import Problem
from emulab.scenario.schema import Scenario
from emulab.scenario.storage_jobs import BenchJob, CheckpointJob, FailureJob
from emulab.scenario.training_jobs import TrainingJob

_Fault = tuple[str, str]  # a key of the job, and the cause


def attached_to(scenario: Scenario, parent: str) -> dict[str, AttachedJob]:
    attached = {name: job for name, job in scenario.jobs.items() if isinstance(job, AttachedJob)}
    return {name: job for name, job in attached.items() if job.of == parent}


def check_job(scenario: Scenario, name: str) -> Iterator[Problem]:
    for key, cause in _faults(scenario, name):
        yield Problem(("jobs", name, key), cause)


def _faults(scenario: Scenario, name: str) -> Iterator[_Fault]:
    job = scenario.jobs[name]
    if isinstance(job, BenchJob):
        yield from _storage(scenario, job, job.hosts, name)
    if not isinstance(job, AttachedJob) or (parent := scenario.jobs.get(job.of)) is None:
        return  # a parent that is missing has faults of its own
    if not isinstance(parent, SteppedJob):
        yield "of", f"{job.of} is a {parent.kind} job; name a training, replay or collective job"
        return
    others = [each for own, each in attached_to(scenario, job.of).items() if own != name]
    if isinstance(job, FailureJob):
        yield from _failure(job, parent, others)
        return
    spares = [host for each in others if isinstance(each, FailureJob) for host in each.spares or ()]
    yield from _storage(scenario, job, parent.hosts, job.of, spares)
    if isinstance(job, CheckpointJob):
        if not (job.size_per_rank or (isinstance(parent, TrainingJob) and parent.model)):
            yield "size_per_rank", f"is missing, and {job.of} has no model to tell it from"
        if job.horizon and any(isinstance(each, CheckpointJob | FailureJob) for each in others):
            yield (
                "horizon",
                f"needs quiet steps, so {job.of} can have no other checkpoint or failure",
            )


def _storage(
    scenario: Scenario, job: StorageJob, ranks: list[str], owner: str, spares: Sequence[str] = ()
) -> Iterator[_Fault]:
    if job.storage is not None and job.storage not in scenario.storage:
        yield (
            "storage",
            f"there is no storage {job.storage}; {suggest(job.storage, scenario.storage)}",
        )
        return
    key = "targets" if job.targets else "storage"
    servers = job.targets or scenario.storage[job.storage or ""].hosts
    taken = {*ranks, *spares}
    if both := [host for host in servers if host in taken]:
        yield key, f"{both[0]} is a rank of {owner}; a target must be a host of its own"
    elif job.targets and len(servers) > len(ranks):
        yield (
            key,
            f"each rank writes to one target, so {len(ranks)} ranks cannot use {len(servers)}",
        )


def _failure(job: FailureJob, parent: SteppedJob, others: list[AttachedJob]) -> Iterator[_Fault]:
    if not isinstance(parent, TrainingJob):
        yield "of", f"{job.of} is a {parent.kind} job; only a training job can recover"
    elif job.host not in parent.hosts:
        yield "host", f"{job.host} is not a rank of {job.of}"
    elif job.at_step >= parent.steps:
        yield "at_step", f"{job.of} has ended by then; it has {parent.steps} steps"
    elif taken := [host for host in job.spares or () if host in parent.hosts]:
        yield "spares", f"{taken[0]} is a rank of {job.of} already"
    elif any(isinstance(each, FailureJob) for each in others):
        yield "of", f"{job.of} has another failure; a job can have one"
    elif sum(isinstance(each, CheckpointJob) for each in others) > 1:
        yield "of", f"{job.of} has several checkpoint jobs, so it is unclear which to restore"
