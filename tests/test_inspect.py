import gzip

import pytest
from helpers import nccl, write_trace

from emulab.errors import BadInput
from emulab.model.workload.inspection import inspect_file


def test_a_trace_with_sized_kernels(sample):
    facts = inspect_file(sample("kineto/nccl_data.json.gz"))
    assert (facts["format"], facts["ranks"], facts["steps"]) == ("kineto", 2, 3)
    assert facts["collectives"] == {
        "allreduce": {"count": 15, "bytes": 306_684_384},
        "broadcast": {"count": 6, "bytes": 3 * (212_480 + 424)},
    }
    assert sum(c["duration_us"] for c in facts["timeline"]) == pytest.approx(46_876.493, abs=0.05)


def test_an_older_trace_with_sizes_on_its_annotations(sample):
    facts = inspect_file(sample("kineto/sampled_rank-0.json.gz"))
    assert facts["ranks"] == 128
    assert facts["collectives"] == {
        "allreduce": {"count": 4, "bytes": 314_195_708},
        "alltoall": {"count": 4, "bytes": 850_250_752},
        "allgather": {"count": 2, "bytes": 2 * 16_777_216},
    }


def test_a_trace_without_a_rank_says_so(sample):
    facts = inspect_file(sample("kineto/rank_not_found.json.gz"))
    assert facts["ranks"] is None
    assert "does not give its rank" in facts["notes"][0]
    assert facts["collectives"] == {"alltoall": {"count": 6, "bytes": 353_823_264}}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda raw: raw[:-20], "cut off"),
        (lambda raw: gzip.compress(raw)[:-20], "cut-off gzip"),
        (lambda _: b'{"runs": []}', "no traceEvents"),
        (lambda _: b"", "is empty"),
        (lambda _: b"Dear reader", "neither"),
        (lambda _: bytes.fromhex("d4c3b2a1"), "damaged capture"),
    ],
)
def test_a_spoilt_file_gets_its_cause(tmp_path, spoil, cause):
    path = write_trace(tmp_path / "trace.json", nccl("allreduce", 0, 1, 8))
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(BadInput, match=cause):
        inspect_file(path)
