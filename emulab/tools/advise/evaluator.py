"""Runs designs for a search, and keeps its accounts of time. It starts nothing itself."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from emulab.model.plan import Plan, Purpose
from emulab.results.format import Run
from emulab.tools.advise import ranking
from emulab.tools.advise.candidate import Candidate
from emulab.tools.advise.findings import Findings
from emulab.tools.advise.scores import score

MARGIN = 1.25  # on the wall time that a run is expected to take


class Stopped(Exception):
    """The user has asked, or no run can be started."""


@dataclass
class Evaluator:
    found: Findings
    run: Callable[[Sequence[Plan], float], list[Run]]  # until that time; may raise Stopped
    budget: float
    on_run: Callable[[Candidate, int], None] = lambda candidate, seed: None
    clock: Callable[[], float] = time.monotonic
    purpose: Purpose = "run"
    width: int = 1  # how many plans `run` can run at once

    def __post_init__(self) -> None:
        self.end = self.clock() + self.budget
        self.screen = self.found.seeds[0]  # the seed on which remedies are first tried

    def plan(self, candidate: Candidate) -> Plan:
        return candidate.design.plan(self.screen, self.purpose)

    def measure(
        self,
        candidate: Candidate,
        seed: int,
        until: float,
        plan: Plan | None = None,
        later: Sequence[int] = (),
    ) -> bool:
        """Run it if that fits before `until`, and return whether it has an outcome.

        Spare cores take the seeds that it will need `later`.
        """
        if seed in candidate.outcomes:
            return True
        if (began := self.clock()) + candidate.wall_seconds > until:
            return False
        others = [each for each in later if each != seed and each not in candidate.outcomes]
        plans = [plan or candidate.design.plan(seed, self.purpose)]
        plans += [candidate.design.plan(each, self.purpose) for each in others[: self.width - 1]]
        longest = candidate.wall_seconds if candidate.runs else 0.0
        for each, run in zip(plans, self.run(plans, until), strict=True):
            candidate.runs[each.scenario.seed] = run
            if run.status != "interrupted":
                candidate.outcomes[each.scenario.seed] = score(each, run)
            self.on_run(candidate, each.scenario.seed)
        candidate.wall_seconds = max(longest, self.clock() - began)
        return seed in candidate.outcomes

    def promising(self) -> list[Candidate]:
        """Return the designs that beat the original where they were screened, the best first."""
        found, seeds = self.found, [self.screen]
        before = found.baseline(seeds)
        sound = (
            each for each in found.candidates.values() if not found.objection(each, found.seeds)
        )
        entries = [each.entry(seeds) for each in sound]
        better = [e for e in entries if not before or ranking.gain(e, before, is_sure=False)]
        ordered = (found.candidates[each.name] for each in ranking.shortlist(better))
        return [each for each in ordered if not self._was_lucky(each)]

    def _was_lucky(self, candidate: Candidate) -> bool:
        """Whether its further seeds have taken its gain away."""
        seeds = [seed for seed in self.found.seeds if seed in candidate.outcomes]
        before = self.found.baseline(seeds)
        return bool(before and not ranking.gain(candidate.entry(seeds), before, is_sure=False))

    def leaders(self) -> list[Candidate]:
        """Return the best with no new hardware, and the best overall if that is another."""
        promising = self.promising()
        free = [each for each in promising if not each.hardware]
        return list({each.name: each for each in free[:1] + promising[:1]}.values())

    def reserve(self, is_screening: bool = False) -> float:
        """Return the time for a fresh seed. Screening must also leave the leaders their seeds."""
        original, leaders, seeds = self.found.original, self.leaders(), len(self.found.seeds)
        seconds = sum(each.wall_seconds for each in [original, *(leaders or [original])])
        if is_screening:
            lacking = sum(each.wall_seconds * (seeds - len(each.runs)) for each in leaders)
            seconds += lacking + (leaders or [original])[-1].wall_seconds * (seeds - 1)  # a new one
        return MARGIN * seconds

    def complete(self, candidate: Candidate) -> None:
        """Run it on the seeds that it lacks. Only a leader may use up the margin."""
        is_leader = any(each is candidate for each in self.leaders())
        for seed in self.found.seeds:
            if not candidate.flaw(self.found.seeds):
                until = self.end - self.reserve() / (MARGIN if is_leader else 1)
                self.measure(candidate, seed, until, later=self.found.seeds)
