"""The logs that nccl-tests prints."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from emulab.errors import BadInput
from emulab.readers.files import lines_of

_RANK = re.compile(r"# Rank (\d+) .*?\bon (\S+) device \d+ \[.*?\] ?(.*)")
_TIMES = ("time", "cputime")


class Row(NamedTuple):
    size: int
    time_us: float
    busbw_GBps: float
    in_place_busbw_GBps: float


@dataclass
class Log:
    """One run of one collective."""

    op: str | None = None
    version: str | None = None
    gpus: dict[int, tuple[str, str]] = field(default_factory=dict)  # by rank: its host and its type
    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    average_GBps: float | None = None
    failure: str | None = None

    def facts(self) -> dict[str, Any]:
        peak = max(self.rows, key=lambda row: row.busbw_GBps, default=None)
        return {
            "op": self.op,
            "ranks": len(self.gpus) or None,
            "hosts": len({host for host, _ in self.gpus.values()}) or None,
            "gpu": next((gpu for _, gpu in self.gpus.values()), None),
            "rows": len(self.rows),
            "least_bytes": min((row.size for row in self.rows), default=None),
            "most_bytes": max((row.size for row in self.rows), default=None),
            "peak_busbw_GBps": peak and peak.busbw_GBps,
            "peak_bytes": peak and peak.size,
            "peak_time_us": peak and peak.time_us,
            "peak_in_place_busbw_GBps": max(
                (r.in_place_busbw_GBps for r in self.rows), default=None
            ),
            "average_busbw_GBps": self.average_GBps,
            "failure": self.failure,
        }


def looks_like_log(raw: bytes) -> bool:
    lines = (words for _, words in lines_of(raw[: 2**20]))
    return any(
        words[:2] in (["#", "nThread"], ["#", "nccl-tests"]) or "busbw" in words for words in lines
    )


def _row(columns: list[str], words: list[str]) -> Row | None:
    """A blank `redop` or `root` shifts the figures, so they are counted from the right."""
    figures = columns[next((n for n, name in enumerate(columns) if name in _TIMES), len(columns)) :]
    if not figures or len(words) < len(figures) + 2 or not (words[0] + words[1]).isdecimal():
        return None
    values = list(zip(figures, words[-len(figures) :], strict=True))
    try:
        bandwidths = [float(value) for name, value in values if name == "busbw"]
        return Row(int(words[0]), float(values[0][1]), bandwidths[0], bandwidths[-1])
    except (ValueError, IndexError):
        return None


def parse_logs(raw: bytes, source: str) -> list[Log]:
    logs = [Log()]
    for _, words in lines_of(raw):
        line = " ".join(words)
        begins = line.startswith(
            ("# nccl-tests version", "# Collective test starting", "# nThread")
        )
        if begins and (logs[-1].columns or logs[-1].failure):
            logs.append(Log(version=logs[-1].version))
        log = logs[-1]
        if found := re.match(r"# nccl-tests version (\S+)", line):
            log.version = found[1]
        elif found := re.match(r"# Collective test starting: (\w+?)(_perf.*)?$", line):
            log.op = found[1].replace("_", "")
        elif found := _RANK.match(line):
            log.gpus[int(found[1])] = found[2], found[3]
        elif found := re.match(r"# Avg bus bandwidth : (\d+\.?\d*(e[-+]\d+)?)", line):
            log.average_GBps = float(found[1])
        elif words[:2] == ["#", "size"]:
            log.columns = words[1:]
        elif re.search(r"Test (NCCL |CUDA )?failure|Out of bounds values : \d+ FAILED", line):
            log.failure = log.failure or line.lstrip("#. ")
        elif row := _row(log.columns, words):
            log.rows.append(row)
    if not any(log.rows or log.failure for log in logs):
        raise BadInput(f"{source} is a log of nccl-tests, but holds no row of results")
    return logs


def log_facts(logs: list[Log]) -> dict[str, Any]:
    runs, notes = [log.facts() for log in logs], []
    for number, (log, run) in enumerate(zip(logs, runs, strict=True), 1):
        name = f"run {number}" + f" ({log.op})" * bool(log.op)
        if log.failure:
            notes.append(f"{name} failed after {len(log.rows)} rows: {log.failure}")
        elif log.average_GBps is None:
            notes.append(f"{name} is cut off after {len(log.rows)} rows")
        if run["hosts"] == 1:
            notes.append(f"{name} stayed on one host, so it measures that server and no network")
    first = {key: runs[0][key] for key in ("ranks", "hosts")}
    return {
        "format": "nccl-tests",
        "version": logs[0].version,
        **first,
        "runs": runs,
        "notes": notes,
    }
