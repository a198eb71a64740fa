"""The classes' weights, in the ranges of a switch and of a NIC."""

import math

from emulab.scenario.schema import Scenario
from emulab.tools.export.notes import Notes


def _weights(scenario: Scenario) -> dict[str, int]:
    return {name: each.weight for name, each in scenario.classes.items() if not each.strict}


def _note_change(given: dict[str, int], fitted: dict[str, int], why: str, notes: Notes) -> None:
    if any(given[n] * sum(fitted.values()) != fitted[n] * sum(given.values()) for n in given):
        before, after = (":".join(map(str, each.values())) for each in (given, fitted))
        notes.add("classes", f"the weights {before} of {', '.join(given)} become {after} {why}")


def switch_weights(scenario: Scenario, notes: Notes) -> dict[str, int]:
    given = _weights(scenario)
    if (most := max(given.values(), default=0)) <= 100:
        return given
    divisor = max(math.gcd(*given.values()), most / 100)
    fitted = {name: max(round(weight / divisor), 1) for name, weight in given.items()}
    _note_change(given, fitted, "on switches, which take 1 to 100", notes)
    return fitted


def nic_percents(scenario: Scenario, notes: Notes) -> dict[str, int]:
    """Return shares that add up to 100. None is 0, which would starve its class."""
    given = _weights(scenario)
    exact = {name: 100 * weight / sum(given.values()) for name, weight in given.items()}
    fitted = dict.fromkeys(given, 1)
    for _ in range(100 - len(given) if given else 0):
        fitted[max(given, key=lambda name: exact[name] - fitted[name])] += 1
    _note_change(given, fitted, "on NICs, which take whole percents", notes)
    return fitted
