"""Which host does which part of a job that is parallel in several ways."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Placement:
    """A lane is the hosts of one replica and one stage: a tensor-parallel group."""

    lanes: tuple[tuple[tuple[str, ...], ...], ...]  # by replica, then by stage
    expert: int = 1

    @classmethod
    def place(
        cls, hosts: Sequence[str], degrees: Mapping[str, int], expert: int = 1
    ) -> "Placement":
        """`degrees` holds tensor, data and pipeline. Along the hosts, the first changes fastest."""
        step = {name: math.prod([*degrees.values()][:n]) for n, name in enumerate(degrees)}

        def lane(replica: int, stage: int) -> tuple[str, ...]:
            first = replica * step["data"] + stage * step["pipeline"]
            return tuple(hosts[first + n * step["tensor"]] for n in range(degrees["tensor"]))

        stages = range(degrees["pipeline"])
        lanes = tuple(tuple(lane(d, p) for p in stages) for d in range(degrees["data"]))
        return cls(lanes, expert)

    @property
    def data(self) -> int:
        return len(self.lanes)

    @property
    def pipeline(self) -> int:
        return len(self.lanes[0])

    @property
    def tensor(self) -> int:
        return len(self.lanes[0][0])

    @property
    def hosts(self) -> list[str]:
        return [host for replica in self.lanes for lane in replica for host in lane]

    def replicas(self, across: str) -> list[range]:
        """Return the sets of replicas that a collective joins."""
        if across == "expert":
            return [range(n, n + self.expert) for n in range(0, self.data, self.expert)]
        if across == "expert-data":
            return [range(n, self.data, self.expert) for n in range(self.expert)]
        return [range(self.data)]

    def without(self, lost: Collection[str]) -> "Placement":
        """Drop each replica that has a lost host, and those that share its experts."""
        kept = [
            self.lanes[n]
            for group in self.replicas("expert")
            if not any(host in lost for n in group for lane in self.lanes[n] for host in lane)
            for n in group
        ]
        return Placement(tuple(kept), self.expert)

    def replacing(self, spares: Mapping[str, str]) -> "Placement":
        lanes = tuple(
            tuple(tuple(spares.get(host, host) for host in lane) for lane in replica)
            for replica in self.lanes
        )
        return Placement(lanes, self.expert)
