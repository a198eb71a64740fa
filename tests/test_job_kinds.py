"""A kind of job is its class, its builder and its metrics, and nothing else."""

import copy
from typing import Annotated, Literal

import pytest
from helpers import plan_of, play
from pydantic import Field

from emulab.model.workload.build import build_job
from emulab.model.workload.graph import Graph, Job
from emulab.quantities import Bytes
from emulab.results.jobs import job_metrics
from emulab.results.metrics import jitter
from emulab.results.report.panels import Panels
from emulab.results.report.summary import sections
from emulab.scenario import jobs
from emulab.scenario.job_base import JobBase, Ranks, Rounds
from emulab.scenario.schema import Scenario
from emulab.scenario.traits import Traits
from emulab.tools.advise.scores import TIME, score


class RelayJob(JobBase):
    """Each host passes a message on to the next."""

    traits = Traits("lap", plot="bars", times_rounds=True, is_transfer=True)

    kind: Literal["relay"]
    hosts: Ranks
    size: Bytes
    laps: Rounds = 1


@build_job.register
def _build(job: RelayJob, name, builder):
    graph, after = Graph(), []
    for src, dst in zip(job.hosts, job.hosts[1:], strict=False):
        after = [graph.send(builder.connect(name, src, dst), job.size, after)]
    return Job(name, job.kind, tuple(job.hosts), (graph,), job.laps)


@job_metrics.register
def _measure(own: RelayJob, run):
    return {"time_us": run.times_us, "jitter": jitter(run.times_us), "hops": len(own.hosts) - 1}


class ForgottenJob(JobBase):
    traits = Traits()

    kind: Literal["forgotten"]


@pytest.fixture
def scenario_with(tmp_path):
    """Does what naming the two classes in the union of scenario/jobs.py would."""
    field = copy.copy(Scenario.model_fields["jobs"])
    kinds = Annotated[jobs.AnyJob | RelayJob | ForgottenJob, Field(discriminator="kind")]
    field.annotation = dict[str, kinds]

    def write(job):
        path = tmp_path / "toy.yaml"
        topology = "{leaves: 2, spines: 1, hosts_per_leaf: 2}"
        path.write_text(f"topology: {topology}\njobs:\n  toy: {job}")
        return path

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(jobs.KINDS, "relay", RelayJob)
        patch.setitem(Scenario.model_fields, "jobs", field)
        Scenario.model_rebuild(force=True)
        yield write
    Scenario.model_rebuild(force=True)


def test_a_new_kind_is_planned_played_tabled_plotted_and_scored(scenario_with):
    path = scenario_with("{kind: relay, hosts: h0-h3, size: 1MB, laps: 2}")
    run, plan = play(path), plan_of(path)
    assert plan.bounds["toy"].bytes == 6_000_000
    assert (run.jobs["toy"].time_us, run.jobs["toy"].hops) == ([3000, 3000], 3)
    table = sections([run])[0]
    assert table.title == "toy (relay)"
    assert dict(table.rows)["median lap"][0].value == "3,000 us"
    assert next(Panels([run]).rows()).label.startswith("lap time")
    assert score(plan, run).metrics[TIME].value == 3000


def test_a_kind_without_a_builder_fails_by_name(scenario_with):
    with pytest.raises(NotImplementedError, match="ForgottenJob has no builder"):
        plan_of(scenario_with("{kind: forgotten}"))


@pytest.mark.parametrize("kind", jobs.KINDS)
def test_each_kind_has_traits_a_builder_and_metrics(kind):
    spec = jobs.KINDS[kind]
    assert "traits" in vars(spec)
    for function in (build_job, job_metrics):
        assert function.dispatch(spec) is not function.dispatch(object)
