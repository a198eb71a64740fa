"""The remedies that fit a run, those that are likeliest to help and cost nothing first."""

from emulab.model.plan import Plan
from emulab.results.format import Run
from emulab.tools.advise import hardware_remedies, sharing, tuning
from emulab.tools.advise.design import Remedy
from emulab.tools.advise.diagnosis import Diagnosis
from emulab.tools.advise.symptoms import Symptoms

_FOR_CONTENTION = (
    sharing.spare_network,
    sharing.separation,
    sharing.weights,
    tuning.losses,
    tuning.balancing,
    tuning.marking,
    tuning.algorithms,
    hardware_remedies.features,
    hardware_remedies.staging,
    hardware_remedies.uplinks,
    hardware_remedies.dedicated_fabric,
)


def remedies(plan: Plan, run: Run, diagnosis: Diagnosis) -> list[Remedy]:
    symptoms = Symptoms(plan, run)
    if diagnosis.has_contention:
        return [remedy for source in _FOR_CONTENTION for remedy in source(symptoms)]
    wider = hardware_remedies.uplinks(symptoms) if diagnosis.limit == "link rate" else ()
    return [*hardware_remedies.staging(symptoms), *wider]
