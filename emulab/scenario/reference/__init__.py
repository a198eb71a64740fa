"""Describes the scenario's models to people and to editors. scripts/reference.py runs it."""

from emulab.scenario.reference.json_schema import as_text, scenario_schema, topology_schema
from emulab.scenario.reference.page import reference_page


def generated_files() -> dict[str, str]:
    """Return the text of each file, by its name in docs/."""
    return {
        "reference.md": reference_page(),
        "scenario.schema.json": as_text(scenario_schema()) + "\n",
        "topology.schema.json": as_text(topology_schema()) + "\n",
    }
