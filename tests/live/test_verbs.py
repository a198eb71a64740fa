"""The verbs that prefer sim, once each on Mininet."""

import json

import pytest
from helpers import runs_in
from sim import test_course as course
from sim.test_accept import DESIGNS
from sim.test_advice import COLLISIONS
from sim.test_sweeps import SIZE, TINY
from sweep_helpers import rows_of
from warm import warm_emulab


@pytest.mark.alone
def test_a_point_whose_process_dies_loses_no_other(scenario_file, tmp_path):
    (tmp_path / "law.py").write_text(
        "import os, sys\n"
        "from emulab.congestion import CongestionControl\n"
        "class Law(CongestionControl): pass\n"
        "if sys.argv[0].endswith('mininet/main.py'): os._exit(9)\n"
    )
    path, out = (
        scenario_file(**TINY, engine="mininet", capture=[{"link": ["h0", "leaf0"]}]),
        tmp_path / "out",
    )
    vary = f"nic.congestion_control={tmp_path}/law.py,none"
    done = warm_emulab("sweep", path, "--vary", vary, "--set", f"{SIZE}=100kB", "--out", out)
    assert done.returncode == 1, done.stdout + done.stderr
    dead, alive = rows_of((out / "sweep.csv").read_bytes())
    assert (dead["status"], dead["totals.drops"]) == ("failed", "")
    assert "the lab's process ended with status 9" in dead["remarks"]
    assert (alive["status"], alive["verdict"], alive["totals.drops"]) == ("complete", "valid", "0")
    (capture,) = json.loads((out / alive["result"]).read_text())["runs"][0]["captures"]
    assert (out / "points/0002" / capture["file"]).stat().st_size > 1000
    assert "1 of 2 points did not end" in (out / "sweep.html").read_text()


@pytest.mark.alone
def test_accept_measures_each_networks_line_rate_with_iperf3(scenario_file, tmp_path):
    options = "--engine=mininet", "--variant=dedicated", "--step=1", "--step=3"
    out = tmp_path / "out"
    done = warm_emulab("accept", scenario_file(**DESIGNS), *options, "--out", out, draws=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "dedicated passes steps 1, 3." in done.stdout
    (design,) = json.loads((out / "acceptance.json").read_text())["designs"]
    figures = {each["key"]: each["value"] for s in design["steps"] for each in s["figures"]}
    for network in ("compute", "storage"):
        assert figures[f"line_rate.{network}"] == pytest.approx(1448 / 1538, abs=0.03)
    assert figures["rise"] == pytest.approx(0, abs=0.01)


def test_advice_finds_the_cure_for_collisions(scenario_file, tmp_path):
    path, out = scenario_file(**COLLISIONS), tmp_path / "out"
    done = warm_emulab("advise", path, "--engine=mininet", "--out", out, draws=False)
    assert done.returncode == 0, done.stdout + done.stderr
    (winner,) = json.loads((out / "advice.json").read_text())["winners"]
    assert (winner["name"], winner["standing"]) == ("pinned", "confirmed")
    assert runs_in(out)["pinned"]["engine"] == "mininet"


@pytest.mark.parametrize("name", course.NEEDS_MININET)
@pytest.mark.alone
def test_an_exercise_that_needs_the_kernel(name, tmp_path, engine):
    for number, test in enumerate(
        (
            course.test_the_starter_runs_and_misses_a_goal,
            course.test_the_solution_passes_and_so_does_its_submission,
        )
    ):
        (folder := tmp_path / str(number)).mkdir()
        test(name, folder, engine)
