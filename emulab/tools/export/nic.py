"""The shell scripts that set NVIDIA ConnectX NICs up."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from emulab.model.topology.fabric import Fabric
from emulab.scenario.jobs import FlowsJob
from emulab.scenario.schema import Scenario
from emulab.tools.export.dcqcn import ecn_files
from emulab.tools.export.networks import (
    classes_in_use,
    interface_mtu,
    lossless_priorities,
    priorities_by_dscp,
    type_of_service,
)
from emulab.tools.export.notes import Notes, header
from emulab.tools.export.weights import nic_percents
from emulab.wire import ROCE, TCP

_OPENING = """\
set -eu
if [ $# -ne 2 ]; then
    echo "usage: sh $0 INTERFACE RDMA_DEVICE    (such as eth2 mlx5_0)" >&2
    exit 2
fi
interface=$1 device=$2 sys=${SYSFS:-/sys}
ecn=$sys/class/net/$interface/ecn
forced_class=$sys/class/infiniband/$device/tc/1/traffic_class
for path in "$ecn" "$forced_class"; do
    [ -e "$path" ] || { echo "$path is missing; check the names, and NVIDIA's driver" >&2; exit 2; }
done
for tool in mlnx_qos cma_roce_tos ethtool ip; do
    command -v $tool >/dev/null || { echo "$tool is not installed" >&2; exit 2; }
done
# Some drivers refuse to enable what is already on.
put() { [ "$(cat "$ecn/$1")" = "$2" ] || echo "$2" >"$ecn/$1"; }"""


class NicKind(NamedTuple):
    """What NICs that take the same script have in common."""

    networks: tuple[str, ...]
    rate: float


def nic_kinds(scenario: Scenario, fabric: Fabric) -> dict[NicKind, list[str]]:
    """Return the hosts that have each kind of Ethernet NIC."""
    kinds: dict[NicKind, list[str]] = {}
    for host, seats in fabric.addresses.items():
        for port in fabric.ports_of[host]:
            networks = tuple(seat.network for seat in seats if seat.id == port.id)
            if networks and not scenario.has_credits(networks[0]):
                kinds.setdefault(NicKind(networks, port.rate), []).append(host)
    return {kind: list(dict.fromkeys(hosts)) for kind, hosts in kinds.items()}


def _listed(values: Iterable[object]) -> str:
    return ",".join(map(str, values))


def _links(scenario: Scenario, networks: Sequence[str], notes: Notes) -> Iterator[str]:
    mtus = {name: interface_mtu(scenario, name, notes) for name in networks}
    largest = max(mtus.values())
    yield f'ip link set dev "$interface" mtu {largest}'
    for name, mtu in mtus.items():
        if vlan := scenario.network(name).vlan:
            # INTERFACE.VLAN would not fit the 15 characters of a name beside enp193s0f0np0.
            yield f'tagged=v{vlan}.$(cat "$sys/class/net/$interface/ifindex")'
            yield '[ -e "$sys/class/net/$tagged" ] ||'
            yield f'    ip link add link "$interface" name "$tagged" type vlan id {vlan}'
            yield f'ip link set dev "$tagged" mtu {mtu}'
        elif mtu < largest:
            notes.add(
                f"networks.{name}.mtu",
                f"{mtu:,} is exported as {largest:,}, which a VLAN on the same NIC needs",
            )


def _queues(scenario: Scenario, notes: Notes) -> Iterator[str]:
    classes, lossless = scenario.classes, lossless_priorities(scenario)
    percents = {classes[n].pfc_priority: own for n, own in nic_percents(scenario, notes).items()}
    strict = {each.pfc_priority for each in classes.values() if each.strict}
    algorithms = ("strict" if n in strict or not percents else "ets" for n in range(8))
    qos = 'mlnx_qos -i "$interface"'
    yield "if ethtool -a \"$interface\" | grep -Eq '^[RT]X:[[:space:]]*on'; then"
    yield '    ethtool -A "$interface" rx off tx off'
    yield "fi"
    yield f"{qos} --dcbx os --trust dscp >/dev/null"
    yield "dscp=0"
    yield f"for priority in {' '.join(map(str, priorities_by_dscp(scenario)))}; do"
    yield f'    {qos} --dscp2prio "set,$dscp,$priority" >/dev/null'
    yield "    dscp=$((dscp + 1))"
    yield "done"
    yield f"{qos} --pfc {_listed(int(n in lossless) for n in range(8))} \\"
    yield f"    --prio_tc {_listed(range(8))} --tsa {_listed(algorithms)} \\"
    yield f"    --tcbw {_listed(percents.get(n, 0) for n in range(8))}"


def _marking(scenario: Scenario, networks: Sequence[str], notes: Notes) -> Iterator[str]:
    """A forced class overrides every application's, so only a NIC with one class gets it."""
    jobs = [
        job
        for job in scenario.traffic_jobs.values()
        if job.network in networks and scenario.is_rdma(job)
    ]
    used = classes_in_use(scenario, networks, ROCE)
    has_file = any(isinstance(job, FlowsJob) and job.file for job in jobs)  # which names classes
    stored = [job.traffic_class for job in jobs if job.traits.is_storage]
    default = (stored or used or ["rdma"])[0]
    tos = type_of_service(scenario.classes[default].dscp)
    is_forced = len(used) == 1 and not has_file
    yield f'cma_roce_tos -d "$device" -t {tos} >/dev/null'
    yield f'echo {tos if is_forced else -1} >"$forced_class"'
    if len(used) > 1 or has_file:
        own = ", ".join(f"{n} {type_of_service(scenario.classes[n].dscp)}" for n in used)
        notes.add(
            "jobs",
            f"on {', '.join(networks)}, RDMA-CM programs default to class {default}; NCCL gets "
            f"its class from its variables, and other programs must set their ToS ({own})",
        )


def nic_script(scenario: Scenario, kind: NicKind, title: str, notes: Notes) -> str:
    networks = kind.networks
    lines = [
        "#!/bin/sh",
        *header(title, f"For each NIC on {', '.join(networks)}. Run it as root after each boot."),
        _OPENING,
        "\n# Frame sizes and VLANs",
        *_links(scenario, networks, notes),
        "\n# Priorities by DSCP, PFC in place of the global pause, and shares of the port",
        *_queues(scenario, notes),
        "\n# The ToS of RoCE packets: RDMA-CM's default, and one forced on all (-1 is none)",
        *_marking(scenario, networks, notes),
        "\n# CNPs and DCQCN",
        *(
            f"put {f} {value}"
            for f, value in ecn_files(scenario, networks, kind.rate, notes).items()
        ),
    ]
    if classes_in_use(scenario, networks, TCP):
        cc = scenario.tcp.congestion_control
        lines += ["\n# TCP, for the whole host", f"sysctl -w net.ipv4.tcp_congestion_control={cc}"]
    return "\n".join(lines) + "\n"
