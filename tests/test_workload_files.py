"""Chakra traces, AICB workloads and logs of nccl-tests."""

import gzip
import shutil

import pytest

from emulab.errors import BadInput
from emulab.model.workload.inspection import inspect_file

RING = "chakra/custom_ring_allreduce_8npus_1MB"


def total(count, size):
    return {"count": count, "bytes": size}


@pytest.mark.parametrize("rank", range(4))
def test_a_chakra_collective(sample, rank):
    facts = inspect_file(sample(f"chakra/all_reduce_4npus_1MB/all_reduce.{rank}.et"))
    assert [facts[key] for key in ("rank", "ranks", "version", "nodes")] == [rank, 4, "0.0.4", 1]
    assert facts["collectives"] == {"allreduce": total(1, 2**20)}


@pytest.mark.parametrize("rank", range(8))
def test_a_chakra_ring_of_sends_holds_no_collective(sample, rank):
    facts = inspect_file(sample(f"{RING}/custom_allreduce.{rank}.et"))
    keys = "ranks version nodes data_dependencies compute_nodes compute_us collectives"
    assert [facts[key] for key in keys.split()] == [8, "1.0.2-chakra.0.0.4", 35, 34, 7, 49, {}]
    assert facts["sends"] == total(14, 1835008) | {"peers": [(rank + 1) % 8]}
    assert facts["receives"] == total(14, 1835008) | {"peers": [(rank - 1) % 8]}


@pytest.mark.parametrize("rank", [3, 7])
def test_a_chakra_job_without_a_ranks_file_is_refused(sample, tmp_path, rank):
    ignored = shutil.ignore_patterns(f"*.{rank}.et")
    shutil.copytree(sample(RING), tmp_path / "job", ignore=ignored)
    with pytest.raises(BadInput, match=f"the file of rank {rank} is missing"):
        inspect_file(tmp_path / "job/custom_allreduce.0.et")


def trace(*waits):
    """Compute nodes with the ids 1, 2, ..., each with one data dependency."""
    nodes = (bytes([7, 0x08, n, 0x18, 4, 0x2A, 1, wait]) for n, wait in enumerate(waits, 1))
    return b"\x03\x0a\x011" + b"".join(nodes)


def test_a_chakra_trace_may_be_gzipped_but_not_cut_off_or_circular(tmp_path):
    path = tmp_path / "job.0.et"
    path.write_bytes(gzip.compress(trace(0, 1, 2)))
    assert inspect_file(path)["compute_nodes"] == 3
    for raw, message in ((trace(0, 1, 2)[:-1], "cut off"), (trace(3, 1, 2), "dependency cycle")):
        path.write_bytes(raw)
        with pytest.raises(BadInput, match=message):
            inspect_file(path)


def test_aicb_micro_benchmarks(sample):
    small, sweep = (inspect_file(sample(f"aicb/{n}.txt")) for n in ("microAllReduce", "all_reduce"))
    assert (small["ranks"], small["tensor_parallel"], small["rows"]) == (8, 8, 2)
    assert small["phases"]["forward"] == {"allreduce": total(2, 2**24 + 2**26)}
    assert (sweep["ranks"], sweep["collectives"]) == (None, {"allreduce": total(19, 2_147_479_552)})


def test_an_aicb_workload_with_experts(sample):
    facts = inspect_file(sample("aicb/workload_analytical.txt"))
    keys = "ranks tensor_parallel expert_parallel pipeline_parallel pipeline_bytes rows"
    assert [facts[key] for key in keys.split()] == [9216, 2, 16, 12, 50_331_648, 1789]
    counts = {op: each["count"] for op, each in facts["phases"]["forward"].items()}
    assert counts == {"allreduce": 31, "allgather": 600} | dict.fromkeys(
        ("reducescatter", "alltoall", "alltoall_ep"), 384
    )
    assert facts["phases"]["weight_gradient"]["reducescatter_dp_ep"]["bytes"] == 38_654_705_664


def test_an_aicb_workload_that_lacks_rows_says_so(sample):
    facts = inspect_file(sample("aicb/L65B-M1-C05_Llama65B_megatron_tp8_pp1_mbs1_A100.txt"))
    assert "it declares 839 rows, but holds 33" in facts["notes"]
    assert facts["phases"]["forward"] == {"allreduce": total(29, 1_395_154_944)}


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("allreduce", [235.26, 63896, 235.03, 68.4048]),
        ("alltoall", [224.31, 33508, 226.16, 58.6481]),
    ],
)
def test_an_old_log_of_nccl_tests(sample, name, figures):
    (run,) = inspect_file(sample(f"nccl-tests/nccl_{name}.log"))["runs"]
    keys = "ranks hosts rows most_bytes peak_busbw_GBps peak_time_us peak_in_place_busbw_GBps"
    keys += " average_busbw_GBps"
    assert [run[key] for key in keys.split()] == [8, 1, 34, 2**33, *figures]


def test_a_log_of_several_runs(sample):
    facts = inspect_file(sample("nccl-tests/nccl_N10_G1.log"))
    assert (facts["version"], facts["ranks"], facts["hosts"], facts["notes"]) == (
        "2.17.8",
        10,
        10,
        [],
    )
    assert [(run["op"], run["rows"], run["peak_busbw_GBps"]) for run in facts["runs"]] == [
        ("allreduce", 10, 48.89),
        ("allgather", 10, 48.15),
        ("reducescatter", 10, 48.84),
        ("alltoall", 10, 44.81),
        ("sendrecv", 10, 24.88),
    ]


def test_a_failed_run_has_no_bandwidth(sample):
    facts = inspect_file(sample("nccl-tests/nccl_N2_G1_cnode2-005_cnode2-016.log"))
    assert facts["notes"][0].startswith("run 1 (alltoall) failed after 0 rows")
    assert facts["runs"][0]["peak_busbw_GBps"] is facts["runs"][0]["average_busbw_GBps"] is None
