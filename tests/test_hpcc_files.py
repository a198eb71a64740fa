"""Topology, flow and size files of HPCC and its relatives."""

import pytest
from helpers import plan_of

from emulab.errors import BadInput
from emulab.formats.hpcc_flows import parse_flows, parse_sizes
from emulab.formats.hpcc_topology import parse_topology
from emulab.model.workload.inspection import inspect_file

STAR = "0\n0 1 100Gbps 0.001ms 0\n2 0 25000000000.0 1000ns 0.01\n0 3 100Gbps 1us 0\n"
PROSE = "0 9 100Gbps 1us 0\n\nFirst line: the counts.\n"


@pytest.mark.parametrize(
    ("name", "counts", "kinds"),
    [
        (
            "Rail_Opti_SingleToR_16g_8gps_200Gbps_H20",
            (34, 16, 8, "H20", 2, 16, 8, 8, 96),
            [(16, 900, 0.025), (16, 200, 1), (64, 400, 1)],
        ),
        (
            "topo_N16_M8.txt",
            (45, 32, 8, "A100", 4, 9, 8, 1, 72),
            [(16, 50, 0.025), (16, 400, 0.025), (16, 50, 0.5), (16, 400, 0.5), (8, 400, 0.5)],
        ),
        (
            "Spectrum-X_128g_8gps_400Gbps_A100",
            (216, 128, 8, "A100", 16, 72, 8, 64, 768),
            [(128, 2400, 0.025), (128, 100, 0.5), (512, 400, 0.5)],
        ),
    ],
)
def test_the_facts_of_a_simai_topology(sample, scenario_file, name, counts, kinds):
    facts = inspect_file(sample(f"hpcc/{name}"))
    keys = "nodes hosts gpus_per_server gpu_type nvswitches switches leaves spines links"
    assert tuple(facts[key] for key in keys.split()) == counts
    assert [(k["count"], k["rate_Gbps"], k["delay_us"]) for k in facts["link_kinds"]] == kinds
    assert (
        len(plan_of(scenario_file(topology=str(sample(f"hpcc/{name}")))).fabric.cables)
        == counts[-1]
    )


@pytest.mark.parametrize(
    ("header", "dialect"),
    [("4 1 3", "hpcc"), ("4 1 1 3", "powertcp"), ("4 1 1 3 25000000000 1e11", "reverie")],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_header_tells_the_dialect_and_ends_the_reading(header, dialect, encoding):
    text = f"{header}\n{STAR}{PROSE}".replace("\n", " \r\n")
    topology = parse_topology(text.encode(encoding), "star")
    assert (topology.dialect, topology.hosts) == (dialect, [1, 2, 3])
    assert topology.links[1:] == [((2, 0), 25e9, 1e-6, 0.01), ((0, 3), 100e9, 1e-6, 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"4 1 4\n{STAR}", "ends before link 4 of 4"),
        (f"3 1 3\n{STAR}", "star:5: link 3 of 3: there is no node 3"),
        (f"4 1 3\n{STAR.replace('1us', '1')}", "star:5: link 3 of 3: 1 needs a unit"),
        (f"4 1 3 2 2\n{STAR}", "star:1: the header must be counts"),
    ],
)
def test_a_faulty_topology_file_names_its_line(text, message):
    with pytest.raises(BadInput, match=message):
        parse_topology(text.encode(), "star")


@pytest.mark.parametrize(
    ("row", "dialect", "size"),
    [
        ("1 2 3 100 5000 2.5", "hpcc", 5000),
        ("1 2 3 0 2.5", "conweave", 1),
        ("1 2 3 7 2.5 9.5", "ns3-rdma", 7000),
    ],
)
def test_a_flow_files_dialect_is_told_from_its_rows(row, dialect, size):
    assert parse_flows(f"1\n{row}\n{PROSE}".encode(), "f") == (dialect, [(1, 2, 3, size, 2.5)])


def test_a_flow_file_that_could_be_either_dialect_is_not_guessed():
    with pytest.raises(BadInput, match="set dialect to hpcc or ns3-rdma"):
        parse_flows(b"1\n1 2 3 100 2 9", "f")
    assert parse_flows(b"1\n1 2 3 100 2 9", "f", "ns3-rdma")[1][0].size == 100_000


def test_flows_follow_the_topology_files_ids_and_their_priorities(scenario_file, tmp_path):
    (tmp_path / "star.txt").write_text(f"4 1 3\n{STAR}")
    (tmp_path / "flows.txt").write_text("2\n1 3 3 100 5000 2\n2 1 4 100 700 2.001\n")
    path = scenario_file(topology="star.txt", jobs={"all": {"kind": "flows", "file": "flows.txt"}})
    listed = [flow[:5] for flow, _ in plan_of(path).jobs[0].flows]
    assert listed == [("h0", "h2", 5000, 0, "rdma"), ("h1", "h0", 700, 0.001, "storage")]
    (tmp_path / "flows.txt").write_text("1\n0 3 3 100 5000 2\n")
    with pytest.raises(BadInput, match="flow 1: 0 and 3 are not two hosts"):
        plan_of(path)


@pytest.mark.parametrize("text", ["0 0\n1000 50\n3000 100\n", "0 0\n1000 .5\n1000 0.5\n3e3 1\n"])
def test_sizes_are_linear_between_points_in_percent_or_fractions(text):
    sizes = parse_sizes(text.encode(), "cdf")
    assert (sizes.mean, sizes.at(0.25), sizes.at(0.75)) == (1250, 500, 2000)


@pytest.mark.parametrize("text", ["0 0\n9 50\n", "0 0\n9 60\n10 50\n11 100\n", "size share\n", ""])
def test_a_faulty_distribution_is_refused(text):
    with pytest.raises(BadInput, match="cdf"):
        parse_sizes(text.encode(), "cdf")


def test_drawn_flows_offer_the_stated_load_and_follow_the_seed(scenario_file, tmp_path):
    (tmp_path / "cdf").write_text("0 0\n100000 100\n")
    job = {"kind": "flows", "sizes": "cdf", "load": "30%", "duration": "5ms"}
    first, again, other = (
        plan_of(scenario_file(jobs={"web": job}), f"seed={n}") for n in (1, 1, 2)
    )
    assert first.bounds["web"].bytes == pytest.approx(8 * 0.3 * 12.5e9 * 5e-3, rel=0.05)
    assert first.jobs[0].flows == again.jobs[0].flows != other.jobs[0].flows
