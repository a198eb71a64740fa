"""The remedies that fit a run, those that are likeliest to help and cost nothing first."""

from emulab.advice import buying, sharing, tuning
from emulab.advice.design import Remedy
from emulab.advice.diagnosis import Diagnosis
from emulab.advice.symptoms import Symptoms
from emulab.plan.plan import Plan
from emulab.results.format import Run

_FOR_CONTENTION = (
    sharing.spare_network,
    sharing.separation,
    sharing.weights,
    tuning.losses,
    tuning.balancing,
    tuning.marking,
    tuning.laws,
    buying.features,
    buying.staging,
    buying.uplinks,
    buying.dedicated_fabric,
)


def remedies(plan: Plan, run: Run, diagnosis: Diagnosis) -> list[Remedy]:
    symptoms = Symptoms(plan, run)
    if diagnosis.has_contention:
        return [remedy for source in _FOR_CONTENTION for remedy in source(symptoms)]
    wider = buying.uplinks(symptoms) if diagnosis.limit == "link rate" else ()
    return [*buying.staging(symptoms), *wider]
