"""Sets the two engines side by side on the shipped scenarios that both can run. It needs root.

    sudo python benchmarks/engines.py FOLDER [SCENARIO...]

A scenario's headline metrics are its `figures`, or else the duration of each of its jobs. sim runs
five seeds. Mininet runs the first, and the others only if it then differs by more than 5% and lies
outside sim's range. FOLDER keeps each run, so the benchmark resumes.
"""

import argparse
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from emulab import shipped
from emulab.engine.session import Session
from emulab.model.plan import Plan, make_plans
from emulab.results.answers import with_figures
from emulab.results.format import Run
from emulab.results.summarise import summarise

SEEDS, TOLERANCE = 5, 0.05


def measure(session: Session, plans: Sequence[Plan], folder: Path) -> list[Run]:
    runs = []
    for plan in plans:
        own = plan.scenario
        path = folder / f"{own.name} {plan.variant} {own.seed} {session.engine}.json"
        if not path.exists():
            pinned = plan.on(session.engine)
            path.write_text(summarise(pinned, session.run(pinned).seen).model_dump_json())
        runs.append(Run.model_validate_json(path.read_text()))
    return with_figures(runs)


def headline(runs: Sequence[Run]) -> dict[tuple[str, str], list[float]]:
    """Return each variant's metrics, with a value for each seed."""
    metrics: dict[tuple[str, str], list[float]] = {}
    for run in runs:
        own = run.figures or {name: job.duration_us or 0.0 for name, job in run.jobs.items()}
        for name, value in (own if run.is_sound else {f"is {run.status}": 1.0}).items():
            metrics.setdefault((run.variant, name), []).append(value)
    return metrics


def difference(mininet: Sequence[float], sim: Sequence[float]) -> float:
    """Return it for the medians of the seeds that both ran."""
    one, other = statistics.median(mininet), statistics.median(sim[: len(mininet)])
    return abs(one - other) / (max(abs(one), abs(other)) or 1)


def overlaps(mininet: Sequence[float], sim: Sequence[float]) -> bool:
    return min(mininet) <= max(sim) and min(sim) <= max(mininet)


def compare(name: str, folder: Path, engines: tuple[Session, Session]) -> Iterator[str]:
    plans = make_plans(name, [f"seeds={SEEDS}"], purpose="run")
    if any(plan.uses_kernel for plan in plans):
        yield f"| {name} | only Mininet runs it | | |"
        return
    sim = headline(measure(engines[1], plans, folder))
    first = [plan for plan in plans if plan.scenario.seed == plans[0].scenario.seed]

    def beyond_tolerance(chosen: Sequence[Plan]) -> dict[tuple[str, str], list[float]]:
        runs = measure(engines[0], chosen, folder)
        found = headline(runs)
        if found.keys() - sim.keys():
            raise SystemExit(f"{name}: only Mininet has {found.keys() - sim.keys()}")
        return {key: own for key, own in found.items() if difference(own, sim[key]) > TOLERANCE}

    apart = beyond_tolerance(first)
    if unsure := {key[0] for key, own in apart.items() if not overlaps(own, sim[key])}:
        apart = beyond_tolerance([p for p in plans if p in first or p.variant in unsure])
    outside = {key: own for key, own in apart.items() if not overlaps(own, sim[key])}
    yield f"| {name} | {len(sim) - len(apart)} | {len(apart) - len(outside)} | {len(outside)} |"
    for key, own in apart.items():
        ranges = (f"{min(each):g} to {max(each):g}" for each in (own, sim[key]))
        mark = "DIFFERS" if key in outside else "within the spread"
        yield f"|   {', '.join(key)}: {mark}; Mininet {', sim '.join(ranges)} | | | |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("scenarios", nargs="*", default=list(shipped.scenarios()))
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    print("| scenario | metrics within 5% | within the spread of seeds | beyond both |")
    print("| --- | ---: | ---: | ---: |")
    with Session("mininet") as mininet, Session("sim") as sim:
        for name in options.scenarios:
            print(*compare(name, options.folder, (mininet, sim)), sep="\n", flush=True)


if __name__ == "__main__":
    main()
