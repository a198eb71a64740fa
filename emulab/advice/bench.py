"""Runs designs for a search, and keeps its accounts of time. It starts no lab itself."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from emulab.advice import ranking
from emulab.advice.findings import Findings
from emulab.advice.scores import score
from emulab.advice.trial import Trial
from emulab.plan.plan import Plan, Purpose
from emulab.results.format import Run

MARGIN = 1.25  # on the wall time that a run is expected to take


class Stopped(Exception):
    """The user has asked, or no lab can be started."""


@dataclass
class Bench:
    found: Findings
    run: Callable[[Plan, float], Run]  # interrupts a run at that time; may raise Stopped
    budget: float
    on_run: Callable[[Trial, int], None] = lambda trial, seed: None
    clock: Callable[[], float] = time.monotonic
    purpose: Purpose = "run"

    def __post_init__(self) -> None:
        self.end = self.clock() + self.budget
        self.screen = self.found.seeds[0]  # the seed on which remedies are first tried

    def plan(self, trial: Trial) -> Plan:
        return trial.design.plan(self.screen, self.purpose)

    def measure(self, trial: Trial, seed: int, until: float, plan: Plan | None = None) -> bool:
        """Run it if that fits before `until`, and return whether it has an outcome."""
        if seed in trial.outcomes:
            return True
        if (began := self.clock()) + trial.wall_seconds > until:
            return False
        plan = plan or trial.design.plan(seed, self.purpose)
        run = self.run(plan, until)
        took = self.clock() - began
        trial.wall_seconds = max(took, trial.wall_seconds) if trial.runs else took
        trial.runs[seed] = run
        if run.status != "interrupted":
            trial.outcomes[seed] = score(plan, run)
        self.on_run(trial, seed)
        return seed in trial.outcomes

    def promising(self) -> list[Trial]:
        """Return the designs that beat the original where they were screened, the best first."""
        found, seeds = self.found, [self.screen]
        before = found.baseline(seeds)
        entries = [t.entry(seeds) for t in found.trials.values() if not found.objection(t, seeds)]
        better = [e for e in entries if not before or ranking.gain(e, before, is_sure=False)]
        return [found.trials[each.name] for each in ranking.shortlist(better)]

    def leaders(self) -> list[Trial]:
        """Return the best with no new hardware, and the best overall if that is another."""
        promising = self.promising()
        free = [each for each in promising if not each.hardware]
        return list({each.name: each for each in free[:1] + promising[:1]}.values())

    def reserve(self, runs_each: int) -> float:
        """Return the time for so many runs of each leader, and one of the original."""
        original = self.found.original
        leaders = sum(each.wall_seconds for each in self.leaders() or [original])
        return MARGIN * (original.wall_seconds + runs_each * leaders)

    def complete(self, trial: Trial) -> None:
        for seed in self.found.seeds:
            if not trial.flaw(self.found.seeds):
                self.measure(trial, seed, self.end - self.reserve(1))
