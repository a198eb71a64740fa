"""The pump under UBSan."""

from helpers import CHECKOUT, checked_runs, emulab, flows
from native import sanitized

from hatch_build import MININET


def test_the_pump_does_nothing_undefined(scenario_file, tmp_path):
    """The other build takes the library's place in a mount namespace of this run's own."""
    library = sanitized(MININET, tmp_path / "libpump.so", "undefined,float-cast-overflow")
    swap = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
    before = (
        "unshare",
        "--mount",
        "sh",
        "-c",
        swap,
        "sh",
        library,
        CHECKOUT / MININET / library.name,
    )
    path = scenario_file(
        switch={"buffer": "2MB"},
        nic={"timeout": "200us"},
        jobs={"one": flows((0, 4), (1, 4), (5, 4), size="1MB")},
        variants={
            "paused": {"classes.rdma.ecn": False, "capture": [{"link": ["h0", "leaf0"]}]},
            "hpcc": {"nic.congestion_control": "hpcc", "topology.link.jitter": "1us"},
            "lossy": {"topology.link.loss": "1%", "nic.recovery": "selective-repeat"},
            "credits": {"networks.compute.type": "infiniband"},
        },
    )
    out = tmp_path / "out"
    done = emulab("run", path, "--engine=mininet", "--no-report", "--out", out, before=before)
    assert done.returncode == 0, done.stdout + done.stderr
    assert checked_runs(out, done.stdout)["paused"]["totals"]["pfc_pauses"] > 0
