"""Runs designs for a search, and keeps its accounts of time. It starts no lab itself."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from emulab.model.plan import Plan, Purpose
from emulab.results.format import Run
from emulab.tools.advise import ranking
from emulab.tools.advise.candidate import Trial
from emulab.tools.advise.findings import Findings
from emulab.tools.advise.scores import score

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
        longest = trial.wall_seconds if trial.runs else 0.0
        trial.runs[seed] = run
        if run.status != "interrupted":
            trial.outcomes[seed] = score(plan, run)
        self.on_run(trial, seed)
        trial.wall_seconds = max(longest, self.clock() - began)
        return seed in trial.outcomes

    def promising(self) -> list[Trial]:
        """Return the designs that beat the original where they were screened, the best first."""
        found, seeds = self.found, [self.screen]
        before = found.baseline(seeds)
        sound = (each for each in found.trials.values() if not found.objection(each, found.seeds))
        entries = [each.entry(seeds) for each in sound]
        better = [e for e in entries if not before or ranking.gain(e, before, is_sure=False)]
        ordered = (found.trials[each.name] for each in ranking.shortlist(better))
        return [each for each in ordered if not self._was_lucky(each)]

    def _was_lucky(self, trial: Trial) -> bool:
        """Whether its further seeds have taken its gain away."""
        seeds = [seed for seed in self.found.seeds if seed in trial.outcomes]
        before = self.found.baseline(seeds)
        return bool(before and not ranking.gain(trial.entry(seeds), before, is_sure=False))

    def leaders(self) -> list[Trial]:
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

    def complete(self, trial: Trial) -> None:
        """Run it on the seeds that it lacks. Only a leader may use up the margin."""
        is_leader = any(each is trial for each in self.leaders())
        for seed in self.found.seeds:
            if not trial.flaw(self.found.seeds):
                self.measure(trial, seed, self.end - self.reserve() / (MARGIN if is_leader else 1))
