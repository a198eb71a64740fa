"""How a NIC shares its link among many queue pairs."""

import pytest
from helpers import alone_us, exactly, flows, times, wire_us

STAR = {"leaves": 1, "spines": 0, "hosts_per_leaf": 5}
FULL_US = 4178 * 8 / 100e3
# Each queue pair takes the next of the rates, in Gb/s.
PACED = """\
import itertools

from emulab.congestion import CongestionControl

RATES = itertools.cycle({})


class Paced(CongestionControl):
    def start(self):
        self.rate = next(RATES) * 1e9
"""


def fan_out(sizes):
    return {"one": flows(*((0, 1 + n % 4, {"size": size}) for n, size in enumerate(sizes)))}


def test_queue_pairs_take_turns_packet_by_packet(run_lab):
    count, size = 500, 20 * 4096
    ends = sorted(times(run_lab(topology=STAR, jobs=fan_out([size] * count))))
    last = count * wire_us(size) + FULL_US + 2
    assert ends == exactly([last - n * FULL_US for n in reversed(range(count))])


def test_a_late_small_message_waits_for_one_round_at_most(run_lab):
    late = flows((0, 1, {"start": "100us"}), size=4096)
    run = run_lab(topology=STAR, jobs=fan_out([10**6] * 30) | {"late": late})
    assert times(run, "late")[0] <= alone_us(4096, 2) + 31 * FULL_US


@pytest.mark.parametrize(
    ("rates", "shares"),
    [
        pytest.param([1, 2, 3, 4] * 8, [1, 2, 3, 4] * 8, id="the link has room"),
        pytest.param([10] * 40, [2.5] * 40, id="all want more than their share"),
        pytest.param([1, 50, 100, 1] * 5, [1, 9, 9, 1] * 5, id="the fast share the rest"),
    ],
)
def test_paced_queue_pairs_get_their_max_min_fair_rates(run_lab, tmp_path, rates, shares):
    """Each has a message that takes the same time at its fair rate."""
    (tmp_path / "paced.py").write_text(PACED.format(rates))
    sizes = [int(share * 200) * 4096 for share in shares]
    run = run_lab(topology=STAR, nic={"congestion_control": "paced.py"}, jobs=fan_out(sizes))
    for time, rate, share in zip(times(run), rates, shares, strict=True):
        # A gap counts from when a packet leaves, so a wait for the link is not made up for.
        waits = 0.04 if rate == share else 0.02
        assert -0.02 < time / (200 * 100 * FULL_US) - 1 < waits


def test_many_queue_pairs_under_dcqcn_share_a_slower_link_fairly(run_lab):
    """Each notice changes the pace of a queue pair that waits among the others."""
    run = run_lab(
        topology=STAR | {"links": [{"between": ["leaf0", "h1"], "rate": "50G"}]},
        jobs={"one": flows(*[(0, 1)] * 32, size="4MB")},
    )
    assert min(each["cnps"] for each in run["jobs"]["one"]["connections"]) > 0
    assert run["jobs"]["one"]["jain_index"] > 0.97
    assert 1 < max(times(run)) / (32 * wire_us(4e6, 50)) < 1.1
