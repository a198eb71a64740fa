"""Fabrics beyond the Mininet engine's size: their addresses, their loads and their files."""

import json
import random
from collections import Counter
from ipaddress import IPv4Interface

import pytest
from helpers import flows, plan_of

from emulab.errors import BadInput
from emulab.model.loads import expected_loads
from emulab.model.topology.fabric import Cable, Fabric, Segment
from emulab.model.topology.paths import Paths
from emulab.scenario import yaml_text


def star(hosts, twice=0):
    """One switch with a VLAN. The first hosts have two NICs."""
    names = [f"h{n}" for n in range(hosts)]
    cables = [Cable("compute", host, "leaf0", 100e9, 1e-6) for host in names + names[:twice]]
    vlan = Segment("storage", "compute", 20, tuple(names))
    return Fabric(names, ["leaf0"], cables, segments=[vlan])


def subnets(fabric, network):
    nics = fabric.nics(network)
    assert len({nic.ip for nic in nics}) == len(nics)
    return {str(IPv4Interface((nic.ip, fabric.prefix_length)).network) for nic in nics}


def test_a_fabric_that_fits_keeps_the_addresses_for_network_tests():
    fabric = star(4000, twice=94)
    assert [nic.ip for nic in fabric.nics_of("h0", "compute")] == ["198.18.0.1", "198.18.15.161"]
    assert fabric.nic("h93", "storage", 1).ip == "198.18.31.254"


@pytest.mark.parametrize(("hosts", "twice"), [(4095, 0), (4000, 95)])
def test_one_nic_more_moves_all_networks_to_larger_subnets(hosts, twice):
    fabric = star(hosts, twice)
    assert subnets(fabric, "compute") == {"10.0.0.0/13"}
    assert subnets(fabric, "storage") == {"10.8.0.0/13"}


def permutation(tmp_path, topology, hosts):
    order = random.Random(1).sample(range(hosts), hosts)
    job = flows(*zip(order, order[1:] + order[:1], strict=True), size="1MB")
    path = tmp_path / "permutation.json"
    path.write_text(json.dumps({"topology": topology, "engine": "sim", "jobs": {"all": job}}))
    return path


def test_a_permutation_of_more_than_4000_hosts_is_planned(tmp_path):
    topology = {"leaves": 66, "spines": 4, "hosts_per_leaf": 64}
    plan = plan_of(permutation(tmp_path, topology, 4224))
    assert plan.bounds["all"].bytes == 4224 * 10**6
    # 64 hosts share 4 uplinks of 100 Gb/s, and 1 MB is 1,020,106 bytes on the wire.
    assert plan.bounds["all"].seconds == pytest.approx(64 * 1_020_106 * 8 / 400e9, rel=0.07)


def uneven_graph():
    draws, switches = random.Random(2), [f"s{n}" for n in range(12)]
    ends = [[f"h{n}", switches[n % 12]] for n in range(24)]
    ends += [[switches[n - 1], switches[n]] for n in range(12)]
    ends += [draws.sample(switches, 2) for _ in range(14)]
    links = [{"between": each} for each in ends]
    return {"kind": "graph", "hosts": 24, "switches": switches, "links": links}


FAT_TREE = {"kind": "fat-tree", "pods": 3, "leaves_per_pod": 2, "spines_per_pod": 2, "cores": 4}


@pytest.mark.parametrize(
    "topology", [FAT_TREE | {"hosts_per_leaf": 4, "parallel": 2}, uneven_graph()]
)
def test_loads_are_the_sum_of_each_flows_even_split(tmp_path, topology):
    plan, summed = plan_of(permutation(tmp_path, topology, 24)), Counter()
    for connection, sent in plan.bounds["all"].sent.items():
        ends = plan.connections[connection].ends(plan.fabric)
        for port, share in Paths(plan.fabric).shares(*ends).items():
            summed[port.id] += share * sent.wire_bytes
    assert expected_loads(plan) == pytest.approx(dict(summed))


@pytest.mark.parametrize(
    "job",
    [
        "{kind: incast, sources: [h0], target: h9, size: 1MB}",
        "{kind: incast, sources: [h0], target: h1, size: 1,5MB}",
        "{kind: incast, sources: [h0], target: h1, size:1MB}",
        "{kind: incast, sources: [h0], target: h1, size: 1MB, size: 2MB}",
        "{kind: incast, sources: [h0], target: h1, size: }",
        "{kind: incast, sources: [h0, target: h1}",
        '{kind: "\\UFFFFFFFF"}',
    ],
)
def test_a_long_file_gets_the_same_message_as_a_short_one(tmp_path, job):
    path, messages = tmp_path / "rack.yaml", []
    for padding in (0, yaml_text._LONG_TEXT):
        topology = "{leaves: 1, spines: 0, hosts_per_leaf: 2}"
        path.write_text(f"# {'é' * padding}\ntopology: {topology}\njobs:\n  a: {job}\n", "utf-8")
        with pytest.raises(BadInput) as error:
            plan_of(path)
        messages.append(str(error.value))
    assert messages[0] == messages[1]
