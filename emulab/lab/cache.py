"""Fills the eBPF switch's flow cache with Open vSwitch's decisions, and keeps it current."""

import dataclasses
import re

from emulab.datapath.bindings import c
from emulab.datapath.switch import LEARNED_ENTRIES, BpfSwitch, Decision
from emulab.errors import LabError
from emulab.lab import trace
from emulab.lab.network import bridge_name, representor_name
from emulab.lab.ovs import OpenVSwitch
from emulab.plan.plan import Plan
from emulab.topology.fabric import Port
from emulab.topology.paths import Path
from emulab.transport.addressing import Stream, streams

Arrival = tuple[Port, Stream]
_LEARNED_AT_ONCE = 256


class FlowCache:
    def __init__(self, plan: Plan, ovs: OpenVSwitch, switch: BpfSwitch) -> None:
        self._fabric, self._ovs, self._switch = plan.fabric, ovs, switch
        self._bypassed = plan.scenario.datapath == "ovs"
        self._streams = [streams(plan.scenario, plan.fabric, each) for each in plan.connections]
        self._entries: dict[Arrival, Decision] = {}
        self._traced: dict[Arrival, trace.Actions] = {}
        self._nics = {port.ip: port for port in plan.fabric.ports if port.is_nic}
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

    def refresh(self) -> bool:
        """Trace every stream again if rules or ports have changed. Return whether they had."""
        counters = ("rev_flow_table", "rev_port_toggled")
        revision = [self._ovs.ask("coverage/read-counter", name) for name in counters]
        if revision == self._revision:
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
            stream = Stream(src, dst, miss.protocol, miss.src_port, miss.dst_port, miss.dscp, 0)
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

    def _outcome(self, stream: Stream, actions: trace.Actions) -> tuple[list[Port], Stream]:
        outputs = [self._outputs[name] for name in actions.outputs if name in self._outputs]
        if actions.dscp is None:
            return outputs, stream
        return outputs, dataclasses.replace(stream, dscp=actions.dscp)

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
                outputs, onward = self._outcome(stream, actions)
                arrivals += [(self._fabric.peer(port), onward) for port in outputs]

    def _follow(self, path: Path, stream: Stream, found: dict[Arrival, Decision]) -> Path | None:
        """Follow a traced stream from the end of `path`. Return its whole way to the receiver."""
        ingress = self._fabric.peer(path[-1])
        if ingress.is_nic or (ingress, stream) in found:
            return path if ingress == stream.dst else None
        actions = self._traced[ingress, stream]
        outputs, onward = self._outcome(stream, actions)
        found[ingress, stream] = Decision()  # so that a loop in the rules ends here
        ways = [self._follow((*path, port), onward, found) for port in outputs]
        # Moved behind its next hops: they must be in the cache before a packet can reach them.
        del found[ingress, stream]
        found[ingress, stream] = Decision(
            outputs[0] if outputs else None, actions.queue, self._bypassed or not actions.plain
        )
        return next((way for way in ways if way), None)
