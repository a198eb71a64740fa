"""Logs, traces and captures as launchers, converters and interruptions leave them."""

import json

import pytest
from specimens import AICB, FRAMES, LOG, chakra_node, chakra_trace, pcap, pcapng, read_as

from emulab.errors import BadInput
from emulab.formats.aicb import parse_workload
from emulab.formats.hpcc_flows import parse_flows
from emulab.formats.nccl_tests import parse_logs

ROWS = [(1_000_000, 100, 10, 12.5), (2_000_000, 125, 16, 20)]
DEBUG = "7node:11:11 [0] NCCL INFO 512 Bytes -> Algo 0 proto 0 time 25.2\n"


def facts_of(name, raw, folder):
    return json.loads(read_as(name, raw, folder))[0]


def tagged(prefix, text=LOG):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


LOGS = {
    "mpirun": tagged("[1,0]<stdout>:"),
    "srun": tagged(" 0: "),
    "kubectl": tagged("2025-03-01T10:00:00.5Z "),
    "colours": tagged("\x1b[0;32m"),
    "cut by debug lines": LOG.replace("-1  ", f"-1{DEBUG}{DEBUG}  ").replace(
        "0   80", f"0{DEBUG} 80"
    ),
    "tagged and cut": tagged("[0] ", LOG.replace("-1  ", f"-1[0] {DEBUG}  ")),
    "timestamps": LOG.replace("wrong\n", "wrong timestamp\n").replace(
        " 0\n", " 0  2025-03-01 10:00:00\n"
    ),
}


@pytest.mark.parametrize("way", LOGS)
def test_a_log_gives_the_same_rows_whatever_was_printed_among_them(way):
    (log,) = parse_logs(LOGS[way].encode(), "log")
    assert (log.rows, log.op, len(log.gpus), log.average_GBps) == (ROWS, "allreduce", 2, 14.625)
    assert not log.unread_lines


def test_a_log_that_is_cut_anywhere_has_no_wrong_row():
    for end in range(LOG.index("  2000000  500"), len(LOG)):
        (log,) = parse_logs(LOG[:end].encode(), "log")
        assert log.rows in (ROWS, ROWS[:1])


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [
        ("125.0", "125,0", "not whole, and are left out: 1, the first on line 7"),
        ("16.00      0", "nan      0", "not whole"),
        ("Rank  1", "Rank  0", "separate runs are mixed"),
        ("Rank  1", "Rank  7", "lists only some of its ranks"),
        ("time", "cputime", "the CPU's time"),
    ],
)
def test_what_is_doubtful_in_a_log_is_said(old, new, note, tmp_path):
    assert note in facts_of("nccl-tests", LOG.replace(old, new).encode(), tmp_path)["notes"][0]


def test_joined_logs_are_runs_of_their_own():
    joined = (LOG.encode("utf-8-sig") * 2) + LOG[LOG.index("#    size") :].encode()
    assert [log.rows for log in parse_logs(joined, "log")] == [ROWS] * 3


def test_a_converted_chakra_trace_counts_a_kernel_and_not_its_launch(tmp_path):
    launch = chakra_node(1, 7, (4, 2), is_cpu_op=1)  # its "caller" is the kernel that waits for it
    kernel = chakra_node(2, 7, (5, 1), is_cpu_op=0, comm_type=5, comm_size=424)
    raw = chakra_trace(launch, kernel, metadata=[(2, b"\n\x03pid")])
    facts = facts_of("chakra", raw, tmp_path)
    assert facts["collectives"] == {"broadcast": {"count": 1, "bytes": 424}}
    assert "may have more ranks" in facts["notes"][0]
    with pytest.raises(BadInput, match="dependency cycle"):
        read_as("chakra", chakra_trace(launch, kernel), tmp_path)


def test_a_chakra_send_gets_no_peer_or_size_that_it_lacks(tmp_path):
    facts = facts_of("chakra", chakra_trace(chakra_node(1, 5)), tmp_path)
    assert facts["sends"]["peers"] == []
    assert "give no size" in facts["notes"][1]
    with pytest.raises(BadInput, match="negative size"):
        read_as("chakra", chakra_trace(chakra_node(1, 7, comm_size=-1)), tmp_path)


@pytest.mark.parametrize("write", [pcap, pcapng])
@pytest.mark.parametrize("order", "<>")
def test_a_capture_says_when_it_is_cut_off(write, order, tmp_path):
    whole = facts_of("pcap", write(*FRAMES, order=order), tmp_path)
    assert whole["packets"] == {"write": 1, "ack": 1, "pfc": 1}
    assert (whole["ecn_marked"], whole["notes"]) == (1, [])
    cut = facts_of("pcap", write(*FRAMES, order=order)[:-9], tmp_path)
    assert cut["notes"] == ["it is cut off or damaged after 2 packets"]


def test_aicb_words_may_have_any_case_but_no_setting_two_values():
    assert parse_workload(AICB.lower().encode(), "w") == parse_workload(AICB.encode(), "w")
    with pytest.raises(BadInput, match="w:1: ep is given twice"):
        parse_workload(AICB.replace("pp: 1", "ep: 2").encode(), "w")


def test_a_count_that_is_no_port_tells_a_flow_files_dialect():
    assert parse_flows(b"1\n2 1 3 100000 2.0 9.5", "f") == ("ns3-rdma", [(2, 1, 3, 10**8, 2)])
