"""Fills the eBPF switch's flow cache with Open vSwitch's decisions, and keeps it current."""

import dataclasses
import re

from emulab.engine.core.bindings import c
from emulab.engine.forwarding import Balancing, Decision
from emulab.engine.mininet.network import bridge_name, representor_name
from emulab.engine.mininet.switch import BALANCING_MODES, LEARNED_ENTRIES, BpfSwitch
from emulab.engine.openflow import trace
from emulab.engine.openflow.ovs import OpenVSwitch
from emulab.errors import LabError
from emulab.model.addressing import Stream, streams
from emulab.model.plan import Plan
from emulab.model.topology.fabric import Port
from emulab.model.topology.paths import Path

Arrival = tuple[Port, Stream]
_LEARNED_AT_ONCE = 256


class FlowCache:
    def __init__(self, plan: Plan, ovs: OpenVSwitch, switch: BpfSwitch) -> None:
        self._fabric, self._ovs, self._switch = plan.fabric, ovs, switch
        self._bypassed = plan.scenario.datapath == "ovs"
        self._streams = [streams(plan.scenario, plan.fabric, each) for each in plan.connections]
        self._entries: dict[Arrival, Decision] = {}
        self._traced: dict[Arrival, trace.Actions] = {}
        self._nics = {nic.ip: nic for own in plan.fabric.addresses.values() for nic in own}
        self._control_dscp = plan.scenario.classes["control"].dscp
        self.balancing: dict[str, Balancing] = {}  # by switch
        self._learned = 0
        self._revision: list[str] = []
        numbers = dict(re.findall(r"^\s+(rep\d+) \d+/(\d+):", ovs.ask("dpif/show"), re.MULTILINE))
        self._outputs = {
            spelling: port
            for port in plan.fabric.ports
            if (name := representor_name(port)) in numbers
            for spelling in (name, numbers[name])
        }
        # For each connection, the way of its data and of its ACKs. None if there is none.
        self.paths: list[tuple[Path | None, Path | None]] = []

    def set_balancing(self, switch: str, mode: str | None, flowlet_gap: float) -> None:
        """A call of emulab.control.LabApi."""
        if switch not in self._fabric.switches:
            raise ValueError(f"there is no switch {switch!r}")
        if mode is None:
            self.balancing.pop(switch, None)
        elif mode not in BALANCING_MODES:
            raise ValueError(
                f"mode must be None or one of {', '.join(BALANCING_MODES)}, not {mode!r}"
            )
        elif self._bypassed:
            raise ValueError("only the flow cache can do that, and the datapath is ovs")
        elif not (isinstance(flowlet_gap, int | float) and 0 <= flowlet_gap <= 1e3):
            raise ValueError(f"flowlet_gap must be from 0 to 1000 seconds, not {flowlet_gap!r}")
        else:
            self.balancing[switch] = Balancing(mode, flowlet_gap)
        self._revision = []

    def revision(self) -> list[str]:
        """Return what changes whenever rules or ports do.

        Of the reasons to revalidate in one round of its loop, Open vSwitch counts only the last,
        and only in the next round. So all are read, after a question that lets that round begin.
        """
        self._ovs.ask("version")
        reasons = ("flow_table", "port_toggled", "reconfigure", "mac_learning")
        return self._ovs.ask_many("coverage/read-counter", [[f"rev_{each}"] for each in reasons])

    def crossed(self, connection: int) -> set[int]:
        """Return every port that the connection's data may take."""
        data, entries = self._streams[connection][0], self._entries
        taken = [data.src]
        for port in taken:
            decision = entries.get((self._fabric.peer(port), data), Decision())
            taken += [onward for onward in decision.ports if onward not in taken]
        return {port.id for port in taken}

    def turns(self) -> dict[int, set[int]]:
        """Return, for each port, those by which its frames leave the next switch."""
        turns: dict[int, set[int]] = {}
        for (ingress, _), decision in list(self._entries.items()):
            turns.setdefault(ingress.peer, set()).update(port.id for port in decision.ports)
        return turns

    def refresh(self) -> bool:
        """Trace every stream again if rules or ports have changed. Return whether they had."""
        if (revision := self.revision()) == self._revision:
            return False
        self._revision = revision
        self._traced = {}
        starts = [(self._fabric.peer(each.src), each) for both in self._streams for each in both]
        self._trace([*starts, *self._entries])
        fresh: dict[Arrival, Decision] = {}
        paths = [
            (self._follow((data.src,), data, fresh), self._follow((acks.src,), acks, fresh))
            for data, acks in self._streams
        ]
        for ingress, stream in self._entries:  # packets may still be on a path that was given up
            self._follow((self._fabric.peer(ingress),), stream, fresh)
        for arrival, decision in fresh.items():
            if self._entries.get(arrival) != decision:
                self._switch.cache(*arrival, decision)
        self._entries, self.paths = fresh, paths
        return True

    def learn(self) -> None:
        """Cache the flows that have missed. Their first packets went through Open vSwitch."""
        for miss in self._switch.take_misses(_LEARNED_AT_ONCE):
            src, dst = self._nics.get(miss.src), self._nics.get(miss.dst)
            if not src or not dst:
                continue
            stream = Stream(
                src, dst, miss.protocol, miss.src_port, miss.dst_port, miss.dscp, 0, miss.vlan
            )
            ingress = self._fabric.ports[miss.ingress]
            if (ingress, stream) in self._entries or self._learned >= LEARNED_ENTRIES // 2:
                continue
            self._trace([(ingress, stream)])
            found: dict[Arrival, Decision] = {}
            self._follow((self._fabric.peer(ingress),), stream, found)
            for arrival, decision in found.items():
                self._switch.cache(*arrival, decision)
            self._entries |= found
            self._learned += len(found)

    def _decide(self, ingress: Port, stream: Stream) -> tuple[Decision, Stream]:
        """Return what a switch does with a traced stream, and what the stream is afterwards."""
        actions, own = self._traced[ingress, stream], self._fabric.ports_of[ingress.node]
        ports = [self._outputs[name] for name in actions.outputs if name in self._outputs]
        # ACKs and CNPs keep to one path, as they must arrive in order.
        may_spread = ports and actions.plain and stream.dscp != self._control_dscp
        balancing = self.balancing.get(ingress.node) if may_spread and actions.members else None
        if balancing:
            ports += [p for p in own if p.number in actions.members and p not in (*ports, ingress)]
            if len(ports) > c.MAX_CHOICES:
                raise LabError(f"{ingress.node} can spread a flow over {c.MAX_CHOICES} ports only")
        if actions.dscp is not None:
            stream = dataclasses.replace(stream, dscp=actions.dscp)
        is_slow = self._bypassed or not actions.plain
        return Decision(tuple(ports), actions.queue, is_slow, balancing), stream

    def _trace(self, arrivals: list[Arrival]) -> None:
        """Ask Open vSwitch about these, and about all that they lead to, hop by hop."""
        while asked := [
            each for each in dict.fromkeys(arrivals) if not (each[0].is_nic or each in self._traced)
        ]:
            questions = [
                (bridge_name(self._fabric, ingress.node), trace.describe(ingress, stream))
                for ingress, stream in asked
            ]
            answers, arrivals = self._ovs.ask_many("ofproto/trace", questions), []
            for (ingress, stream), answer in zip(asked, answers, strict=True):
                actions = self._traced[ingress, stream] = trace.parse_actions(answer)
                if actions.queue >= c.QUEUES:
                    raise LabError(
                        f"a rule on {ingress.node} picks queue {actions.queue}; use 0 to 7"
                    )
                decision, onward = self._decide(ingress, stream)
                arrivals += [(self._fabric.peer(port), onward) for port in decision.ports]

    def _follow(self, path: Path, stream: Stream, found: dict[Arrival, Decision]) -> Path | None:
        """Follow a traced stream from the end of `path`. Return its whole way to the receiver."""
        ingress = self._fabric.peer(path[-1])
        if ingress.is_nic or (ingress, stream) in found:
            return path if ingress.id == stream.dst.id else None
        decision, onward = self._decide(ingress, stream)
        found[ingress, stream] = Decision()  # so that a loop in the rules ends here
        ways = [self._follow((*path, port), onward, found) for port in decision.ports]
        # Moved behind its next hops: they must be in the cache before a packet can reach them.
        del found[ingress, stream]
        found[ingress, stream] = decision
        return next((way for way in ways if way), None)
