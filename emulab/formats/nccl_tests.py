"""The logs that nccl-tests prints."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from emulab import units
from emulab.errors import BadInput
from emulab.formats.files import lines_of

# A terminal's colours, and the tags of mpirun.
_DECORATION = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|\[[\d,]+\]<std(out|err)>:|(?<! )\[\d+\]")
_START = re.compile(r"# (nccl-tests version|Collective test starting|nThread)")
_RANK = re.compile(r"# Rank (\d{1,9}) .*?\bon (\S+) device \d+(?: \[.*?\])? ?(.*)")
_COLUMNS = re.compile(r"\bsize count (\S+ ){1,8}busbw")
_ROW = re.compile(r"(?<!\S)\d[\d,]* \d[\d,]* (u?int|b?float|half|double|char|b?fp?\d)\w*(?!\S)")
_NUMBERS = re.compile(r"\d([-+:.\de ]|N/A)*")
_DEBUG = re.compile(r":\d+:\d+ \[\d+\] (\S+ )?NCCL (INFO|WARN|TRACE)")
_FAILURE = re.compile(r"Test (NCCL |CUDA |HIP )?failure|Out of bounds values : \d+ FAILED")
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
    unread_lines: list[int] = field(default_factory=list)  # where rows start that are not whole

    @property
    def lists_every_rank(self) -> bool:
        return bool(self.gpus) and max(self.gpus) == len(self.gpus) - 1

    def facts(self) -> dict[str, Any]:
        peak = max(self.rows, key=lambda row: row.busbw_GBps, default=None)
        hosts = {host for host, _ in self.gpus.values()}
        return {
            "op": self.op,
            "ranks": len(self.gpus) if self.lists_every_rank else None,
            "hosts": len(hosts) if self.lists_every_rank else None,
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


def _lines(raw: bytes) -> Iterator[tuple[int, str]]:
    for number, words in lines_of(raw):
        yield number, " ".join(_DECORATION.sub(" ", " ".join(words)).split())


def looks_like_log(raw: bytes) -> bool:
    return any(_START.search(line) or _COLUMNS.search(line) for _, line in _lines(raw[: 2**20]))


def _row(columns: list[str], words: list[str]) -> Row | None:
    """Return the row if it is whole. A label such as `redop` may be blank, but no number may."""
    first = next((n for n, name in enumerate(columns) if name in _TIMES), len(columns))
    names, values = columns[first:], words[2:]
    for label in columns[2:first]:
        if values and re.fullmatch(r"-?\d+" if label == "root" else r"[A-Za-z].*", values[0]):
            values = values[1:]
    if len(values) != len(names) + ("timestamp" in names):  # which is two words
        return None
    wanted = values[:1] + [values[n] for n, name in enumerate(names) if name == "busbw"]
    try:
        time_us, *bandwidths = map(units.parse_number, wanted)
        return Row(int(words[0]), time_us, bandwidths[0], bandwidths[-1])
    except (ValueError, IndexError):
        return None


class _Reader:
    """A launcher may put its own words before each line, and debug lines may cut a row apart."""

    def __init__(self) -> None:
        self.logs = [Log()]
        self._hosts: set[str] = set()
        self._prefix = 0  # words
        self._begun: list[str] = []  # of a row

    def read(self, number: int, line: str) -> None:
        line = self._without_debug(line)
        columns = _COLUMNS.search(line)
        log = self.logs[-1]
        if (columns and log.rows) or (
            _START.search(line) and (log.columns or log.failure or log.gpus)
        ):
            self.logs.append(log := Log(version=log.version))
            self._begun = []
        if found := re.search(r"# nccl-tests version (\S+)", line):
            log.version = found[1]
        elif found := re.search(r"# Collective test starting: (\w+?)(_perf.*)?$", line):
            log.op = found[1].replace("_", "")
        elif found := _RANK.search(line):
            if int(found[1]) in log.gpus:
                log.failure = f"rank {found[1]} is listed twice, so separate runs are mixed here"
            log.gpus[int(found[1])] = found[2], found[3]
            self._hosts.add(found[2])
        elif found := re.search(r"# Avg bus bandwidth ?: (\S+)", line):
            with contextlib.suppress(ValueError):
                log.average_GBps = units.parse_number(found[1])
        elif columns:
            log.columns = line[columns.start() :].split()
            self._prefix = len(line[: columns.start()].rstrip("# ").split())
        elif _FAILURE.search(line):
            log.failure = log.failure or line.lstrip("#. ")
        else:
            self._read_numbers(log, number, line)

    def _without_debug(self, line: str) -> str:
        """A debug line starts with its host's name, with no space between it and a cut row."""
        if not (found := _DEBUG.search(line)):
            return line
        before, _, word = line[: found.start()].rpartition(" ")
        own = next((word[:n] for n in range(min(len(word), 16)) if word[n:] in self._hosts), "")
        return f"{before} {own}".strip()

    def _read_numbers(self, log: Log, number: int, line: str) -> None:
        if found := _ROW.search(line):
            self._begun = line[found.start() :].split()
            log.unread_lines.append(number)
        elif self._begun and _NUMBERS.fullmatch(rest := " ".join(line.split()[self._prefix :])):
            self._begun += rest.split()
        else:
            return
        if row := _row(log.columns, self._begun):
            log.rows.append(row)
            log.unread_lines.pop()
            self._begun = []


def parse_logs(raw: bytes, source: str) -> list[Log]:
    reader = _Reader()
    for number, line in _lines(raw):
        reader.read(number, line)
    if not any(log.rows or log.failure for log in reader.logs):
        if unread := [number for log in reader.logs for number in log.unread_lines]:
            raise BadInput(f"{source}:{unread[0]}: this row does not fit the column names above it")
        raise BadInput(f"{source} is a log of nccl-tests, but holds no row of results")
    return reader.logs


def log_facts(logs: list[Log]) -> dict[str, Any]:
    runs, notes = [log.facts() for log in logs], []
    for number, (log, run) in enumerate(zip(logs, runs, strict=True), 1):
        name = f"run {number} ({log.op})" if log.op else f"run {number}"
        if log.failure:
            notes.append(f"{name} failed after {len(log.rows)} rows: {log.failure}")
        elif log.average_GBps is None:
            notes.append(f"{name} is cut off after {len(log.rows)} rows")
        if log.unread_lines:
            notes.append(
                f"{name} has rows that are not whole, and are left out: "
                f"{len(log.unread_lines)}, the first on line {log.unread_lines[0]}"
            )
        if log.gpus and not log.lists_every_rank:
            notes.append(f"{name} lists only some of its ranks")
        if "cputime" in log.columns:
            notes.append(f"{name} gives the CPU's time to launch, not the collective's")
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
