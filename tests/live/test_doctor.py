"""`doctor` names what is missing with its mend, and `run` says the same before it starts."""

import os
import re
import shutil

import pytest
from helpers import emulab

from emulab.engine.processes import search_path


@pytest.fixture
def missing(tmp_path):
    """Return doctor's findings by subject, having checked that `run` gives the very same."""

    def examine(**machine):
        doctor = emulab("doctor", "--engine", "mininet", **machine)
        run = emulab("run", "incast", "--engine", "mininet", "--out", tmp_path / "out", **machine)
        assert (doctor.returncode, run.returncode) == (2, 2)
        lines = re.findall(r"(?m)^MISSING (.*)", doctor.stdout)
        assert run.stderr.splitlines() == lines
        assert not (tmp_path / "out").exists()
        return dict(line.split(": ", 1) for line in lines)

    return examine


def test_a_missing_package_is_named(missing, tmp_path):
    assert missing(env=os.environ | {"PATH": str(tmp_path)})["mininet"] == (
        "mnexec not found; run: sudo apt-get install mininet"
    )


@pytest.mark.parametrize("qdisc", ["htb", "tbf"])
def test_a_missing_qdisc_is_named(missing, tmp_path, qdisc):
    # This tc asks the kernel for a qdisc that it does not have.
    real = shutil.which("tc", path=search_path())
    (tmp_path / "tc").write_text(f'#!/bin/sh\nsed "s/ {qdisc} .*/ absent/" | {real} "$@"\n')
    (tmp_path / "tc").chmod(0o755)
    found = missing(env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert list(found) == [qdisc.upper()]
    assert f"qdisc kind is unknown; run: sudo modprobe -a sch_{qdisc};" in found[qdisc.upper()]


def test_ebpf_is_named_where_root_may_not_use_it(missing):
    # As in a container without privileges.
    found = missing(before=["unshare", "--user", "--map-root-user"])
    assert "privileged" in found["eBPF"]
    assert not {"namespaces", "HTB", "TBF"} & set(found)


@pytest.mark.alone
def test_the_trial_runs_both_clocks_and_leaves_no_files(tmp_path):
    done = emulab("doctor", "--run", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(
        r"(?m)^ok +RoCE: .* pauses and 0 drops.*\nok +TCP: .*\nok +report", done.stdout
    )
    assert not list(tmp_path.iterdir())
