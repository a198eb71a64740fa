"""A sweep on a Dask cluster on loopback."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import EMULAB, flows
from sweep_helpers import make_certificates, rows_of
from warm import warm_emulab

WITHOUT_ROOT = ["unshare", "--user"] if os.geteuid() == 0 else []
SIZE = "jobs.one.flows.0.size"
TINY = {"topology": {"leaves": 1, "spines": 0, "hosts_per_leaf": 2}, "jobs": {"one": flows((0, 1))}}


def wait_for(condition):
    for _ in range(2400):
        if found := condition():
            return found
        time.sleep(0.05)
    pytest.fail("it never came about")


def kept(out):
    return {path: path.read_bytes() for path in out.glob("points/*/result.json")}


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers. Yield the options that reach it, and the workers' ids."""
    pytest.importorskip("distributed")
    tls, found = make_certificates(tmp_path / "tls"), tmp_path / "scheduler.json"
    with contextlib.ExitStack() as stack:

        def start(role, name, *arguments):
            log = stack.enter_context((tmp_path / f"{name}.log").open("wb"))
            process = subprocess.Popen(
                [
                    *WITHOUT_ROOT,
                    *(sys.executable, "-B", "-m", f"distributed.cli.dask_{role}", *tls(role)),
                    *("--protocol", "tls", "--host", "127.0.0.1", "--scheduler-file", found),
                    *("--no-dashboard", "--dashboard-address", "127.0.0.1:0", *arguments),
                ],
                stdout=log,
                stderr=log,
                env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)},
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process.pid

        start("scheduler", "scheduler", "--port", "0")
        workers = [start("worker", name, "--no-nanny", "--nthreads", "1") for name in "ab"]
        wait_for(lambda: (tmp_path / "scheduler.log").read_text().count("Register worker") == 2)
        yield ["--scheduler", json.loads(found.read_text())["address"], *tls("client")], workers


def children(pid):
    found = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):  # the thread has ended
            found += path.read_text().split()
    return found


def test_a_dask_sweep_killed_half_way_and_resumed_has_every_point_once(
    scenario_file, tmp_path, cluster
):
    (options, workers), out = cluster, tmp_path / "out"
    sizes = [100_000, 200_000, 400_000, 800_000]
    vary = f"{SIZE}={','.join(map(str, sizes))}"
    arguments = [
        "sweep",
        scenario_file(**TINY, engine="sim"),
        "--vary",
        vary,
        "--out",
        str(out),
        *options,
    ]
    with subprocess.Popen([*WITHOUT_ROOT, *EMULAB, *arguments]) as first:
        try:
            wait_for(lambda: first.poll() is not None or len(kept(out)) >= 2)
            wait_for(lambda: first.poll() is not None or any(map(children, workers)))
        finally:
            first.kill()
    assert first.returncode == -9
    before = kept(out)
    assert 2 <= len(before) < 4
    wait_for(lambda: not any(map(children, workers)))

    done = warm_emulab(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stderr.count("complete, valid") == 4 - len(before)
    assert before.items() <= kept(out).items()
    assert sorted(path.name for path in out.glob("points/*")) == ["0001", "0002", "0003", "0004"]
    rows = rows_of((out / "sweep.csv").read_bytes())
    assert [int(row[f"vary.{SIZE}"]) for row in rows] == sizes
    assert len({row["worker"] for row in rows}) == 2
    times = [float(row["jobs.one.duration_us"]) for row in rows]
    for size, fct_us in zip(sizes[1:], times[1:], strict=True):  # 12,500 bytes a microsecond
        assert fct_us - times[0] == pytest.approx((size - sizes[0]) / 12_500, rel=0.1)
