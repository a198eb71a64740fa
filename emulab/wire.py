"""The sizes of frames."""

ROCE_PORT = 4791
ETHERNET_HEADER = 14
DATA_OVERHEAD = 58  # Ethernet, IP, UDP, BTH and ICRC
RETH_BYTES = 16  # in the first frame of a message
TCP_HEADERS = 52  # IP, and TCP with timestamps
ACK_BYTES = 62
WIRE_OVERHEAD = 24  # preamble, FCS and gap
LONGEST_TRAIN = 64  # packets
_LARGEST_VETH_FRAME = 65535


def largest_frame(payload: int) -> int:
    return payload + DATA_OVERHEAD + RETH_BYTES


def packets_in(size: int, payload: int) -> int:
    return max(1, -(-size // payload))


def frame_seconds(frame: float, rate: float) -> float:
    return (frame + WIRE_OVERHEAD) * 8 / rate


def wire_bytes(size: int, payload: int, transport: str = "roce") -> int:
    """Return all that one message of `size` bytes puts on a link."""
    if transport == "tcp":
        return size + packets_in(size, payload) * (ETHERNET_HEADER + TCP_HEADERS + WIRE_OVERHEAD)
    return size + RETH_BYTES + packets_in(size, payload) * (DATA_OVERHEAD + WIRE_OVERHEAD)


def train_packets(train: int, payload: int) -> int:
    """Return how many packets travel as one, to carry at most `train` bytes of payload."""
    fit = (_LARGEST_VETH_FRAME - RETH_BYTES) // (payload + DATA_OVERHEAD + WIRE_OVERHEAD)
    return min(train // payload, fit, LONGEST_TRAIN)


def train_frame(packets: int, payload: int) -> int:
    """Return the largest frame that stands for them. It includes the gaps between them."""
    return largest_frame(payload) + (packets - 1) * (payload + DATA_OVERHEAD + WIRE_OVERHEAD)
