"""A switch's buffer, as the tables of SONiC's traditional buffer model."""

import math

from emulab.model.topology.buffers import INGRESS_RESERVE, headroom, shared_pool
from emulab.model.topology.fabric import Fabric, Port
from emulab.scenario.schema import Scenario
from emulab.tools.export.networks import lossless_priorities
from emulab.tools.export.notes import Notes
from emulab.tools.export.tables import Table, Tables, entry, profile

RESUME_GAP = 3072  # as in the eBPF switch
_MIN_EXPONENT, _MAX_EXPONENT = -8, 7


def priority_groups(scenario: Scenario) -> list[int]:
    """Return each priority's group. A lossless one has its own, and the lossy ones share one."""
    lossless = lossless_priorities(scenario)
    lossy = [priority for priority in range(8) if priority not in lossless]
    return [priority if priority in lossless else lossy[0] for priority in range(8)]


def _exponent(key: str, alpha: float, notes: Notes) -> int:
    exponent = min(max(round(math.log2(alpha)), _MIN_EXPONENT), _MAX_EXPONENT)
    if not math.isclose(2.0**exponent, alpha):
        notes.add(
            key,
            f"an alpha of {alpha:g} is exported as {2.0**exponent:g}; dynamic_th gives the powers "
            "of two from 1/256 to 128",
        )
    return exponent


def _pool(scenario: Scenario, fabric: Fabric, switch: str, notes: Notes) -> int:
    """SONiC reserves headroom for each lossless class of a port, and the lab once for a port."""
    groups, ports = len(lossless_priorities(scenario)), fabric.ports_of[switch]
    reserved = groups * sum(headroom(scenario, port) + INGRESS_RESERVE for port in ports)
    pool, in_lab = scenario.switch.buffer - reserved, shared_pool(scenario, fabric, switch)
    if pool < scenario.largest_frame:
        notes.add(
            "switch.buffer",
            f"{switch} gets no buffer tables: headroom for {groups} lossless classes on each port "
            f"takes {reserved:,} of its {scenario.switch.buffer:,} bytes",
        )
        return 0
    if pool != in_lab:
        notes.add(
            "switch.buffer",
            f"a switch with {len(ports)} ports shares {pool:,} bytes, and {in_lab:,} in the lab; "
            "SONiC reserves for each lossless class of a port, and the lab once for the port",
        )
    return pool


def buffer_tables(
    scenario: Scenario, fabric: Fabric, ports: dict[str, Port], notes: Notes
) -> Tables:
    switch, settings = next(iter(ports.values())).node, scenario.switch
    if not (pool := _pool(scenario, fabric, switch, notes)):
        return {}
    if settings.lossy_limit:
        notes.add("switch.lossy_alpha", "left out, since a queue with lossy_limit has no alpha too")
        mode, limit = "static", entry(static_th=settings.lossy_limit)
    else:
        exponent = _exponent("switch.lossy_alpha", settings.lossy_alpha, notes)
        mode, limit = "dynamic", entry(dynamic_th=exponent)
    # Lossless traffic is limited where it enters, and lossy traffic where it leaves.
    unlimited = entry(size=0, dynamic_th=_MAX_EXPONENT)
    profiles = {
        "ingress_lossy_profile": entry(pool="ingress_lossless_pool") | unlimited,
        "egress_lossless_profile": entry(pool="egress_lossless_pool") | unlimited,
        "egress_lossy_profile": entry(pool="egress_lossy_pool", size=0) | limit,
    }
    lossless, pausing, groups = lossless_priorities(scenario), Table(), Table()
    nic_rate = max(nic.rate for nic in fabric.nics(fabric.network_of(switch)))
    for name, port in ports.items():
        for group in sorted(set(priority_groups(scenario))):
            chosen = "ingress_lossy_profile"
            if group in lossless:
                alpha = settings.pfc_alpha * max(port.rate / nic_rate, 1)  # as in the qos app
                fields = entry(
                    pool="ingress_lossless_pool",
                    size=INGRESS_RESERVE + headroom(scenario, port),
                    xon=INGRESS_RESERVE,
                    xon_offset=RESUME_GAP,
                    xoff=headroom(scenario, port),
                    dynamic_th=_exponent("switch.pfc_alpha", alpha, notes),
                )
                chosen = profile(pausing, "pg_lossless", fields)
            groups[f"{name}|{group}"] = entry(profile=chosen)
    return {
        "BUFFER_POOL": {
            "ingress_lossless_pool": entry(type="ingress", mode="dynamic", size=pool),
            "egress_lossless_pool": entry(type="egress", mode="dynamic", size=settings.buffer),
            "egress_lossy_pool": entry(type="egress", mode=mode, size=pool),
        },
        "BUFFER_PROFILE": profiles | pausing,
        "BUFFER_PG": groups,
        "BUFFER_QUEUE": {
            f"{name}|{queue}": entry(
                profile="egress_lossless_profile" if queue in lossless else "egress_lossy_profile"
            )
            for name in ports
            for queue in range(8)
        },
        # With any other length, buffermgrd puts the platform's own profile in place of ours.
        "CABLE_LENGTH": {"AZURE": dict.fromkeys(ports, "0m")},
    }
