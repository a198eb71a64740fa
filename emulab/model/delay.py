"""A path's delay. Links carry packets at once, so the delay is applied in one lump."""

from emulab import wire
from emulab.model.topology.paths import Path


def round_trip(there: Path, back: Path, payload: int) -> float:
    """Return the time from the start of a full frame to the end of its ACK, with no queueing."""
    frame = payload + wire.DATA_OVERHEAD
    return sum(port.latency + wire.frame_seconds(frame, port.rate) for port in there) + sum(
        port.latency + wire.frame_seconds(wire.ACK_BYTES, port.rate) for port in back
    )


def one_way(path: Path, size: int, payload: int) -> float:
    """Return the time from the start of a message's last frame to the end of the message.

    Switches store and forward, so a short last frame travels behind the full one before it, and
    its own length counts only on the slowest link.
    """
    if size <= payload:
        full = last = size + wire.DATA_OVERHEAD + wire.RETH_BYTES
    else:
        full, last = payload + wire.DATA_OVERHEAD, (size - 1) % payload + 1 + wire.DATA_OVERHEAD
    hops = sum(port.latency + wire.frame_seconds(full, port.rate) for port in path)
    return hops - (full - last) * 8 / min(port.rate for port in path)


def alone(path: Path, size: int, payload: int, transport: str) -> float:
    """Return the time of a message that has the path to itself."""
    last = (size - 1) % payload + 1
    before = wire.wire_bytes(size - last, payload, transport) if size > last else 0
    return before * 8 / min(port.rate for port in path) + one_way(path, size, payload)
