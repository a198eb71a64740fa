"""Tries the remedies that fit on one seed: singly, and then on top of the best so far."""

import json
from dataclasses import dataclass, field

from emulab.errors import BadInput
from emulab.model.lint import pitfalls
from emulab.model.plan import Plan
from emulab.tools.advise import ranking
from emulab.tools.advise.candidate import Trial
from emulab.tools.advise.diagnosis import diagnose, is_near
from emulab.tools.advise.evaluator import Bench
from emulab.tools.advise.hardware import extra_hardware
from emulab.tools.advise.remedies import remedies
from emulab.tools.advise.scores import TIME, Score, least_time_us, saves_at_bound

MAX_REMEDIES = 4  # in one design
_PATIENCE = 10  # a remedy may take this many times the wall time of the original
_BEFORE_COMBINING = 0.6  # of the time, after which a remedy that helps is built on
_NO_TIME, _NOTHING_LEFT = "no time was left", "nothing was left to win"


def _fingerprint(plan: Plan) -> str:
    return json.dumps(plan.scenario.settings(), sort_keys=True)


def _is_at_bound(trial: Trial, plan: Plan) -> bool:
    """Whether on every seed so far it is as fast as the plan could be."""
    least = least_time_us(plan)
    return all(
        isinstance(own, Score) and is_near(own, least) and saves_at_bound(own, plan)
        for own in trial.outcomes.values()
    )


@dataclass
class Screening:
    bench: Bench
    _seen: set[str] = field(default_factory=set)
    _bases: set[str] = field(default_factory=set)  # designs that have been built on
    _harmful: set[str] = field(default_factory=set)  # worse than nothing, and so tried last

    def go(self) -> None:
        self._seen.add(_fingerprint(self.bench.plan(self.bench.found.original)))
        found = self.bench.found
        base: Trial | None = found.original
        while base:
            self._bases.add(base.name)
            self.bench.complete(base)
            if base is found.original or not found.objection(base, found.seeds):
                self._try_remedies(base)
            base = self._next_base()
        best = (self.bench.leaders() or [found.original])[-1]
        if any(each.untried == _NO_TIME for each in found.trials.values()):
            found.ending = "the budget left no time for some remedies"
            found.is_cut_short = sum(bool(each.outcomes) for each in found.trials.values()) == 1
        elif _is_at_bound(best, self.bench.plan(best)):
            found.ending = _NOTHING_LEFT
        else:
            found.ending = "no further remedy fitted, or helped"

    def _next_base(self) -> Trial | None:
        return next((each for each in self.bench.leaders() if each.name not in self._bases), None)

    def _is_needless(self, base: Trial, plan: Plan) -> bool:
        """Whether even the plan's lower bounds would not beat what is at hand."""
        if _is_at_bound(base, plan):
            return True
        free = next((each for each in self.bench.leaders() if not each.hardware), None)
        if not free or not _is_at_bound(free, plan):
            return False
        self.bench.complete(free)  # one seed may have been lucky
        return _is_at_bound(free, plan)

    def _try_remedies(self, base: Trial) -> None:
        found, seed = self.bench.found, self.bench.screen
        plan, run = self.bench.plan(base), base.runs[seed]
        taken = {each.family for each in base.design.remedies}
        fitting = remedies(plan, run, diagnose(plan, run, base.outcomes[seed]))
        fitting = [each for each in fitting if each.family not in taken]
        fitting.sort(key=lambda each: each.name in self._harmful)
        began = self.bench.clock()
        for remedy in fitting if len(taken) < MAX_REMEDIES else ():
            last = self.bench.end - self.bench.reserve(is_screening=True)
            if (leader := self._next_base()) and not _is_at_bound(leader, plan):
                last = began + _BEFORE_COMBINING * (last - began)
            trial = Trial(base.design.plus(remedy))
            if (untried := self._try(trial, base, last)) is not None:
                trial.untried, found.trials[trial.name] = untried, trial
            if ranking.seems_ahead(base.entry([seed]), trial.entry([seed]), TIME):
                self._harmful.add(remedy.name)

    def _try(self, trial: Trial, base: Trial, last: float) -> str | None:
        """Screen a design. Return what kept it from a run, if anything, or None for a repeat."""
        found = self.bench.found
        if self.bench.clock() > last:
            return _NO_TIME
        try:
            plan = self.bench.plan(trial)
        except BadInput as error:
            return f"it does not fit: {error.problems[0]}"
        if (settings := _fingerprint(plan)) in self._seen:
            return None
        features = (each.feature for each in trial.design.remedies)
        trial.hardware = extra_hardware(found.plan, plan, features)
        trial.warnings = pitfalls(plan)
        if self._is_needless(base, plan):
            return _NOTHING_LEFT
        self._seen.add(settings)
        found.trials[trial.name] = trial
        expected = plan.wall_seconds + plan.setup_wall_seconds
        trial.wall_seconds = min(base.wall_seconds, expected)
        until = min(
            last, self.bench.clock() + _PATIENCE * max(found.original.wall_seconds, expected)
        )
        if self.bench.measure(trial, self.bench.screen, until, plan):
            return ""
        return _NO_TIME if until == last else "its run took too long, and was stopped"
