"""The 16-host permutation, for the set-ups that are measured beside the lab."""

from emulab import wire
from emulab.tools.validate.cases import FLOW_BYTES, REFERENCE_PAYLOAD, permutation

SECONDS = 2  # that each is measured for
FRAME_BYTES = REFERENCE_PAYLOAD + wire.DATA_OVERHEAD


def _leaf(host: str) -> str:
    return f"leaf{int(host[1:]) // 4}"


PATHS = [
    (flow["src"], _leaf(flow["src"]), flow["via"], _leaf(flow["dst"]), flow["dst"])
    for flow in permutation(FLOW_BYTES)["jobs"]["job"]["flows"]
]
LINKS = [path[:2] for path in PATHS]
LINKS += [(f"leaf{leaf}", f"spine{spine}") for leaf in range(4) for spine in range(2)]
