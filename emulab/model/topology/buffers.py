"""How a switch's buffer is divided."""

from emulab.model.topology.fabric import Fabric, Port
from emulab.scenario.fabric import Ecn
from emulab.scenario.schema import Scenario

MIN_LANE_BUFFER = 128_000
INGRESS_RESERVE = 4096  # for each port, as in the eBPF switch


def headroom(scenario: Scenario, port: Port) -> int:
    """Return the room for what still arrives on a port after it has asked for a pause."""
    if scenario.has_credits(port.network) or not any(
        each.pfc for each in scenario.classes.values()
    ):
        return 0
    if scenario.switch.headroom is not None:
        return scenario.switch.headroom
    # Without the three frames, slow links drop.
    return round(3 * port.rate / 8 * port.delay) + 3 * scenario.largest_frame


def shared_pool(scenario: Scenario, fabric: Fabric, switch: str) -> int:
    """Return what is left for all ports to share."""
    alike: dict[tuple[str, float, float], list[Port]] = {}
    for port in fabric.ports_of[switch]:
        alike.setdefault((port.network, port.rate, port.delay), []).append(port)
    set_aside = sum(
        len(ports) * (headroom(scenario, ports[0]) + INGRESS_RESERVE) for ports in alike.values()
    )
    return scenario.switch.buffer - set_aside


def lane_buffer(scenario: Scenario, port: Port) -> int:
    """Return the credits of each virtual lane. Unless they cover a round trip, the link idles."""
    enough = round(2 * port.rate / 8 * 2 * port.delay) + 4 * scenario.largest_train
    return scenario.network(port.network).lane_buffer or max(MIN_LANE_BUFFER, enough)


def ecn_thresholds(scenario: Scenario, ecn: Ecn, port: Port) -> tuple[int, int]:
    """With credits, a queue holds one lane's buffer for each port that feeds it, and no more."""
    if not scenario.has_credits(port.network):
        return ecn.thresholds(port.rate)
    lane = lane_buffer(scenario, port)
    return lane if ecn.kmin is None else ecn.kmin, 8 * lane if ecn.kmax is None else ecn.kmax
