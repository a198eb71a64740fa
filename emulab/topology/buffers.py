"""How a switch's buffer is divided."""

from emulab.scenario.schema import Scenario
from emulab.topology.fabric import Fabric, Port

INGRESS_RESERVE = 4096  # for each port, as in the eBPF switch


def headroom(scenario: Scenario, port: Port) -> int:
    """Return the room for what still arrives on a port after it has asked for a pause."""
    if not any(traffic_class.pfc for traffic_class in scenario.classes.values()):
        return 0
    if scenario.switch.headroom is not None:
        return scenario.switch.headroom
    # Without the three frames, slow links drop.
    return round(3 * port.rate / 8 * port.delay) + 3 * scenario.largest_frame


def shared_pool(scenario: Scenario, fabric: Fabric, switch: str) -> int:
    """Return what is left for all ports to share."""
    set_aside = sum(headroom(scenario, port) + INGRESS_RESERVE for port in fabric.ports_of[switch])
    return scenario.switch.buffer - set_aside
