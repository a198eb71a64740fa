"""Reads the collectives out of one rank's PyTorch profiler (Kineto) trace."""

import bisect
import itertools
import json
import math
import re
from dataclasses import dataclass
from typing import Any

from emulab.errors import BadInput

Event = dict[str, Any]

# By the type's name in lower case, without spaces: kernels and annotations spell them differently.
_WIDTHS = {
    name: width
    for width, names in {
        1: "byte char signedchar unsignedchar bool",
        2: "half bfloat16 short shortint uint16",
        4: "float int uint32 unsignedint",
        8: "double long longint uint64 complexfloat",
        16: "complexdouble",
    }.items()
    for name in names.split()
}
_KNOWN_OPS = ("allreduce", "allgather", "reducescatter", "alltoall", "broadcast")


@dataclass(frozen=True)
class TracedCollective:
    op: str
    input_bytes: int | None  # None if the trace does not say
    buffer_bytes: int | None  # the larger of input and output, which only newer traces tell
    group_size: int | None
    start_us: float
    end_us: float
    overlapped: bool  # other kernels started while it ran, so the GPU did not wait for it
    stride: int | None = None  # between the ranks of its group, if that is even

    def whole_bytes(self, ranks: int) -> int:
        if self.buffer_bytes is not None:
            return self.buffer_bytes
        return (self.input_bytes or 0) * (ranks if self.op == "allgather" else 1)


@dataclass(frozen=True)
class Trace:
    rank: int | None
    ranks: int | None
    steps_us: list[tuple[float, float]]
    extent_us: tuple[float, float]
    collectives: list[TracedCollective]
    launches_only: int  # of those, how many have only the time of their launch, and no kernel


def parse_trace(raw: bytes, name: str) -> Trace:
    try:
        document = json.loads(raw)
    except json.JSONDecodeError as error:
        raise BadInput(f"{name}:{error.lineno}: not valid JSON, or cut off: {error.msg}") from None
    except (ValueError, RecursionError):
        raise BadInput(f"{name} is not JSON text") from None
    if not isinstance(document, dict) or not isinstance(document.get("traceEvents"), list):
        raise BadInput(f"{name} is not a PyTorch profiler trace: it has no traceEvents")
    try:
        return _read(document, name)
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise BadInput(f"{name} has a malformed event ({type(error).__name__}: {error})") from None


def _span(event: Event) -> tuple[float, float]:
    start, duration = float(event["ts"]), float(event["dur"])
    if not math.isfinite(start + duration):
        raise ValueError(f"{event['name']} has no finite time")
    return start, start + max(duration, 0)


def _read(document: dict[str, Any], name: str) -> Trace:
    events = sorted((e for e in document["traceEvents"] if e.get("ph") == "X"), key=_span)
    kernels = [e for e in events if str(e.get("cat")).lower() == "kernel"]
    notes = [e for e in events if e.get("cat") in ("user_annotation", "cpu_op", "Operator")]
    nccl = [e for e in kernels if e["name"].startswith("nccl")]
    others = [_span(e)[0] for e in kernels if not e["name"].startswith("nccl")]

    # One collective shows as up to four events. Newer traces put the sizes on the kernel.
    launches_only = 0
    if any("Collective name" in e.get("args", {}) for e in nccl):
        collectives = [_from_kernel(event, others, name) for event in nccl]
    else:
        launched = [e for e in notes if e["name"].startswith("nccl:")]
        own_kernels = _kernels_of(launched, events, nccl)
        collectives = [
            _from_note(*pair, others, name) for pair in zip(launched, own_kernels, strict=True)
        ]
        collectives.sort(key=lambda each: each.start_us)
        launches_only = own_kernels.count(None)
    info = document.get("distributedInfo") or {}
    spans = [_span(event) for event in kernels + notes] or [(0.0, 0.0)]
    return Trace(
        rank=_whole(info.get("rank")),
        ranks=_whole(info.get("world_size")),
        steps_us=[_span(event) for event in notes if event["name"].startswith("ProfilerStep#")],
        extent_us=(min(start for start, _ in spans), max(end for _, end in spans)),
        collectives=collectives,
        launches_only=launches_only,
    )


def _whole(value: Any) -> int | None:
    if value is not None and int(value) < 0:
        raise ValueError(f"{value} is negative")
    return None if value is None else int(value)


def _op(spelling: str) -> str:
    plain = re.sub("[^a-z]", "", spelling.lower())
    return next((op for op in _KNOWN_OPS if op in plain), plain)


def _width(dtype: str, name: str) -> int:
    plain = dtype.lower().replace(" ", "").removeprefix("c10::")
    if plain.startswith("float8"):
        return 1
    if plain not in _WIDTHS:
        raise BadInput(f"{name} has a collective of the unknown type {dtype}")
    return _WIDTHS[plain]


def _from_kernel(event: Event, other_starts: list[float], name: str) -> TracedCollective:
    args = event.get("args", {})
    start, end = _span(event)
    given = whole = None
    if "In msg nelems" in args:
        width = _width(args["dtype"], name)
        given = (_whole(args["In msg nelems"]) or 0) * width
        whole = max(given, (_whole(args.get("Out msg nelems")) or 0) * width)
    return TracedCollective(
        op=_op(args.get("Collective name", "unnamed")),
        input_bytes=given,
        buffer_bytes=whole,
        group_size=_whole(args.get("Group size")),
        start_us=start,
        end_us=end,
        overlapped=_is_overlapped(event, other_starts),
        stride=_stride(args.get("Process Group Ranks")),
    )


def _is_overlapped(kernel: Event, other_starts: list[float]) -> bool:
    start, end = _span(kernel)
    return bisect.bisect_left(other_starts, end) > bisect.bisect_right(other_starts, start)


def _stride(ranks: object) -> int | None:
    """A long list has its middle cut out, and its start tells enough."""
    numbers = map(int, re.findall(r"\d{1,9}", str(ranks).partition("...")[0]))
    steps = {later - first for first, later in itertools.pairwise(numbers)}
    return steps.pop() if len(steps) == 1 and min(steps) > 0 else None


def _kernels_of(notes: list[Event], events: list[Event], nccl: list[Event]) -> list[Event | None]:
    """A kernel has the correlation of the CUDA call that launched it, inside its annotation."""
    kernels = {e["args"]["correlation"]: e for e in nccl if "correlation" in e.get("args", {})}
    calls = [
        e
        for e in events
        if e.get("cat") in ("cuda_runtime", "cuda_driver", "Runtime")
        and e.get("args", {}).get("correlation") in kernels
    ]
    starts, found = [_span(call)[0] for call in calls], list[Event | None]()
    for note in notes:
        start, end = _span(note)
        inside = calls[bisect.bisect_left(starts, start) : bisect.bisect_right(starts, end)]
        own = (kernels[e["args"]["correlation"]] for e in inside if e.get("tid") == note.get("tid"))
        found.append(next(own, None))
    return found


def _from_note(
    event: Event, kernel: Event | None, other_starts: list[float], name: str
) -> TracedCollective:
    args = event.get("args", {})
    size = None
    if args.get("Input Dims"):
        size = sum(
            math.prod(map(int, dims)) * _width(dtype, name)
            for dims, dtype in zip(args["Input Dims"], args["Input type"], strict=True)
            if dtype not in ("", "Scalar")
        )
    op = _op(event["name"].removeprefix("nccl:"))
    is_overlapped = kernel is None or _is_overlapped(kernel, other_starts)
    return TracedCollective(op, size, None, None, *_span(kernel or event), is_overlapped)
