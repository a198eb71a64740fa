"""Limits inside a host. They are stated, not measured."""

from typing import Annotated

from emulab.quantities import Rate, Section, count, share
from emulab.scenario.job_base import SomeHosts

# For each generation: a lane's transfers a second, the share that its coding leaves, and the bytes
# that frame each packet.
_GENERATIONS = {
    1: (2.5e9, 8 / 10, 24),
    2: (5e9, 8 / 10, 24),
    3: (8e9, 128 / 130, 24),
    4: (16e9, 128 / 130, 24),
    5: (32e9, 128 / 130, 24),
    6: (64e9, 236 / 256, 16),
}


class Pcie(Section):
    generation: Annotated[int, count(1, 6)]
    """Of each NIC's slot."""
    lanes: Annotated[int, count(1, 32)] = 16
    """Of each NIC's slot."""
    max_payload: Annotated[int, count(128, 4096)] = 256
    """The data bytes in one PCIe packet."""

    @property
    def rate(self) -> float:
        transfers, coding, framing = _GENERATIONS[self.generation]
        return transfers * coding * self.lanes * self.max_payload / (self.max_payload + framing)


class CrossNuma(Section):
    hosts: SomeHosts
    """Those whose NICs hang off the other CPU socket."""
    penalty: Annotated[float, share(0, 0.9)]
    """The share of a NIC's rate that this costs."""


class CpuBounce(Section):
    rate: Rate
    """The most that a server's CPUs copy between its GPUs and storage, both ways together."""
    cores: Annotated[int, count(1, 1024)] = 1
    """The cores that are busy at that rate."""


class Nvme(Section):
    write: Rate = 40e9
    """Of each host's own drive."""
    read: Rate = 56e9
    """Of each host's own drive."""


class HostLimits(Section):
    pcie: Pcie | None = None
    """Holds each NIC to what its slot carries."""
    cross_numa: CrossNuma | None = None
    """Slows the NICs of some hosts further."""
    cpu_bounce: CpuBounce | None = None
    """The ceiling of storage traffic that is not GPUDirect."""
    nvme: Nvme = Nvme()
    """The local drive, for staged checkpoints and data."""

    def nic_rate(self, host: str, port_rate: float) -> tuple[float, str]:
        """Return what the host's NIC can carry, and what holds it below its port's rate."""
        rate, causes = port_rate, []
        if self.pcie and self.pcie.rate < rate:
            rate = round(self.pcie.rate, -6)
            causes.append(f"PCIe {self.pcie.generation}.0 x{self.pcie.lanes}")
        if self.cross_numa and self.cross_numa.penalty and host in self.cross_numa.hosts:
            rate = round(rate * (1 - self.cross_numa.penalty), -3)
            causes.append("the wrong NUMA node")
        return rate, " and ".join(causes)
