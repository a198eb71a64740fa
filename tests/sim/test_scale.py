"""Sizes beyond Mininet's."""

from helpers import alone_us, exactly, flows, times


def test_8192_hosts_each_send_a_small_flow(run_lab):
    count, size = 8192, 8192
    run = run_lab(
        topology={"leaves": 128, "spines": 8, "hosts_per_leaf": 64},
        jobs={"one": flows(*((n, (n + 64) % count) for n in range(count)), size=size)},
    )
    assert (run["totals"]["data_packets"], run["totals"]["drops"]) == (2 * count, 0)
    assert min(times(run)) == exactly(alone_us(size, 4))
