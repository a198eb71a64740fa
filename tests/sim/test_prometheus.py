"""What needs no run. tests/live/test_metrics.py has a real server scrape one."""

import socket

from helpers import CHECKOUT, promtool
from warm import warm_emulab

MONITORING = CHECKOUT / "monitoring"


def test_promtool_accepts_the_configuration_and_the_rules_fire_only_when_they_should():
    promtool("check", "config", MONITORING / "prometheus.yml")
    promtool("test", "rules", CHECKOUT / "tests/data/alert-cases.yml")


def test_a_busy_port_is_refused_before_anything_starts(scenario_file, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = warm_emulab("run", scenario_file(), "--metrics", port, "--out", tmp_path / "out")
    assert (done.returncode, f"127.0.0.1:{port}: it is in use" in done.stderr) == (2, True)
    assert not (tmp_path / "out").exists()
