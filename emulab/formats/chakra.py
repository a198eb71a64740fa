"""Chakra execution traces: a file of protobuf messages for each rank."""

import graphlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from emulab.errors import BadInput
from emulab.formats.files import check_count, read_input

COMPUTE, SEND, RECEIVE, COLLECTIVE = 4, 5, 6, 7
OPS = (
    *("allreduce", "reduce", "allgather", "gather", "scatter", "broadcast", "alltoall"),
    *("reducescatter", "reducescatterblock", "barrier"),
)
_NAME = re.compile(r"(.*)\.(\d{1,6})\.et(\.gz)?")
_FIXED_BYTES = {1: 8, 5: 4}  # by wire type
# The fields of an attribute that hold one integer.
_PLAIN, _ZIGZAG = (7, 9, 11, 13, 19, 21, 23, 25, 27), (15, 17)


class _CutOff(Exception):
    pass


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise _CutOff


def _block(data: bytes, at: int, size: int | None = None) -> tuple[bytes, int]:
    size, at = _varint(data, at) if size is None else (size, at)
    if at + size > len(data):
        raise _CutOff
    return data[at : at + size], at + size


@dataclass(frozen=True)
class _Message:
    numbers: dict[int, list[int]]
    blocks: dict[int, list[bytes]]

    @classmethod
    def parse(cls, data: bytes) -> "_Message":
        message, at = cls(defaultdict(list), defaultdict(list)), 0
        while at < len(data):
            key, at = _varint(data, at)
            number, kind = divmod(key, 8)
            if kind == 0:
                value, at = _varint(data, at)
                message.numbers[number].append(value)
            elif kind in _FIXED_BYTES:
                block, at = _block(data, at, _FIXED_BYTES[kind])
                message.numbers[number].append(int.from_bytes(block, "little"))
            elif kind == 2:
                block, at = _block(data, at)
                message.blocks[number].append(block)
            else:
                raise _CutOff
        return message

    def number(self, field: int) -> int:
        return (self.numbers[field] or [0])[-1]

    def text(self, field: int) -> str:
        return (self.blocks[field] or [b""])[-1].decode(errors="replace")

    def repeated(self, field: int) -> Iterator[int]:
        yield from self.numbers[field]
        for packed in self.blocks[field]:
            at = 0
            while at < len(packed):
                value, at = _varint(packed, at)
                yield value

    def attributes(self, field: int) -> dict[str, "_Message"]:
        return {each.text(1): each for each in map(_Message.parse, self.blocks[field])}

    def integer(self) -> int:
        """Return an attribute's value, in whichever type it has."""
        zigzag = sum(map(self.number, _ZIGZAG))
        plain = sum(map(self.number, _PLAIN))
        return plain - (plain >> 63 << 64) + (zigzag >> 1 ^ -(zigzag & 1))


class Node(NamedTuple):
    kind: int
    control: tuple[int, ...]
    data: tuple[int, ...]
    duration_us: int
    size: int
    op: str | None
    peer: int | None
    tag: int = 0
    group: str = ""
    on_cpu: bool = False


@dataclass(frozen=True)
class Rank:
    version: str
    nodes: dict[int, Node]


def _node(message: _Message, is_converted: bool) -> Node:
    """In a trace converted from PyTorch's, a control dependency is a caller, and sets no order."""
    attributes = message.attributes(10)
    values = {
        name: each.integer()
        for name, each in attributes.items()
        if name.startswith("comm_") or name == "is_cpu_op"
    }
    kind, code = message.number(3), values.get("comm_type", 0)
    if kind == COLLECTIVE and values.get("is_cpu_op") and "comm_size" not in values:
        kind = COMPUTE  # the call that launches a collective, whose kernel is a node of its own
    return Node(
        kind,
        () if is_converted else tuple(message.repeated(4)),
        tuple(message.repeated(5)),
        message.number(7),
        values.get("comm_size", 0),
        None if kind != COLLECTIVE else OPS[code] if 0 <= code < len(OPS) else f"type {code}",
        values.get({SEND: "comm_dst", RECEIVE: "comm_src"}.get(kind, "")),
        values.get("comm_tag", 0),
        attributes["pg_name"].text(29) if "pg_name" in attributes else "",
        bool(values.get("is_cpu_op")),
    )


def _read_rank(path: Path) -> Rank:
    raw, nodes = read_input(path), dict[int, Node]()
    try:
        block, at = _block(raw, 0)
        metadata = _Message.parse(block)
        schema = metadata.attributes(2).get("schema")
        is_converted = "pid" in metadata.attributes(2)
        while at < len(raw):
            block, at = _block(raw, at)
            message = _Message.parse(block)
            if message.number(1) in nodes:
                raise BadInput(f"{path} has two nodes with the id {message.number(1)}")
            nodes[message.number(1)] = node = _node(message, is_converted)
            if min(node.size, node.peer or 0) < 0:
                raise BadInput(f"{path}: node {message.number(1)} has a negative size or rank")
            check_count(len(nodes), "nodes", str(path))
    except _CutOff:
        raise BadInput(f"{path} is cut off or damaged after {len(nodes)} nodes") from None
    if not nodes:
        raise BadInput(f"{path} is cut off before its first node")
    # The root of a trace may name itself as its parent.
    waits = {own: {*node.control} - {own} | {*node.data} for own, node in nodes.items()}
    try:
        graphlib.TopologicalSorter(waits).prepare()
    except graphlib.CycleError as error:
        cycle = " > ".join(map(str, error.args[1][:12]))
        raise BadInput(f"{path} has a dependency cycle among its nodes: {cycle}") from None
    return Rank(metadata.text(1) or (schema.text(29) if schema else ""), nodes)


def is_named_as_trace(path: Path) -> bool:
    return path.name.endswith((".et", ".et.gz"))


def read_job(path: Path) -> tuple[int, list[Rank]]:
    """Return this file's rank, and all ranks of its job: the files beside it with its prefix."""
    if not (own := _NAME.fullmatch(path.name)):
        raise BadInput(
            f"{path}: a Chakra trace is named PREFIX.RANK.et, which alone gives its rank"
        )
    names = ((each, _NAME.fullmatch(each.name)) for each in [*path.parent.iterdir(), path])
    files = {int(name[2]): each for each, name in names if name and name[1] == own[1]}
    ranks = {number: _read_rank(files[number]) for number in sorted(files)}
    peers = (node.peer or 0 for rank in ranks.values() for node in rank.nodes.values())
    highest = max([*ranks, *peers])
    if (missing := next((n for n in range(highest + 1) if n not in ranks), None)) is not None:
        raise BadInput(
            f"the file of rank {missing} is missing: {path.with_name(f'{own[1]}.{missing}.et')}"
        )
    return int(own[2]), list(ranks.values())


def trace_facts(number: int, ranks: list[Rank]) -> dict[str, Any]:
    nodes = list(ranks[number].nodes.values())

    def total(own: list[Node]) -> dict[str, int]:
        return {"count": len(own), "bytes": sum(node.size for node in own)}

    def transfers(kind: int) -> dict[str, Any]:
        own = [node for node in nodes if node.kind == kind]
        return total(own) | {"peers": sorted({node.peer for node in own if node.peer is not None})}

    computing = [node.duration_us for node in nodes if node.kind == COMPUTE]
    ops = dict.fromkeys(node.op for node in nodes if node.op)
    return {
        "format": "chakra",
        "version": ranks[number].version or None,
        "rank": number,
        "ranks": len(ranks),
        "nodes": len(nodes),
        "data_dependencies": sum(len(node.data) for node in nodes),
        "compute_nodes": len(computing),
        "compute_us": sum(computing),
        "collectives": {op: total([node for node in nodes if node.op == op]) for op in ops},
        "sends": transfers(SEND),
        "receives": transfers(RECEIVE),
        "notes": list(_doubts(nodes, len(ranks))),
    }


def _doubts(nodes: list[Node], ranks: int) -> Iterator[str]:
    talking = [node for node in nodes if node.kind in (SEND, RECEIVE, COLLECTIVE)]
    if talking and ranks == 1:
        yield "no other rank's file lies beside it, so the job may have more ranks than 1"
    if count := sum(not node.size and node.op != "barrier" for node in talking):
        yield f"{count} of its sends, receives and collectives give no size, and count as 0 bytes"
    if count := sum(node.peer is None and not node.op for node in talking):
        yield f"{count} of its sends and receives do not name the other rank"
