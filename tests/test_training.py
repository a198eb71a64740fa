"""Training from a model's shape, played without a lab."""

import json
from collections import Counter

import pytest
import yaml
from helpers import emulab, hosts, plan_of, play

from emulab.errors import BadInput
from emulab.scenario.models import MODELS

TOPOLOGY = {"leaves": 2, "spines": 2, "hosts_per_leaf": 10, "gpus_per_server": 2}
MODEL = {"parameters": "100M", "layers": 8, "hidden": 1000, "sequence": 500}
EXPERTS = MODEL | {"experts": 4, "top_k": 2, "active_parameters": "70M"}
ACTIVATIONS = 500 * 1000 * 2
FORWARD_FLOPS = 500 * (2e8 + 4 * 8 * 1000 * 500)  # of one sequence


@pytest.fixture
def training(scenario_file):
    def write(ranks=8, more=None, **keys):
        job = {"kind": "training", "hosts": hosts(ranks), "steps": 2, "model": MODEL, "batch": 16}
        return scenario_file(topology=TOPOLOGY, jobs={"train": job | keys} | (more or {}))

    return write


def traffic(path):
    """Return a step's bytes by what they are for, and the pairs of hosts of each."""
    plan, sizes, pairs = plan_of(path), Counter(), {}
    for op in plan.jobs[0].graphs[0].ops:
        if op.connection is not None:
            sizes[op.part] += op.size
            own = plan.connections[op.connection]
            pairs.setdefault(op.part, set()).add((int(own.src[1:]), int(own.dst[1:])))
    return sizes, pairs


def test_each_parallelism_moves_its_textbook_bytes(training):
    sizes, _ = traffic(training(parallel={"tensor": 2, "pipeline": 2}))
    assert sizes == pytest.approx(
        {
            "tensor": 16 * 8 * 4 * 2 * ACTIVATIONS,  # sequences x layers x AllReduces x 2(t - 1)
            "pipeline": 16 * 2 * ACTIVATIONS,
            "data": 2 * 1e8 * 2,  # 2(d - 1) x the gradients
        },
        rel=1e-6,
    )


@pytest.mark.parametrize(
    ("sharding", "copies"), [("none", 2), ("optimizer", 2), ("gradients", 3), ("parameters", 6)]
)
def test_sharding_gathers_and_scatters_for_each_of_two_micro_batches(training, sharding, copies):
    sizes, _ = traffic(training(sharding=sharding))
    assert sizes == pytest.approx({"data": copies * 7 * 2e8}, rel=1e-6)


def test_experts_exchange_tokens_and_reduce_among_those_that_hold_the_same(training):
    sizes, pairs = traffic(training(model=EXPERTS, parallel={"expert": 4}))
    assert sizes["expert"] == 16 * 8 * 4 * 2 * ACTIVATIONS * 3 / 4
    assert sizes["data"] == pytest.approx(2 * 7 * 40e6 * 2 + 2 * 1 * 60e6 * 2, rel=1e-6)
    assert all(src // 4 == dst // 4 for src, dst in pairs["expert"])


def test_the_order_places_the_ranks(training):
    parallel = {"tensor": 2, "pipeline": 2}
    _, usual = traffic(training(parallel=parallel))
    _, turned = traffic(training(parallel=parallel | {"order": ["pipeline", "data", "tensor"]}))
    distances = [{p: {abs(a - b) for a, b in own[p]} for p in own} for own in (usual, turned)]
    assert distances == [
        {"tensor": {1}, "data": {2}, "pipeline": {4}},
        {"tensor": {4}, "data": {2}, "pipeline": {1}},
    ]


@pytest.mark.parametrize(("stages", "batch"), [(2, 1), (4, 2), (4, 16), (8, 24)])
def test_the_bubble_is_the_stages_less_one_over_the_micro_batches(training, stages, batch):
    path = training(stages, batch=batch, parallel={"pipeline": stages})
    went = play(path, byte_seconds=0).jobs["train"].time_went_us
    assert went["bubble"] / went["compute"] == pytest.approx((stages - 1) / batch, rel=1e-4)


def test_mfu_is_the_models_arithmetic_over_the_peak_and_leaves_recomputation_out(training):
    gpu = {"tflops": 100, "memory": "80GB", "efficiency": "40%"}
    plain, again = (
        play(training(gpu=gpu, recompute=flag), byte_seconds=0).jobs["train"]
        for flag in (False, True)
    )
    assert plain.step_us[0] == pytest.approx(2 * 3 * FORWARD_FLOPS / 40e12 * 1e6)
    assert (plain.mfu, again.mfu, again.gpu_busy) == (0.4, 0.3, 1)


def test_one_straggler_holds_up_every_rank(training):
    job = play(training(stragglers={"h3": 1.5}), byte_seconds=0).jobs["train"]
    assert job.gpu_busy == pytest.approx(1 / 1.5, abs=1e-4)
    assert job.time_went_us["stragglers"] == pytest.approx(job.time_went_us["compute"] / 2)
    assert "bubble" not in job.time_went_us


@pytest.mark.parametrize(
    "keys",
    [
        {"parallel": {"tensor": 2, "pipeline": 2}, "stragglers": {"h5": 2}},
        {"parallel": {"pipeline": 2, "expert": 2}, "model": EXPERTS, "sharding": "optimizer"},
        {"parallel": {"tensor": 2}, "sharding": "parameters", "recompute": True},
    ],
)
def test_the_parts_of_each_step_add_up_to_its_time(training, keys):
    save = {"kind": "checkpoint", "of": "train", "targets": ["h19"], "at_step": 1, "mode": "staged"}
    feed = {"kind": "loader", "of": "train", "targets": ["h18"], "size_per_rank": "1MB"}
    job = play(training(more={"save": save, "feed": feed}, **keys)).jobs["train"]
    assert [sum(step) for step in zip(*job.step_parts_us.values(), strict=True)] == pytest.approx(
        job.step_us, rel=1e-6
    )
    assert {"compute", "communication", "data", "checkpoint"} <= job.time_went_us.keys()
    assert sum(job.exposed_us.values()) == pytest.approx(job.time_went_us["communication"])


@pytest.mark.parametrize("sharding", ["none", "parameters"])
def test_a_scale_shrinks_bytes_and_compute_alike_and_drops_operations_first(training, sharding):
    save = {"kind": "checkpoint", "of": "train", "targets": ["h19"], "at_step": 1}
    path = training(parallel={"tensor": 2}, sharding=sharding, batch=64, more={"save": save})
    full, small = (plan_of(path, f"jobs.train.scale={scale}").jobs for scale in (1, "1/100"))
    for whole, part in zip(full, small, strict=True):
        assert part.graphs[0].bytes == pytest.approx(whole.graphs[0].bytes / 100, rel=1e-4)
        assert part.graphs[0].compute_seconds == pytest.approx(
            whole.graphs[0].compute_seconds / 100
        )
    assert len(small[0].graphs[0].ops) < len(full[0].graphs[0].ops) / 4
    assert full[1].graphs[0].bytes == 14e8


@pytest.mark.parametrize(
    ("settings", "warnings"),
    [
        (["jobs.train.scale=1/4"], []),
        (["jobs.train.scale=1/200"], ["fit in its buffer"]),
        (["jobs.train.scale=1/200", "switch.buffer=2MB"], ["bandwidth-delay product"]),
        (["jobs.train.scale=1/4", "topology.link.delay=50us", "switch.buffer=64MB"], ["delays"]),
        (["jobs.train.scale=1/4", "classes.rdma.pfc=false"], ["one timeout of 67 ms"]),
        (["classes.rdma.pfc=false"], []),
    ],
)
def test_the_plan_warns_where_a_scale_changes_the_behaviour(training, settings, warnings):
    notes = " ".join(plan_of(training(), *settings).notes)
    assert all(warning in notes for warning in warnings)
    assert bool(notes) == bool(warnings)


def test_plan_proposes_the_largest_scale_that_fits_a_budget(training):
    path = training(model="gpt3-1.3b")
    proposed = json.loads(emulab("plan", path, "--budget", "20s", "--json").stdout)["proposal"]
    fitting, larger = (
        plan_of(path, f"jobs.train.scale={proposed['scale'] * times}") for times in (1, 2.5)
    )
    assert fitting.wall_seconds <= 20 < larger.wall_seconds


@pytest.mark.parametrize("name", MODELS)
def test_a_presets_parameters_fit_its_shape(training, name):
    path = training(
        2, model=name, scale=1e-6, gpu={"preset": "h100", "memory": "10TB"}, sharding="parameters"
    )
    model = plan_of(path).scenario.jobs["train"].model
    # A dense layer has about 12 h^2, and each expert that a token meets has 8 h^2 of those.
    dense = (4 + 8 * model.top_k) * model.layers * model.hidden**2
    assert (model.active_parameters or model.parameters) == pytest.approx(dense, rel=0.25)


def test_the_effective_settings_load_as_the_same_scenario(training, scenario_file):
    first = plan_of(training(model="GPT3-1.3B", gpu="a100", scale="1/300", hosts="h0-h7")).scenario
    again = plan_of(scenario_file(yaml.safe_dump(first.settings()))).scenario
    assert again.jobs == first.jobs
    assert (first.jobs["train"].gpu.tflops, first.jobs["train"].hosts) == (312, hosts(8))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"model": "gpt3-175b"}, "a GPU would need 2.88 TB .*optimizer state 2.1 TB"),
        ({"model": "gpt3-17b"}, "did you mean gpt3-175b"),
        ({"parallel": {"tensor": 3}}, "does not divide its 8 hosts"),
        ({"parallel": {"tensor": 2, "data": 2}}, "does not make its 8 hosts"),
        ({"parallel": {"expert": 2}}, "must divide both the model's experts"),
        ({"batch": 12}, "multiple of 8"),
        ({"compute": "1ms"}, "compute follows from the model"),
        ({"model": None, "compute": "1ms", "gradients": "1MB"}, "batch needs a model"),
        ({"gpu": "a100", "precision": "fp8"}, "no GPU with fp8 named a100"),
        ({"sharding": "optimizer", "algorithm": "tree"}, "this job has none"),
        ({"parallel": {"pipeline": 8}, "sharding": "optimizer"}, "there is only one"),
        ({"stragglers": {"h9": 2}}, "h9 is not among its hosts"),
        ({"scale": 100}, "write 1/100"),
        ({"scale": "1/0"}, "must be from"),
        ({"hosts": ["h7-h0"]}, "must count upward"),
        ({"batch": 8_000_000, "parallel": {"tensor": 2}}, "set a smaller scale"),
    ],
)
def test_a_job_that_cannot_be_is_refused(training, keys, cause):
    with pytest.raises(BadInput, match=cause):
        plan_of(training(**keys))
