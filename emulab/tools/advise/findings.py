"""What a search has found so far, and what follows from it."""

from dataclasses import dataclass, field
from typing import Literal

from emulab.model.plan import Plan
from emulab.scenario.schema import MAX_SEED
from emulab.tools.advise import ranking
from emulab.tools.advise.candidate import Candidate
from emulab.tools.advise.design import ORIGINAL, Design
from emulab.tools.advise.diagnosis import NEAR, Diagnosis
from emulab.tools.advise.ranking import Entry
from emulab.tools.advise.scores import CRITERIA, TIME, least_time_us, starvation

FILES = tuple(
    f"best{free}{doubt}.yaml" for free in ("", "-no-new-hardware") for doubt in ("", "-unconfirmed")
)
Standing = Literal["confirmed", "not confirmed", "unchecked"]


@dataclass
class Findings:
    plan: Plan  # of the original
    candidates: dict[str, Candidate]
    seeds: list[int]  # of the search
    most_slowdown: float
    fresh_seeds: list[int] = field(default_factory=list)
    diagnosis: Diagnosis | None = None
    ending: str = ""  # why no further remedy was tried
    is_cut_short: bool = False  # whether it could not go through its stages

    @classmethod
    def of(cls, design: Design, plan: Plan, seeds: range, most_slowdown: float) -> "Findings":
        listed = [seed & MAX_SEED for seed in seeds]
        return cls(plan, {ORIGINAL: Candidate(design)}, listed, most_slowdown)

    @property
    def original(self) -> Candidate:
        return self.candidates[ORIGINAL]

    def objection(self, candidate: Candidate, seeds: list[int]) -> str:
        """Return why a design cannot be advised, by its runs on these seeds."""
        if flaw := candidate.untried or candidate.flaw(seeds):
            return flaw
        own, before = candidate.entry(seeds).scores, self.original.entry(seeds).scores
        return starvation(own, before, self.most_slowdown) if own else "no run of it has ended"

    def entries(self) -> list[Entry]:
        sound = (each for each in self.candidates.values() if not self.objection(each, self.seeds))
        return [each.entry(self.seeds) for each in sound]

    def baseline(self, seeds: list[int]) -> Entry | None:
        return None if self.original.flaw(seeds) else self.original.entry(seeds)

    def winners(self) -> tuple[Candidate | None, Candidate | None]:
        """Return the best overall, and the best with no new hardware."""
        entries = [each for each in self.entries() if each.name != ORIGINAL]
        best, free = ranking.winners(entries, self.baseline(self.seeds))
        return self.candidates[best.name] if best else None, self.candidates[
            free.name
        ] if free else None

    def files(self) -> dict[str, Candidate]:
        """Return the winners by the names of their files, which say if they are in doubt."""
        best, free = self.winners()
        named = {"best": best, "best-no-new-hardware": None if free is best else free}
        files = {}
        for name, candidate in named.items():
            if candidate:
                is_confirmed = self.standing(candidate) == "confirmed"
                files[f"{name}.yaml" if is_confirmed else f"{name}-unconfirmed.yaml"] = candidate
        return files

    def won_back(self, candidate: Candidate, seeds: list[int]) -> float | None:
        """Return the share of the original's time above its lower bound that a design saves."""
        before, own = self.baseline(seeds), candidate.entry(seeds)
        if not (before and before.scores and own.scores):
            return None
        lost = before.mean(TIME) - least_time_us(self.plan)
        is_notable = lost > NEAR * before.mean(TIME)
        return (before.mean(TIME) - own.mean(TIME)) / lost if is_notable else None

    def checked_on(self, candidate: Candidate) -> list[int]:
        both = candidate.outcomes.keys() & self.original.outcomes.keys()
        return [seed for seed in self.fresh_seeds if seed in both]

    def standing(self, candidate: Candidate) -> Standing:
        """The gain that made it a winner must show again, on all its fresh seeds together."""
        seeds = self.checked_on(candidate)
        runs = [each.runs[seed] for each in (candidate, self.original) for seed in seeds]
        if not seeds or any(r.status == "failed" or r.fidelity.verdict != "valid" for r in runs):
            return "unchecked"
        if self.objection(candidate, seeds):
            return "not confirmed"
        if not (before := self.baseline(seeds)):
            return "confirmed"
        searched = self.baseline(self.seeds)
        claimed = (searched and ranking.gain(candidate.entry(self.seeds), searched)) or CRITERIA[0]
        shown = ranking.gain(candidate.entry(seeds), before, is_sure=False)
        is_kept = shown and CRITERIA.index(shown) <= CRITERIA.index(claimed)
        return "confirmed" if is_kept else "not confirmed"
