"""Carries jobs' sends over the hosts' own TCP."""

import contextlib
import fcntl
import select
import socket
import struct
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from emulab import wire
from emulab.engine.core.bindings import PS
from emulab.engine.mininet import stacks
from emulab.engine.mininet.lab import Lab
from emulab.engine.mininet.system import inside
from emulab.engine.timeline import Callback, Timeline
from emulab.model.addressing import Stream, streams
from emulab.model.plan import Plan
from emulab.model.workload.graph import Connection

_SO_SNDBUFFORCE, _SO_RCVBUFFORCE, _SO_MAX_PACING_RATE = 32, 33, 47
_TCP_NOTSENT_LOWAT = 25  # a Python built for an old C library, as conda's is, lacks the name
_SIOCOUTQNSD = 0x894B
_SOCKET_BUFFER = 2**26  # so that only the congestion window limits a sender
_AT_ONCE = 2**17  # bytes; a longer write would keep the pump waiting
_SYN_TRIES = 4
_TIMEOUTS_BEFORE_FAILURE = 64  # minimum timeouts without an ACK, which is six in a row
# Of struct tcp_info: tcpi_total_retrans and tcpi_data_segs_out.
_TCP_INFO = struct.Struct("100xI52xI")


@dataclass
class _Transfer:
    id: int
    stream: Stream
    sender: socket.socket
    receiver: socket.socket  # the listener, until it has accepted
    posted: int = 0
    written: int = 0
    received: int = 0
    resent_syns: int = 0
    undelivered: deque[tuple[int, Callback]] = field(default_factory=deque)


class TcpTransfers:
    """A connection is opened by its first send, which therefore includes the handshake."""

    def __init__(self, plan: Plan, lab: Lab, dilation: int, timeline: Timeline) -> None:
        self._plan, self._lab, self._dilation, self._timeline = plan, lab, dilation, timeline
        self._epoll = select.epoll()
        self._handlers: dict[int, tuple[_Transfer, Callable[[_Transfer, float], None]]] = {}
        self._zeros = memoryview(bytearray(_AT_ONCE))
        self._final: tuple[dict[int, dict[str, int]], int] | None = None
        self.failed: list[tuple[int, str]] = []
        self._syn_tries = _SYN_TRIES
        self._timeout = plan.scenario.tcp.min_timeout
        if plan.uses_kernel:
            self._syn_tries += stacks.early_syns(plan, dilation)
            self._timeout = max(self._timeout, stacks.syn_timeout(plan))
            lab.switch.lab.syn_timeout = round(stacks.syn_timeout(plan) * PS)
        self._transfers = {
            c.id: self._open(c) for c in plan.connections if c.transport == wire.TCP.name
        }
        if self._transfers:
            lab.pump.report_held_frames()

    def _socket(self, stream: Stream) -> socket.socket:
        with inside(self._lab.network.pid_of(stream.src.node)):
            made = socket.socket()
        made.setblocking(False)
        made.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, stream.dscp << 2)
        for option in (_SO_SNDBUFFORCE, _SO_RCVBUFFORCE):
            made.setsockopt(socket.SOL_SOCKET, option, _SOCKET_BUFFER)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        made.bind((stream.src.ip, stream.src_port))
        return made

    def _open(self, connection: Connection) -> _Transfer:
        data, acks = streams(self._plan.scenario, self._plan.fabric, connection)
        transfer = _Transfer(connection.id, data, self._socket(data), self._socket(acks))
        patience = self._timeout * self._dilation * _TIMEOUTS_BEFORE_FAILURE
        for option, value in (
            (socket.TCP_NODELAY, True),
            (_TCP_NOTSENT_LOWAT, 4 * _AT_ONCE),
            (socket.TCP_SYNCNT, self._syn_tries),
            (socket.TCP_USER_TIMEOUT, min(round(max(patience, 30) * 1e3), 2**31 - 1)),
        ):
            transfer.sender.setsockopt(socket.IPPROTO_TCP, option, value)
        if connection.most_rate:
            pace = struct.pack("Q", max(round(connection.most_rate / 8 / self._dilation), 1))
            transfer.sender.setsockopt(socket.SOL_SOCKET, _SO_MAX_PACING_RATE, pace)
        transfer.receiver.listen()
        self._watch(transfer.receiver, select.EPOLLIN, transfer, self._accept)
        return transfer

    def _watch(
        self,
        watched: socket.socket,
        events: int,
        transfer: _Transfer,
        handler: Callable[[_Transfer, float], None],
    ) -> None:
        change = self._epoll.modify if watched.fileno() in self._handlers else self._epoll.register
        change(watched, events)
        self._handlers[watched.fileno()] = transfer, handler

    @contextlib.contextmanager
    def _sending_at(self, transfer: _Transfer, now: float) -> Iterator[None]:
        """What the kernel sends meanwhile leaves at `now`, however late this thread is."""
        nic = self._lab.switch.ports[transfer.stream.src.id]
        nic.posted_at = max(round(now * PS), 1)
        try:
            yield
        finally:
            nic.posted_at = 0

    def send(self, connection: int, size: int, now: float, delivered: Callback) -> None:
        transfer = self._transfers[connection]
        self._lab.pump.keep_pace(connection, True)  # the kernel's timers keep wall time
        if not transfer.posted:
            with self._sending_at(transfer, now):
                transfer.sender.connect_ex((transfer.stream.dst.ip, transfer.stream.dst_port))
        transfer.posted += max(size, 1)  # a stream cannot carry an empty message
        transfer.undelivered.append((transfer.posted, delivered))
        self._watch(transfer.sender, select.EPOLLOUT, transfer, self._write)
        self.serve(now)

    def watch(self, connection: int, now: float, arrived: Callback) -> None:
        """Call when all that has been sent so far has arrived."""
        transfer = self._transfers[connection]
        (unsent,) = struct.unpack("i", fcntl.ioctl(transfer.sender, _SIOCOUTQNSD, bytes(4)))
        if (sent := transfer.written - unsent) <= transfer.received:
            self._timeline.at(now, arrived)
        else:
            transfer.undelivered = deque(
                sorted([*transfer.undelivered, (sent, arrived)], key=lambda each: each[0])
            )

    def serve(self, now: float) -> None:
        """Do what the sockets are ready for."""
        for descriptor, _ in self._epoll.poll(0) if self._transfers else ():
            transfer, handler = self._handlers[descriptor]
            try:
                handler(transfer, now)
            except BlockingIOError:
                pass
            except OSError as error:
                self._epoll.unregister(descriptor)
                self.failed.append((transfer.id, f"({error.strerror})"))

    def _write(self, transfer: _Transfer, now: float) -> None:
        if not transfer.written:
            transfer.resent_syns = _segments(transfer.sender)[0]
        with self._sending_at(transfer, now):
            transfer.written += transfer.sender.send(
                self._zeros[: transfer.posted - transfer.written]
            )
        if transfer.written == transfer.posted:  # errors are reported even so
            self._watch(transfer.sender, 0, transfer, self._write)

    def _accept(self, transfer: _Transfer, now: float) -> None:
        accepted, _ = transfer.receiver.accept()
        accepted.setblocking(False)
        del self._handlers[transfer.receiver.fileno()]
        transfer.receiver.close()
        transfer.receiver = accepted
        self._watch(accepted, select.EPOLLIN, transfer, self._read)
        self._read(transfer, now)

    def _read(self, transfer: _Transfer, now: float) -> None:
        # MSG_TRUNC discards the bytes without copying them.
        while (size := transfer.receiver.recv_into(self._zeros, 0, socket.MSG_TRUNC)) > 0:
            transfer.received += size
            self._lab.pump.responders[transfer.id].bytes = transfer.received
            while transfer.undelivered and transfer.undelivered[0][0] <= transfer.received:
                self._timeline.at(now, transfer.undelivered.popleft()[1])
            if not transfer.undelivered:
                self._lab.pump.keep_pace(transfer.id, False)
            if size < _AT_ONCE:
                return

    def counts(self, connection: int) -> dict[str, int]:
        if self._final:
            return self._final[0][connection]
        transfer = self._transfers[connection]
        resent, sent = _segments(transfer.sender)
        resent = resent - transfer.resent_syns if transfer.written else 0
        return {"packets": sent, "retransmitted": resent}

    def timeouts(self) -> int:
        """The kernel counts them only for a whole host."""
        if self._final:
            return self._final[1]
        return self._total("TCPTimeouts")

    def resent_syns(self) -> int:
        return self._total("TCPSynRetrans")

    def _total(self, counter: str) -> int:
        """Both counters include each SYN that came too early, which no NIC let out."""
        hosts = self._plan.fabric.hosts if self._plan.uses_kernel else ()
        total = sum(_count(self._lab.network.pid_of(host), counter) for host in hosts)
        return max(total - int(self._lab.switch.lab.early_syns), 0)

    def stop_counting(self) -> None:
        """The end of a run cuts the last ACKs off, and the kernel then resends for nothing."""
        self._final = {each: self.counts(each) for each in self._transfers}, self.timeouts()


def _segments(sender: socket.socket) -> tuple[int, ...]:
    """Return those resent, with SYNs, and those sent with data."""
    return _TCP_INFO.unpack(sender.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size))


def _count(pid: int, counter: str) -> int:
    lines = Path(f"/proc/{pid}/net/netstat").read_text().splitlines()
    names, values = (line.split() for line in lines if line.startswith("TcpExt:"))
    return int(values[names.index(counter)])
