import dataclasses
import json
import os
import threading
from pathlib import Path

import pytest
from helpers import CHECKOUT
from sweep_helpers import refusal, rows_of
from typer.testing import CliRunner

from emulab.cli.main import app
from emulab.cli.sweeping import exit_status
from emulab.engine import base
from emulab.engine.mininet import shares
from emulab.engine.session import Session
from emulab.errors import BadInput
from emulab.results.folder import load_result
from emulab.results.summarise import new_result
from emulab.tools.sweep import curves, digests, drawing
from emulab.tools.sweep.axes import read_axes
from emulab.tools.sweep.grid import make_grid
from emulab.tools.sweep.local import ThisMachine
from emulab.tools.sweep.page import render_page
from emulab.tools.sweep.point import Order, Outcome, execute, failure, plan_again
from emulab.tools.sweep.store import Row, Store
from emulab.tools.sweep.table import as_csv

SIZE = "jobs.one.flows.0.size"
MANY = ",".join(map(str, range(101)))
STORED = load_result(CHECKOUT / "tests/data/result-format-1.json").runs[0]


def grid_of(path, *vary, settings=(), variants=()):
    return make_grid(path, read_axes(vary, settings), settings, variants)


def outcome(point, drops=0, status="complete", verdict="valid"):
    """A stored run, dressed as this point's."""
    run = STORED.model_copy(deep=True)
    run.variant, run.seed, run.scenario = point.variant, point.seed, point.settings
    run.status, run.fidelity.verdict, run.totals.drops = status, verdict, drops
    return Outcome(new_result([run]).model_dump_json(exclude_unset=True))


@pytest.mark.parametrize(
    ("text", "values", "quantities"),
    [
        ("1MB,2MiB, 512", ("1MB", "2MiB", "512"), ("bytes", [1e6, 2**21, 512])),
        ("100Gbps,25GB/s", ("100Gbps", "25GB/s"), ("Gbps", [100, 200])),
        ("10us,1ms", ("10us", "1ms"), ("us", [10, 1000])),
        ("0,0.1%,1e-2", ("0", "0.1%", "1e-2"), ("number", [0, 0.001, 0.01])),
        ("[h0,h1],[h0,h2]", ("[h0,h1]", "[h0,h2]"), None),
        ("false,{kmin: 1kB, kmax: 2kB},'a,b'", ("false", "{kmin: 1kB, kmax: 2kB}", "'a,b'"), None),
    ],
)
def test_values_split_at_their_own_commas_and_read_as_quantities(text, values, quantities):
    (axis,) = read_axes([f"key={text}"], [])
    assert (axis.values, axis.quantities) == (values, quantities)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--vary", SIZE], "write KEY=V1,V2"),
        (["--vary", f"{SIZE}=[1MB"], "not valid YAML"),
        (["--vary", f"{SIZE}=1,2,4MB"], "2,4MB is ambiguous"),
        (["--vary", f"{SIZE}=1,000"], "1,000 is ambiguous"),
        (["--vary", f"{SIZE}=1MB,1MB"], "1MB is listed twice"),
        (["--vary", f"{SIZE}=1MB,1000kB"], "1MB and 1000kB give the same scenario"),
        (["--vary", "engine=sim,mininet"], "use --engine"),
        (["--vary", "seed=1,2"], "use --seed and --seeds"),
        (["--vary", f"{SIZE}=1MB", "--set", f"{SIZE}=2MB"], "would undo --set"),
        (["--vary", "nic.payload=512", "--vary", "nic={}"], "would undo --vary nic.payload"),
        (["--vary", "swich.buffer=1MB,2MB"], "did you mean switch?"),
        (["--vary", f"a={MANY}", "--vary", f"b={MANY}"], "the limit is 10,000"),
        (["--labs", 100_000], "would starve each other"),
        (["--retry"], "--retry needs the --out of a sweep"),
        (["--tls-cert", "mine.pem"], "--tls-cert is for --scheduler"),
    ],
)
def test_bad_input_starts_nothing(scenario_file, tmp_path, arguments, words):
    assert words in refusal(scenario_file(), "--out", tmp_path / "out", *arguments)
    assert not (tmp_path / "out").exists()


def test_every_point_is_checked_and_a_fault_is_named_once_with_its_values(scenario_file):
    vary = ["nic.payload=1024,5", "topology.hosts_per_leaf=4,2", f"{SIZE}=1MB,2MB"]
    with pytest.raises(BadInput) as raised:
        grid_of(scenario_file(), *vary)
    payload, host = raised.value.problems[::-1]
    assert payload.startswith("--vary: nic.payload")
    assert payload.endswith("(at nic.payload=5)")
    assert "there is no host h4" in host
    assert host.endswith("(at topology.hosts_per_leaf=2)")


def test_a_grid_has_each_combination_once_with_its_settings(scenario_file):
    path = scenario_file(variants={"a": {}, "b": {"classes.rdma.pfc": False}})
    grid = grid_of(path, f"{SIZE}=1MB,2MB", "nic.payload=512,1024", settings=["seeds=3"])
    assert len({str(point) for point in grid.points}) == len(grid.points) == 24
    for point in grid.points:
        settings = point.settings
        assert settings["jobs"]["one"]["flows"][0]["size"] == point.values[SIZE]
        assert (
            settings["nic"]["payload"]
            == {"512": "512B", "1024": "1KiB"}[point.values["nic.payload"]]
        )
        assert settings["classes"]["rdma"]["pfc"] == (point.variant == "a")
        assert settings["seed"] == point.seed


def test_a_point_does_not_need_its_scenarios_file(scenario_file):
    path = scenario_file(variants={"mine": {}})
    (point,) = grid_of(path, f"{SIZE}=3MB").points
    Path(path).unlink()
    plan = plan_again(point)
    assert (plan.variant, plan.bounds["one"].bytes) == ("mine", 3_000_000)


def test_a_resumed_folder_lacks_only_what_was_not_kept_whole(scenario_file, tmp_path):
    grid, out = grid_of(scenario_file(), f"{SIZE}=1MB,2MB,3MB,4MB,5MB"), tmp_path / "out"
    out.mkdir()
    store, (kept, failed, cut, foreign, _) = Store(out, grid), grid.points
    store.keep(kept, outcome(kept))
    store.keep(failed, failure(failed, "no luck"))
    store.keep(cut, outcome(cut))
    store.keep(foreign, outcome(kept))
    os.truncate(out / "points/0003/result.json", 100)

    store = Store(out, grid)
    assert [row.status for row in store.rows.values()] == ["complete", "failed", *["pending"] * 3]
    assert [row.point for row in store.rows.values() if row.is_worth_retrying] == [failed]
    store.keep(failed, outcome(failed))
    assert load_result(out / "points/0002/result.json").runs[0].status == "complete"
    earlier = CliRunner().invoke(app, ["report", str(out / "points/0002.earlier-1")])
    assert earlier.exit_code == 0
    assert "no luck" in earlier.stdout


def test_a_folder_of_another_sweep_is_refused(scenario_file, tmp_path):
    (app_file := tmp_path / "app.py").write_text("# one")
    keys, out = {"controller": {"apps": ["routing", "app.py"]}}, tmp_path / "out"
    path, vary = scenario_file(**keys), f"{SIZE}=1MB,2MB"
    assert "not empty, and holds no sweep" in refusal(path, "--out", tmp_path)
    out.mkdir()
    Store(out, grid_of(path, vary))
    before = (out / "sweep.json").read_bytes()

    Store(out, grid_of(scenario_file(description="new", switch={"buffer": "32MiB"}, **keys), vary))
    same = [path, "--out", out, "--vary", vary]
    assert "began with vary" in refusal(path, "--out", out, "--vary", f"{SIZE}=1MB,3MB")
    assert "began with seeds [1]" in refusal(*same, "--seeds", 2)
    assert "the scenario or --set has changed" in refusal(*same, "--set", "nic.payload=512")
    assert 'began with engine "sim"' in refusal(*same, "--engine", "mininet")
    assert Store(out, dataclasses.replace(grid_of(path, vary), code="0.0.1")).other_code
    app_file.write_text("# two")
    assert "app.py differs" in refusal(*same)
    assert (out / "sweep.json").read_bytes() == before
    (out / "sweep.json").write_text(json.dumps({"format": 2}))
    assert "has format 2" in refusal(*same)


def test_a_point_whose_app_has_changed_fails_and_starts_no_lab(scenario_file, tmp_path):
    (tmp_path / "app.py").write_text("# one")
    grid = grid_of(scenario_file(controller={"apps": ["app.py"]}))
    (tmp_path / "app.py").write_text("# two")
    with Session("sim") as session:
        done = execute(Order(grid.points[0], grid.files, grid.code), session)
    (run,) = json.loads(done.result)["runs"]
    assert run["status"] == "failed"
    assert run["messages"] == [f"since the sweep began, {tmp_path}/app.py differs"]


def test_a_ranks_trace_brings_the_other_ranks(tmp_path):
    for name in ("job.0.et", "job.1.et.gz", "other.0.et"):
        (tmp_path / name).write_text(name)
    found = digests.of_files([str(tmp_path / "job.0.et")])
    assert [Path(name).name for name in found] == ["job.0.et", "job.1.et.gz"]


@pytest.fixture
def mixed(scenario_file, tmp_path):
    """Three seeds at three rates: all sound, one sound, and none."""
    path = scenario_file(name="<b>x", variants={"=1+1": {}})
    grid = grid_of(path, "topology.link.rate=10Gbps,100Gbps,1Tbps", settings=["seeds=3"])
    (tmp_path / "out").mkdir()
    store = Store(tmp_path / "out", grid)
    fates = [
        *({"drops": 10}, {"drops": 7}, {"drops": 999, "verdict": "invalid"}),
        *({"drops": 60}, {"drops": 999, "status": "stalled"}, {"drops": 999, "status": "failed"}),
        {"drops": 20},
    ]
    for point, fate in zip(grid.points, fates, strict=False):
        store.keep(point, outcome(point, **fate))
    return grid, list(store.rows.values())


def test_the_table_has_figures_only_for_sound_points_and_no_formula(mixed):
    grid, rows = mixed
    table = rows_of(as_csv(grid.axes, rows))
    assert [row["totals.drops"] for row in table] == ["10", "7", "", "60", "", "", "20", "", ""]
    standing = [(row["status"], row["verdict"]) for row in table]
    assert standing[2::2] == [
        ("complete", "invalid"),
        ("stalled", "valid"),
        ("complete", "valid"),
        ("pending", ""),
    ]
    assert [float(row["vary.topology.link.rate.Gbps"]) for row in table[:3]] == [10, 100, 1000]
    assert {row["variant"] for row in table} == {"'=1+1"}
    assert [exit_status(rows[:n], False) for n in (2, 3, 5)] == [0, 3, 1]
    assert exit_status([rows[0], rows[-1]], False) == 1


def test_curves_have_the_seeds_range_and_leave_out_what_is_unsound(mixed):
    grid, rows = mixed
    (chart,), (drops,) = (
        curves.charts(grid, rows),
        [each for each in curves.measures(rows) if each.key == "totals.drops"],
    )
    panel = drawing._draw(chart, [drops]).axes[0]
    assert panel.get_xscale() == "log"
    assert panel.get_xlim()[1] >= 1000
    bars = [each[2][0].get_segments()[0].tolist() for each in panel.containers]
    assert bars == [[[10, 10], [10, 60]], [[100, 7], [100, 7]]]
    markers = [each[0] for each in panel.containers]
    assert [each.get_ydata()[0] for each in markers] == [20, 7]
    assert [each.get_markerfacecolor() == "white" for each in markers] == [False, True]

    page = render_page(grid, rows).decode()
    assert "2 of 9 points have not been run" in page
    assert "3 of 9 points did not end complete and valid" in page
    assert "<b>x" not in page
    assert "&lt;b&gt;x" in page
    assert not any(mark in page for mark in ("<script", "<link", "src=", 'href="http'))


def test_a_named_figure_reads_the_other_variant_at_the_same_values(scenario_file, tmp_path):
    figures = {"saved": "variants.base.totals.drops - totals.drops"}
    path = scenario_file(figures=figures, variants={"tuned": {}, "base": {}})
    grid = grid_of(path, f"{SIZE}=1MB,2MB,3MB")
    (out := tmp_path / "out").mkdir()
    store = Store(out, grid)
    for point, drops in zip(grid.points, (1, 10, 2, 200, 3, 3000), strict=True):
        store.keep(point, outcome(point, drops, verdict="valid" if drops < 3000 else "invalid"))
    for each in (store, Store(out, grid)):
        rows = list(each.rows.values())
        tuned = rows_of(as_csv(grid.axes, rows))[::2]
        assert [row["figures.saved"] for row in tuned] == ["9.0", "198.0", ""]
        assert ["variant base" in row["remarks"] for row in tuned] == [False, False, True]
    assert curves.measures(rows)[0].title == "saved"


def test_a_scaled_jobs_times_are_drawn_at_full_size(scenario_file):
    (point,) = grid_of(scenario_file()).points
    row = Row(point, figures={"jobs.one.jitter.median_us": 5, "jobs.one.scale": 0.01})
    (measure,) = curves.measures([row])
    assert (measure.title, measure.of(row)) == ("one: flow time, at full size", 500)


def test_further_keys_make_lines_and_then_charts(scenario_file):
    vary = [f"{SIZE}=1MB,2MB", "nic.payload=512,1024,2048", "switch.buffer=8MB,16MB"]
    grid = grid_of(scenario_file(variants={"a": {}, "b": {}}), *vary)
    charts = curves.charts(grid, [Row(point) for point in grid.points])
    assert [chart.title for chart in charts] == ["switch.buffer=8MB", "switch.buffer=16MB"]
    assert [len(chart.lines) for chart in charts] == [6, 6]
    ((row,), _) = charts[1].lines["b, nic.payload=512"]
    assert str(row.point) == f"b, {SIZE}=1MB, nic.payload=512, switch.buffer=16MB, seed 1"


def test_labs_get_two_cpus_each_and_wait_for_them(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(9000, 9005)))
    monkeypatch.setattr(base, "_QUOTA", Path(os.devnull))
    assert [ThisMachine(engine, None, print).labs for engine in ("mininet", "sim")] == [2, 5]
    stop = threading.Event()
    waiting = 2, stop.is_set, stop.set
    with shares.share(*waiting) as first, shares.share(*waiting) as second:
        assert len({*first, *second}) == 4
        with shares.share(*waiting) as third:
            assert third == []
    with shares.share(2, stop.is_set, pytest.fail) as later:
        assert later == first
