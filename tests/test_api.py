import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import CHECKOUT

import emulab

STORED = CHECKOUT / "tests/data/result-format-1.json"


def test_importing_emulab_imports_nothing_heavy_and_planning_needs_no_root():
    script = """
import sys, emulab
assert not {"numpy", "pydantic", "yaml"} & set(sys.modules)
print(emulab.load("incast").plan("dcqcn")[0]["hosts"])
assert not {"mininet", "os_ken", "matplotlib", "distributed"} & set(sys.modules)
try:
    emulab.load("incast").run(engine="mininet")
except emulab.BadInput as error:
    print(error.problems[0])
"""
    without_root = ["unshare", "--user"] if os.geteuid() == 0 else []
    command = [*without_root, sys.executable, "-B", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stdout.startswith("5\nroot: Mininet needs it"), done.stderr


def test_every_public_name_is_in_the_manual():
    page = (CHECKOUT / "docs/python.md").read_text()
    result = emulab.open_result(STORED)
    owners = (emulab, emulab.load("incast"), result, next(iter(result)))
    names = [name for owner in owners for name in dir(owner) if not name.startswith("_")]
    assert [name for name in names if not re.search(rf"`{name}\b", page)] == []
    assert all(getattr(emulab, name).__name__ == name for name in emulab.__all__)


def test_a_change_makes_a_checked_copy(scenario_file):
    base = emulab.load(scenario_file())
    changed = base.change({"jobs.one.flows.0.size": np.int64(5000), "classes.rdma.pfc": False})
    plans = changed.change({"seeds": 2}).plan()
    assert [(each["seed"], each["jobs"]["one"]["bytes"]) for each in plans] == [
        (1, 5000),
        (2, 5000),
    ]
    assert not plans[0]["scenario"]["classes"]["rdma"]["pfc"]
    assert base.plan()[0]["jobs"]["one"]["bytes"] == 10**6
    with pytest.raises(emulab.BadInput, match=r"^change: .*did you mean switch"):
        base.change({"swich.buffer": "1MB"})
    with pytest.raises(emulab.BadInput, match="cannot hold a set"):
        base.change({"jobs.one.flows": {1}})
    with pytest.raises(emulab.BadInput, match="has no variant other"):
        base.plan("other")


def test_a_stored_result_gives_its_figures_and_series():
    stored = json.loads(STORED.read_text())["runs"][0]
    run = emulab.open_result(STORED)[stored["variant"]]
    steps = stored["jobs"]["train"]["step_us"]
    assert run.array("jobs.train.step_us").tolist() == steps
    assert run.figure("jobs.train.step_us.mean") == pytest.approx(np.mean(steps))
    assert run.array("series.time_us").tolist() == stored["series"]["time_us"]
    assert run.array("queues.peak_bytes").tolist() == [q["peak_bytes"] for q in stored["queues"]]
    assert run.figure("totals.data_packets") == stored["totals"]["data_packets"]
    with pytest.raises(KeyError, match=r"did you mean totals\.drops"):
        run.figure("totals.drop")
    with pytest.raises(KeyError, match="with array"):
        run.figure("jobs.train.step_us")


@pytest.mark.parametrize(("status", "verdict"), [("complete", "invalid"), ("stalled", "valid")])
def test_an_unsound_run_warns_and_gives_no_number_unless_pressed(tmp_path, status, verdict):
    document = json.loads(STORED.read_text())
    good = document["runs"][0] | {"variant": "v", "seed": 1}
    bad = good | {"seed": 2, "status": status, "fidelity": good["fidelity"] | {"verdict": verdict}}
    (tmp_path / "result.json").write_text(json.dumps(document | {"runs": [good, bad]}))
    with pytest.warns(emulab.UnsoundWarning, match="v, seed 2: NOT SOUND"):
        result = emulab.open_result(tmp_path)
    for ask in (
        lambda: result["v", 2].figure("totals.drops"),
        lambda: result["v", 2].array("series.drops"),
        lambda: result.figures("totals.drops", "v"),
    ):
        with pytest.raises(emulab.UnsoundRun):
            ask()
    pressed = result["v", 2].figure("totals.data_packets", allow_unsound=True)
    assert pressed == result["v", 1].figure("totals.data_packets") > 0
    with pytest.raises(KeyError, match="one of 1, 2"):
        result["v"]


def test_a_mapping_loads_as_its_file_does_and_its_faults_name_their_keys(scenario_file):
    path = scenario_file(name="x", classes={"rdma": {"pfc": False, "ecn": {"pmax": 1e-2}}})
    keys = yaml.safe_load(Path(path).read_text())
    experiment = emulab.load(keys)
    keys["topology"]["leaves"] = 0  # it has its own copy
    assert experiment.plan(engine="sim") == emulab.load(path).plan(engine="sim")
    with pytest.raises(emulab.BadInput, match=r"^scenario: topology\.leaves: "):
        emulab.load(keys)
    keys["jobs"]["loop"] = keys
    with pytest.raises(emulab.BadInput, match="nested more than"):
        emulab.load(keys)
    with pytest.raises(emulab.BadInput, match=r"^engine=: engine: .*mininet"):
        experiment.plan(engine="ns-3")
