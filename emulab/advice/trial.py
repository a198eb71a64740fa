"""What is known of one design."""

from dataclasses import dataclass, field

from emulab.advice.design import Design
from emulab.advice.hardware import Hardware
from emulab.advice.ranking import Entry
from emulab.advice.scores import Score
from emulab.results.format import Run


@dataclass
class Trial:
    design: Design
    hardware: Hardware = field(default_factory=Hardware)
    runs: dict[int, Run] = field(default_factory=dict)  # by seed
    outcomes: dict[int, Score | str] = field(default_factory=dict)  # a score, or why there is none
    wall_seconds: float = 0.0  # of its longest run, or the estimate before the first
    untried: str = ""  # why it was not run

    @property
    def name(self) -> str:
        return self.design.name

    def flaw(self, seeds: list[int]) -> str:
        """Return why one of its runs on these seeds has no score."""
        outcomes = (self.outcomes.get(seed) for seed in seeds)
        return next((each for each in outcomes if isinstance(each, str)), "")

    def entry(self, seeds: list[int]) -> Entry:
        outcomes = (self.outcomes.get(seed) for seed in seeds)
        scores = [each for each in outcomes if isinstance(each, Score)]
        return Entry(self.name, scores, self.hardware, len(self.design.changes))
