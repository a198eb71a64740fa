"""What a design needs bought, beyond the original."""

from collections.abc import Iterable
from dataclasses import dataclass

from emulab.model.plan import Plan
from emulab.scenario.storage_jobs import CheckpointJob, LoaderJob

_NOUNS = (
    ("switch", "switches"),
    ("port", "ports"),
    ("NIC", "NICs"),
    ("drive", "drives"),
)


@dataclass(frozen=True)
class Hardware:
    switches: int = 0
    ports: int = 0  # of switches
    nics: int = 0
    drives: int = 0
    features: tuple[str, ...] = ()  # which the user's equipment may lack

    @property
    def cost(self) -> tuple[int, int]:
        """The lab knows no prices, so parts are counted alike."""
        return self.switches + self.ports + self.nics + self.drives, len(self.features)

    def __bool__(self) -> bool:
        return any(self.cost)

    def __str__(self) -> str:
        counts = (self.switches, self.ports, self.nics, self.drives)
        parts = [f"{n:,} {nouns[n > 1]}" for n, nouns in zip(counts, _NOUNS, strict=True) if n]
        return ", ".join([*parts, *self.features]) or "none"


def _staging_hosts(plan: Plan) -> set[str]:
    hosts = {job.name: (*job.hosts, *job.later_hosts) for job in plan.jobs}
    return {
        host
        for job in plan.scenario.jobs.values()
        if (isinstance(job, CheckpointJob) and job.mode == "staged")
        or (isinstance(job, LoaderJob) and job.stage_after)
        for host in hosts[job.of]
    }


def _counts(plan: Plan) -> tuple[int, int, int]:
    nics = sum(port.is_nic for port in plan.fabric.ports)
    return len(plan.fabric.switches), len(plan.fabric.ports) - nics, nics


def extra_hardware(before: Plan, after: Plan, features: Iterable[str] = ()) -> Hardware:
    switches, ports, nics = (
        max(b - a, 0) for a, b in zip(*map(_counts, (before, after)), strict=True)
    )
    drives = len(_staging_hosts(after) - _staging_hosts(before))
    return Hardware(switches, ports, nics, drives, tuple(dict.fromkeys(filter(None, features))))
