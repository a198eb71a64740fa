"""What the kernel and Open vSwitch really do reaches a run's causes and doubts."""

from pathlib import Path

import pytest
from helpers import flows

LEARNING = str(Path(__file__).parent / "apps/learning.py")

pytestmark = pytest.mark.alone


def test_a_flood_round_a_loop_is_not_blamed_on_the_cpu(run_lab):
    run = run_lab(
        topology={"leaves": 2, "spines": 2, "hosts_per_leaf": 2},
        controller={"apps": [LEARNING]},
        jobs={"one": flows((0, 3), size="200kB")},
        status=3,
    )
    assert "frames go round a loop" in run["fidelity"]["reasons"][-1]
    assert "CPU" not in run["printed"]


@pytest.mark.alone
def test_a_lost_syn_is_a_doubt(run_lab):
    run = run_lab(
        jobs={"one": flows((0, 3), size="1MB", transport="tcp")},
        events=[
            {
                "at": "0us",
                "kind": "loss",
                "loss": "100%",
                "link": ["h3", "leaf0"],
                "duration": "50us",
            }
        ],
    )
    assert "resent a SYN by the wall clock" in run["fidelity"]["doubts"][-1]
