"""Flow files and flow-size distributions of the HPCC simulator and its relatives."""

import bisect
import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

from emulab import units
from emulab.errors import BadInput
from emulab.readers.files import lines_of

_LAYOUTS = {
    "hpcc": ("src", "dst", "priority", "port", "size", "start"),
    "conweave": ("src", "dst", "priority", "size", "start"),
    "ns3-rdma": ("src", "dst", "priority", "size", "start", "stop"),
}
_NS3_RDMA_PACKET = 1000  # bytes; that dialect counts packets


class Record(NamedTuple):
    src: int
    dst: int
    priority: int
    size: int
    start: float


def looks_like_flows(raw: bytes) -> bool:
    first, second = ([*(words for _, words in lines_of(raw[:4096])), [], []])[:2]
    return len(first) == 1 and first[0].isdecimal() and len(second) in (5, 6)


def _dialect(rows: list[list[str]], source: str) -> str:
    """Two have six fields. HPCC's fifth is a size, and the older one's a time before its sixth."""
    if len(rows[0]) == 5:
        return "conweave"
    try:
        pairs = [(float(row[4]), float(row[5])) for row in rows if len(row) == 6]
    except ValueError:
        return "hpcc"  # whose reader names the fault
    if not all(fifth.is_integer() for fifth, _ in pairs):
        return "ns3-rdma"
    if pairs and all(fifth < sixth for fifth, sixth in pairs):
        raise BadInput(f"{source} may count bytes or packets; set dialect to hpcc or ns3-rdma")
    return "hpcc"


def parse_flows(raw: bytes, source: str, dialect: str | None = None) -> tuple[str, list[Record]]:
    """Return the dialect, and as many records as the first line counts."""
    lines = lines_of(raw)
    number, header = next(lines, (1, [""]))
    if not (header[0].isdecimal() and len(header[0]) < 10 and int(header[0])):
        raise BadInput(f"{source}:{number}: a flow file starts with its count of flows, 1 or more")
    rows = list(itertools.islice(lines, int(header[0])))
    if len(rows) < int(header[0]):
        raise BadInput(f"{source} counts {int(header[0]):,} flows, but holds {len(rows):,}")
    dialect = dialect or _dialect([words for _, words in rows], source)
    layout, records = _LAYOUTS[dialect], []
    for number, words in rows:
        try:
            if len(words) != len(layout):
                raise ValueError(f"a flow in the {dialect} dialect is: {' '.join(layout)}")
            fields = dict(zip(layout, words, strict=True))
            src, dst, priority, size = (
                units.parse_count(fields[key]) for key in Record._fields[:4]
            )
            size *= _NS3_RDMA_PACKET if dialect == "ns3-rdma" else 1
            start = units.parse_time(f"{fields['start']}s")
        except ValueError as error:
            raise BadInput(f"{source}:{number}: {error}") from None
        records.append(Record(src, dst, priority, max(size, 1), start))
    return dialect, records


def flow_facts(dialect: str, records: list[Record]) -> dict[str, Any]:
    starts = [record.start for record in records]
    return {
        "format": "hpcc-flows",
        "dialect": dialect,
        "flows": len(records),
        "bytes": sum(record.size for record in records),
        "hosts": len({end for record in records for end in record[:2]}),
        "span_us": round((max(starts) - min(starts)) * 1e6, 3),
        "notes": [],
    }


@dataclass(frozen=True)
class Sizes:
    """A cumulative distribution, linear between its points."""

    sizes: list[float]
    shares: list[float]  # they end at 1

    @property
    def mean(self) -> float:
        steps = itertools.pairwise(
            [(self.sizes[0], 0.0), *zip(self.sizes, self.shares, strict=True)]
        )
        return sum((a + b) / 2 * (above - below) for (a, below), (b, above) in steps)

    def at(self, share: float) -> float:
        """Return the size below which this share of the flows lies. The share is below 1."""
        place = bisect.bisect_right(self.shares, share)
        if not place:
            return self.sizes[0]
        (low, high), (below, above) = (
            each[place - 1 : place + 1] for each in (self.sizes, self.shares)
        )
        return low + (high - low) * (share - below) / (above - below)

    def facts(self) -> dict[str, Any]:
        figures = {"mean_bytes": round(self.mean), "largest_bytes": round(self.sizes[-1])}
        return {"format": "hpcc-cdf", "points": len(self.sizes), **figures, "notes": []}


def looks_like_sizes(raw: bytes) -> bool:
    _, first = next(lines_of(raw[:4096]), (0, []))
    return len(first) == 2 and all(word.replace(".", "").isdecimal() for word in first)


def parse_sizes(raw: bytes, source: str) -> Sizes:
    """The shares may be percent or fractions."""
    points = [(0.0, 0.0)]
    for number, words in lines_of(raw):
        try:
            if len(words) != 2:
                raise ValueError("a line is a size in bytes, and the share of flows up to it")
            size, share = map(units.parse_share, (words[0], words[1].rstrip("%")))
            if size < points[-1][0] or share < points[-1][1]:
                raise ValueError("sizes and shares must not fall")
        except ValueError as error:
            raise BadInput(f"{source}:{number}: {error}") from None
        points.append((size, share))
    largest, whole = points[-1]
    if whole not in (1, 100) or largest < 1:
        raise BadInput(f"{source} must end at a share of 1 or 100, with a size of a byte or more")
    return Sizes([size for size, _ in points[1:]], [share / whole for _, share in points[1:]])
