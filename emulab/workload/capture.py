"""Counts what a packet capture holds. Scapy is GPL-2.0, so only this module imports it."""

import io
import logging
from collections import Counter

from emulab.errors import BadInput

MAGIC_NUMBERS = tuple(
    bytes.fromhex(magic) for magic in ("d4c3b2a1", "a1b2c3d4", "4d3cb2a1", "a1b23c4d", "0a0d0d0a")
)
_PFC_ETHERTYPE = 0x8808
_NAK = 0b011  # the top bits of an ACK's syndrome
_WRITES = range(0x06, 0x0C)
_CNP = 0x81
_CONGESTED = 0b11


def count_packets(raw: bytes, name: str) -> tuple[Counter[str], int]:
    """Return the packets of each kind, and how many carry a congestion mark."""
    logging.getLogger("scapy").setLevel(logging.ERROR)
    from scapy.contrib.roce import AETH, BTH
    from scapy.error import Scapy_Exception
    from scapy.layers.inet import IP
    from scapy.layers.l2 import Ether
    from scapy.utils import PcapReader

    kinds: Counter[str] = Counter()
    marked = 0
    try:
        for packet in PcapReader(io.BytesIO(raw)):
            marked += IP in packet and packet[IP].tos & _CONGESTED == _CONGESTED
            if AETH in packet:
                kinds["nak" if packet[AETH].syndrome >> 5 == _NAK else "ack"] += 1
            elif BTH in packet and packet[BTH].opcode in _WRITES:
                kinds["write"] += 1
            elif BTH in packet and packet[BTH].opcode == _CNP:
                kinds["cnp"] += 1
            elif Ether in packet and packet[Ether].type == _PFC_ETHERTYPE:
                kinds["pfc"] += 1
            else:
                kinds["other"] += 1
    except (Scapy_Exception, EOFError) as error:
        raise BadInput(f"{name} is a damaged capture: {error}") from None
    return kinds, marked
