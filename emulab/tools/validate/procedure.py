"""Plans the cases, and runs them."""

import functools
from collections.abc import Callable, Iterator, Sequence

from emulab.engine.session import Session, in_order
from emulab.model.plan import Draft, Plan, engine_setting, make_draft
from emulab.results.format import Run
from emulab.results.summarise import summarise
from emulab.tools.validate.cases import Case


def draft_cases(cases: Sequence[Case], engine: str | None) -> Draft:
    """Each plan's variant is its case's name."""
    scenarios = [{**case.scenario, "variants": {case.name: None}} for case in cases]
    drafts = (make_draft(each, engine_setting(engine), purpose="run") for each in scenarios)
    return functools.reduce(Draft.join, drafts)


def run_cases(
    session: Session, cases: Sequence[Case], plans: Sequence[Plan], on_output: Callable[[str], None]
) -> Iterator[tuple[Case, list[Run]]]:
    """Yield the cases in their order, each as soon as all its seeds have run. A stop ends it."""
    by_name, runs = {case.name: case for case in cases}, list[Run]()
    for index, ended in in_order(session.map(session.run, plans)):
        if session.stop.is_set():
            return
        if ended.output:
            on_output(ended.output)
        runs.append(summarise(ended.plan, ended.seen))
        if index + 1 == len(plans) or plans[index + 1].variant != ended.plan.variant:
            yield by_name[ended.plan.variant], runs
            runs = []
