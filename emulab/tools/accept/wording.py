"""An acceptance in words."""

from collections.abc import Iterator, Sequence

from emulab.tools.accept.record import Design, Figure, Outcome, StepRecord, Unit
from emulab.units import show_rate, show_time

_LOUD = ("fail", "invalid", "not measured")


def show(value: float, unit: Unit) -> str:
    if unit == "Gbps":
        return show_rate(value * 1e9)
    if unit == "us":
        return show_time(value / 1e6)
    return f"{round(value, 3) + 0.0:+,.1%}" if unit == "rise" else f"{value:.1%}"


def show_outcome(outcome: Outcome) -> str:
    return outcome.upper() if outcome in _LOUD else outcome


def _figure_line(figure: Figure) -> str:
    line = f"      {figure.label:<46}{show(figure.value, figure.unit):>11}"
    if figure.limit is not None:
        bound = "least" if figure.better == "higher" else "most"
        line += f"  at {bound} {show(figure.limit, figure.unit)}"
    return line if figure.holds else f"{line}  FAIL"


def step_lines(step: StepRecord) -> Iterator[str]:
    yield f"  {step.step}. {step.title}: {show_outcome(step.outcome)}"
    if step.method:
        yield f"      ({step.method})"
    yield from map(_figure_line, step.figures)
    yield from (f"      {reason}" for reason in step.reasons)


def design_name(design: Design, designs: Sequence[Design]) -> str:
    has_seeds = sum(each.variant == design.variant for each in designs) > 1
    return f"{design.variant}, seed {design.seed}" if has_seeds else design.variant


def conclusion(design: Design, asked: int) -> str:
    """Say which steps had which outcome, the worst first."""
    wordings: dict[Outcome, str] = {
        "fail": "FAILS",
        "not measured": "has no measurement for",
        "invalid": "has an invalid run in",
        "pass": "passes",
        "not applicable": "cannot take",
    }
    parts = []
    for outcome, words in wordings.items():
        if numbers := [str(step.step) for step in design.steps if step.outcome == outcome]:
            parts.append(f"{words} step{'s' if len(numbers) > 1 else ''} {', '.join(numbers)}")
    if len(design.steps) < asked:
        parts.append("was not finished")
    if count := len(design.regressions or ()):
        parts.append(f"has {count} REGRESSION{'S' if count > 1 else ''}")
    elif design.regressions is not None:
        parts.append("has no regression in what was compared")
    return "; ".join(parts)
